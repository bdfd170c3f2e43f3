static_init = get_option('static_init')
executable('cordon-init', 'child.c', 'file.c', 'history.c', 'job.c', 'main.c',
    dependencies: [wire_dep, static_init ? snapshot_static_dep : snapshot_dep],
    # meson's own -pie would undo -static-pie.
    pie: not static_init,
    c_args: '-fPIE',
    link_args: static_init ? '-static-pie' : [],
    install: true, install_dir: libexecdir)
