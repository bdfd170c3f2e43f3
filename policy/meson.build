install_subdir('profiles', install_dir: datadir)
install_data('io.cordon1.conf', install_dir: get_option('datadir') / 'dbus-1/system.d')
