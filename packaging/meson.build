activate = configure_file(
    input: 'cordon-activate.in', output: 'cordon-activate',
    configuration: {'prefix': prefix, 'datadir': prefix / get_option('datadir'), 'libexecdir': libexecdir},
    install_dir: libexecdir, install_mode: 'rwxr-xr-x')
meson.add_install_script('sh', activate, '--after-meson')

# Outside /usr, nothing is installed beyond the prefix, and cordon-activate makes a link.
install_data('needrestart.conf', rename: 'cordon.conf',
             install_dir: prefix == '/usr' ? '/etc/needrestart/conf.d' : datadir / 'needrestart')

install_data('completion/cordonctl', install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('completion/_cordonctl', install_dir: get_option('datadir') / 'zsh/site-functions')
