libarchive = dependency('libarchive', version: '>=3.5')
tree_library = static_library('tree', 'common.c', 'cursor.c', 'glob.c', 'pack-layer.c', 'pack.c', 'remove.c', 'unpack.c',
                              dependencies: [base_dep, libarchive.partial_dependency(compile_args: true)])
tree_dep = declare_dependency(link_with: tree_library, dependencies: [base_dep, libarchive])

# With --gc-sections, the tar code needs none of the libraries that pkg-config would add to a static link.
tree_static_dep = declare_dependency(
    link_with: tree_library,
    dependencies: [base_dep, cc.find_library('archive', static: true, required: get_option('static_init'))])
