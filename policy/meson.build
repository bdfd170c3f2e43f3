install_subdir('profiles', install_dir: datadir)
install_data('io.cordon1.conf', install_dir: get_option('datadir') / 'dbus-1/system.d')
install_data('io.cordon1.policy', install_dir: get_option('datadir') / 'polkit-1/actions')
install_data('50-cordon.rules', install_dir: get_option('datadir') / 'polkit-1/rules.d')
