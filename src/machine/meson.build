machine_dep = declare_dependency(
    link_with: static_library('machine', 'catalog.c', 'shelf.c', 'slot.c', dependencies: erofs_dep),
    dependencies: erofs_dep)
