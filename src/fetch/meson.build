executable('cordon-fetch', 'main.c', 'registry.c', dependencies: [unit_dep, link_dep, tree_dep], install: true,
           install_dir: libexecdir)
