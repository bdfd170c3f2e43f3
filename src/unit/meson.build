unit_dep = declare_dependency(
    link_with: static_library('unit', 'disk.c', 'history.c', 'image.c', 'layout.c', 'ledger.c', 'lifecycle.c', 'mapping.c',
                              'standby.c', 'timeline.c', 'usage.c', 'watcher.c',
                              dependencies: [audit_dep, policy_dep]),
    dependencies: [audit_dep, policy_dep])
