executable('cordon-recover', 'main.c', dependencies: unit_dep, install: true, install_dir: libexecdir)
