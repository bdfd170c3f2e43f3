# Apart from the rest, because it is all that cordonctl needs.
change_dep = declare_dependency(link_with: static_library('change', 'change.c', dependencies: base_dep),
                                dependencies: base_dep)

snapshot_library = static_library('snapshot',
    'attributes.c',
    'diff.c',
    'digest.c',
    'index.c',
    'lines.c',
    'patch.c',
    'purge.c',
    'reader.c',
    'restore.c',
    'revert.c',
    'save.c',
    'side.c',
    'view.c',
    dependencies: [base_dep, libarchive.partial_dependency(compile_args: true)])
snapshot_dep = declare_dependency(link_with: snapshot_library,
                                  dependencies: [change_dep, tree_dep, dependency('libcrypto'), dependency('zlib')])
snapshot_static_dep = declare_dependency(
    link_with: snapshot_library,
    dependencies: [change_dep, tree_static_dep,
                   cc.find_library('crypto', static: true, required: get_option('static_init')),
                   cc.find_library('z', static: true, required: get_option('static_init'))])
