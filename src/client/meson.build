# The shared libarchive brings a dozen libraries along, which take longer to load than a command takes to run.
# The flag keeps ld from resolving what --gc-sections drops of the static one in the libraries that libsystemd needs.
client_tree_dep = get_option('static_init') ? [declare_dependency(link_args: '-Wl,--allow-shlib-undefined'),
                                               tree_static_dep] : tree_dep
client_dependencies = [client_tree_dep, policy_dep, report_dep, tunnel_dep, libsystemd, dependency('libcap')]
client_dep = declare_dependency(
    link_with: static_library('client', 'arguments.c', 'client.c', 'create.c', 'extract.c', 'output.c', 'repeat.c',
                              'remote.c', 'timestamp.c', 'transfer.c', embed.process(policy_dir / 'unpack.seccomp'),
                              dependencies: client_dependencies),
    dependencies: client_dependencies)
