# Static in every build, since it runs before there is a library to load.
executable('cordon-boot', 'main.c', include_directories: includes, pie: false,
           c_args: cc.get_supported_arguments('-fno-sanitize=all'), link_args: '-static',
           override_options: ['b_sanitize=none'], install: true, install_dir: libexecdir)
