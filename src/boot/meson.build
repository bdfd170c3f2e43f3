# Static in every build, since it runs before there is a library to load. meson's own -pie would undo -static-pie.
executable('cordon-boot', 'main.c', include_directories: includes, pie: false,
           c_args: ['-fPIE', cc.get_supported_arguments('-fno-sanitize=all')], link_args: '-static-pie',
           override_options: ['b_sanitize=none'], install: true, install_dir: libexecdir)
