# What reads a task's bytes, and does no I/O.
inspect_dep = declare_dependency(
    link_with: static_library('inspect', 'dns.c', 'http.c', 'inspector.c', 'names.c', 'tls.c',
                              dependencies: [policy_dep, http_parser]),
    dependencies: [policy_dep, http_parser])

gate_needs = [inspect_dep, audit_dep, dependency('threads')]
gate_core = static_library('gate', 'connection-bytes.c', 'connection.c', 'dial.c', 'expose.c', 'gate.c', 'main.c',
                           'nameserver.c', 'origin.c', 'packets.c', 'peer.c', 'race.c', 'report.c', 'resolver.c', 'visitor.c',
                           dependencies: gate_needs)

# inspection.h says why there are two.
executable('cordon-gate', 'inspection-none.c', link_whole: gate_core, dependencies: gate_needs,
           install: true, install_dir: libexecdir)
executable('cordon-gate-inspect', 'inspection.c', 'intercept.c', 'questions.c', 'report-request.c',
           link_whole: gate_core, dependencies: [gate_needs, proxy_dep], install: true, install_dir: libexecdir)

# Parts alone, for their tests.
questions_dep = declare_dependency(sources: files('questions.c', 'report.c'), dependencies: [audit_dep, proxy_dep])
origin_dep = declare_dependency(sources: files('origin.c'), dependencies: policy_dep)
