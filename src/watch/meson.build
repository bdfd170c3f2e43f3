libbpf = dependency('libbpf', version: '>=1.1')

# For the BPF target, clang knows of no directory with the kernel's asm/ headers.
multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()
watch_object = custom_target(
    input: 'bpf/watch.bpf.c', output: 'watch.bpf.o', depfile: 'watch.bpf.d',
    command: [find_program('clang'), '--target=bpf', '-mcpu=v3', '-O2', '-g', '-Wall', '-Wextra',
              '-Wno-unused-parameter', get_option('werror') ? '-Werror' : [],
              '-I', meson.project_source_root() / 'src', '-ffile-prefix-map=@0@=.'.format(meson.project_source_root()),
              '-idirafter', libbpf.get_variable('includedir'), '-idirafter', '/usr/include' / multiarch,
              '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'])

executable('cordon-watch', 'main.c', 'programs.c', 'tasks.c', embed.process(watch_object),
           dependencies: [unit_dep, libbpf], install: true, install_dir: libexecdir)
