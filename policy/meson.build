install_subdir('profiles', install_dir: datadir)
