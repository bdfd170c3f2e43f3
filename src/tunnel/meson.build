tunnel_dep = declare_dependency(link_with: static_library('tunnel', 'channel.c', 'tunnel.c', dependencies: base_dep),
                                dependencies: base_dep)
