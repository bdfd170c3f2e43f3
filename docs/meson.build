# The manual pages refer to these.
install_subdir(meson.current_source_dir(), install_dir: get_option('datadir') / 'doc/cordon', strip_directory: true,
               exclude_files: 'meson.build')
