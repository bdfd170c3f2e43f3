http_parser = cc.find_library('http_parser', has_headers: 'http_parser.h')

# What reads a task's bytes, and does no I/O.
inspect_dep = declare_dependency(
    link_with: static_library('inspect', 'dns.c', 'http.c', 'inspector.c', 'names.c', 'tls.c',
                              dependencies: [policy_dep, http_parser]),
    dependencies: [policy_dep, http_parser])

executable('cordon-gate', 'connection.c', 'dial.c', 'expose.c', 'gate.c', 'main.c', 'nameserver.c', 'packets.c',
           'peer.c', 'race.c', 'report.c', 'resolver.c',
           dependencies: [inspect_dep, audit_dep, dependency('threads')],
           install: true, install_dir: libexecdir)
