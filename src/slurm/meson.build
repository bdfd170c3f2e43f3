executable('cordon-slurm', 'main.c', dependencies: base_dep, install: true, install_dir: libexecdir)
