unitdir = prefix / 'lib/systemd/system'
configure_file(input: 'cordond.service.in', output: 'cordond.service', configuration: paths, install_dir: unitdir)
configure_file(input: '10-programs.conf.in', output: '10-programs.conf', configuration: paths,
               install_dir: unitdir / 'cordon-task-.service.d')
foreach unit : ['cordond-recover.service', 'cordond-recover@.service']
    configure_file(input: unit + '.in', output: unit, configuration: paths, install_dir: unitdir)
endforeach
install_symlink('cordond-recover.service', pointing_to: '../cordond-recover.service',
                install_dir: unitdir / 'multi-user.target.wants')
configure_file(input: 'cordon-watch.service.in', output: 'cordon-watch.service', configuration: paths,
               install_dir: unitdir)
install_data('cordon.slice', install_dir: unitdir)
install_data('io.cordon1.service', install_dir: get_option('datadir') / 'dbus-1/system-services')
# After device-mapper's own first rules, and before any that probe a device.
install_data('56-cordon.rules', install_dir: prefix / 'lib/udev/rules.d')
install_data('cordon.sysusers', rename: 'cordon.conf', install_dir: prefix / 'lib/sysusers.d')
