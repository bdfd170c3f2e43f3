trail_dependencies = [audit_dep, policy_dep, libsystemd, dependency('jansson', version: '>=2.14')]
trail_dep = declare_dependency(
    link_with: static_library('trail', 'collector.c', 'entry.c', 'json.c', 'judge.c', 'metrics.c', 'order.c', 'query.c', 'source.c',
                              'trail.c', dependencies: trail_dependencies),
    dependencies: trail_dependencies)
