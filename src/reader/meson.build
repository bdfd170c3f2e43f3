executable('cordon-reader', 'main.c', 'tally.c', dependencies: [trail_dep, wire_dep], install: true,
           install_dir: libexecdir)
