# fuzz-NAME.c, with what it needs. Its seeds are in corpus/NAME/.
fuzzers = {
    'arguments': [ctl_dep],
    'attachment': [policy_dep],
    'base64': [base_dep],
    'change': [change_dep],
    'conf': [base_dep],
    'dns': [inspect_dep],
    'filter': [policy_dep],
    'fleet': [client_dep, slurm_text_dep],
    'http': [inspect_dep],
    'image': [convert_dep],
    'layers': [snapshot_dep],
    'mcp': [mcp_dep],
    'message': [policy_dep],
    'profile': [policy_dep],
    'quantity': [base_dep],
    'rule': [policy_dep],
    'scope': [policy_dep],
    'request': [proxy_dep],
    'settings': [policy_dep],
    'sieve': [proxy_dep],
    'sighting': [scribe_dep],
    'stream': [wire_dep],
    'text': [audit_dep],
    'trail': [report_dep],
    'tunnel': [tunnel_dep],
    'unpack': [tree_dep],
    'tls': [inspect_dep],
    'url': [policy_dep],
}
foreach name, dependencies : fuzzers
    executable('fuzz-' + name, 'fuzz-@0@.c'.format(name), dependencies: dependencies, link_args: '-fsanitize=fuzzer')
endforeach
