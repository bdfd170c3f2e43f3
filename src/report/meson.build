# The page's policy names its style sheet by this digest.
report_css_digest = custom_target(
    input: 'report.css', output: 'report-css-digest.c', capture: true,
    command: [find_program('python3'), '-c',
              'import base64, hashlib, sys; ' +
              'digest = base64.b64encode(hashlib.sha256(open(sys.argv[1], "rb").read()).digest()).decode(); ' +
              'print("extern const char report_css_sha256[]; const char report_css_sha256[] =", digest.join(2 * chr(34)), ";")',
              '@INPUT@'])

report_dep = declare_dependency(
    link_with: static_library('report', 'chronicle.c', 'dashboard.c', 'description.c', 'html.c', 'paint.c', 'playback.c', 'screen.c',
                              'section-files.c', 'section-lists.c', 'section-programs.c', 'section.c', 'summary-tree.c',
                              'summary.c', embed.process('report.css'), report_css_digest, dependencies: trail_dep),
    dependencies: trail_dep)
