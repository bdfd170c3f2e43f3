liblz4 = dependency('liblz4')
erofs_dep = declare_dependency(
    link_with: static_library('erofs', 'erofs-file.c', 'erofs.c', 'node.c', dependencies: [base_dep, liblz4]),
    dependencies: [base_dep, liblz4])
