executable('cordon-stock', 'initramfs.c', 'main.c', dependencies: [machine_dep, libarchive],
           install: true, install_dir: libexecdir)
