# What builds a task on the kernel that runs it: the host's, or a microVM's.
stage_dependencies = [unit_dep, dependency('libcap')]
stage_dep = declare_dependency(
    link_with: static_library('stage', 'attach.c', 'cgroups.c', 'idmap.c', 'launch.c', 'layers.c', 'loop.c', 'mounts.c',
                              'overlay.c', 'privilege.c', 'program.c', 'root.c', 'shared-memory.c', 'watch.c',
                              dependencies: stage_dependencies),
    dependencies: stage_dependencies)

executable('cordon-guest', 'guest/build.c', 'guest/interface.c', 'guest/lookout.c', 'guest/main.c', 'guest/serve.c',
           'guest/visit.c', dependencies: [stage_dep, scribe_dep], install: true, install_dir: libexecdir)

executable('cordon-setup',
    'announce.c',
    'bundle.c',
    'cipher.c',
    'etc.c',
    'ext4.c',
    'gate.c',
    'gvisor.c',
    'main.c',
    'microvm.c',
    'native.c',
    'network.c',
    'qemu.c',
    'scratch.c',
    'stock.c',
    'tier.c',
    'trust.c',
    'usher.c',
    'volume.c',
    embed.process(policy_dir / 'host-etc.list', policy_dir / 'task.nft'),
    dependencies: [
        stage_dep,
        dependency('libcrypto'),
        dependency('libcryptsetup', version: '>=2.4'),
        dependency('devmapper'),
        dependency('ext2fs', include_type: 'system'),
        dependency('com_err', include_type: 'system'),
        dependency('jansson'),
        dependency('libnftables'),
    ],
    install: true, install_dir: libexecdir)
