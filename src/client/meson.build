client_dependencies = [policy_dep, report_dep, tree_dep, libsystemd, dependency('libcap')]
client_dep = declare_dependency(
    link_with: static_library('client', 'arguments.c', 'client.c', 'create.c', 'extract.c', 'output.c', 'repeat.c',
                              'timestamp.c', 'transfer.c', embed.process(policy_dir / 'unpack.seccomp'),
                              dependencies: client_dependencies),
    dependencies: client_dependencies)
