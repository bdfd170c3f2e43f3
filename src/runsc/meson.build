# Static in every build, since runsc's root has no libraries.
executable('cordon-runsc', 'main.c', include_directories: includes, pie: false,
           c_args: ['-fPIE', cc.get_supported_arguments('-fno-sanitize=all')], link_args: '-static-pie',
           override_options: ['b_sanitize=none'], install: true, install_dir: libexecdir)
