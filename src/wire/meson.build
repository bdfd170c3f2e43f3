wire_dep = declare_dependency(
    link_with: static_library('wire', 'confine.c', 'message.c', 'stream.c', dependencies: base_dep),
    dependencies: base_dep)

# Apart from the rest, because cordon-init does without libsystemd.
link_dep = declare_dependency(
    link_with: static_library('link', 'link.c', dependencies: [wire_dep, libsystemd]),
    dependencies: [wire_dep, libsystemd])
