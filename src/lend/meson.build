executable('cordon-lend', 'main.c', embed.process(policy_dir / 'lend.seccomp'),
           dependencies: [machine_dep, policy_dep], install: true, install_dir: libexecdir)
