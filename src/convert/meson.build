convert_dependencies = [unit_dep, libarchive, dependency('jansson', version: '>=2.14'), dependency('libcrypto'),
                        erofs_dep]
convert_dep = declare_dependency(
    link_with: static_library('convert', 'builder.c', 'bundle.c', 'hash.c', 'layer.c', 'oci.c', 'reader.c', 'tar.c',
                              dependencies: convert_dependencies),
    dependencies: convert_dependencies)

executable('cordon-convert', 'main.c', embed.process(policy_dir / 'convert.seccomp'),
           dependencies: [convert_dep, link_dep], install: true, install_dir: libexecdir)
