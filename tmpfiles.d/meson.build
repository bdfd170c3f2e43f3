install_data('cordon.conf', install_dir: prefix / 'lib/tmpfiles.d')
