base_dep = declare_dependency(
    link_with: static_library('base', 'allowance.c', 'base64.c', 'buffer.c', 'conf.c', 'error.c', 'fd.c', 'library.c',
                              'quantity.c', 'relay.c', 'secret.c', 'strv.c', 'text.c', 'timer.c',
                              include_directories: includes, dependencies: []),
    include_directories: includes,
    dependencies: [])
