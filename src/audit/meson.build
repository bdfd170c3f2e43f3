audit_dep = declare_dependency(
    link_with: static_library('audit', 'journal.c', 'record.c', 'recording.c', 'sync.c',
                              include_directories: includes, dependencies: [link_dep]),
    include_directories: includes,
    dependencies: [link_dep])

install_data('cordon.catalog', install_dir: prefix / 'lib/systemd/catalog')
