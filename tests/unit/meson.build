cmocka = dependency('cmocka')

# test-NAME.c, with what it needs.
unit_tests = {
    'attachment': [policy_dep],
    'base64': [base_dep],
    'buffer': [base_dep],
    'conf': [base_dep],
    'convert': [convert_dep],
    'egress': [policy_dep],
    'ctl': [ctl_dep],
    'fd': [base_dep],
    'filter': [policy_dep],
    'grant': [policy_dep],
    'image': [policy_dep, tree_dep],
    'inspector': [inspect_dep],
    'journal': [audit_dep],
    'link': [link_dep],
    'manual': [trail_dep, unit_dep],
    'message': [wire_dep],
    'name': [policy_dep],
    'playback': [report_dep],
    'profile': [policy_dep],
    'proxy': [proxy_dep],
    'proxy-tls': [proxy_dep],
    'quantity': [base_dep],
    'questions': [questions_dep],
    'roles': [roles_dep],
    'report': [report_dep],
    'scope': [policy_dep],
    'settings': [policy_dep],
    'sieve': [proxy_dep],
    'stream': [wire_dep],
    'text': [base_dep],
    'trail': [trail_dep],
    'tree': [tree_dep],
    'url': [policy_dep],
}
foreach name, dependencies : unit_tests
    test(name, executable('test-' + name, 'test-@0@.c'.format(name), dependencies: [cmocka, dependencies]),
         workdir: meson.project_source_root(), timeout: 120)
endforeach
