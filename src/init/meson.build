static_init = get_option('static_init')
executable('cordon-init', 'bell.c', 'child.c', 'file.c', 'gvisor.c', 'history.c', 'job.c', 'main.c', 'native.c',
    'outlet.c', 'tier.c',
    dependencies: [wire_dep, static_init ? snapshot_static_dep : snapshot_dep],
    # meson's own -pie would undo -static-pie.
    pie: not static_init,
    c_args: '-fPIE',
    link_args: static_init ? '-static-pie' : [],
    install: true, install_dir: libexecdir)

# Without libc as a dependency, so that it loads beside whichever one an image has.
shared_module('cordon-shim', 'shim.c', name_prefix: '',
    c_args: '-fstack-protector-all',
    link_args: '-nostdlib',
    override_options: ['b_sanitize=none'],
    install: true, install_dir: datadir)
