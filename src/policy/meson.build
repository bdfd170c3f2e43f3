libidn2 = dependency('libidn2')

policy_sources = [
    'access.c',
    'address.c',
    'advice.c',
    'attachment.c',
    'conf-files.c',
    'egress-request.c',
    'egress-spec.c',
    'egress.c',
    'filter.c',
    'grant.c',
    'limit.c',
    'name.c',
    'package.c',
    'profile-files.c',
    'profile-network.c',
    'profile-root.c',
    'profile-secret.c',
    'profile.c',
    'rule-input.c',
    'rule.c',
    'settings.c',
    'share.c',
    'url-query.c',
    'url-rule.c',
    'url.c',
    embed.process(policy_dir / 'task.seccomp', policy_dir / 'command.seccomp', policy_dir / 'keeper.seccomp',
                  policy_dir / 'gate.seccomp', policy_dir / 'root.seccomp'),
]
policy_dep = declare_dependency(
    link_with: static_library('policy', policy_sources, dependencies: [wire_dep, libseccomp, libidn2]),
    dependencies: [wire_dep, libseccomp, libidn2])
