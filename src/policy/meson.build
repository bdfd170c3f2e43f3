policy_sources = [
    'filter.c',
    'limit.c',
    'name.c',
    'profile-files.c',
    'profile.c',
    embed.process(policy_dir / 'task.seccomp', policy_dir / 'command.seccomp', policy_dir / 'keeper.seccomp'),
]
policy_dep = declare_dependency(
    link_with: static_library('policy', policy_sources, dependencies: [wire_dep, libseccomp]),
    dependencies: [wire_dep, libseccomp])
