project('cordon', 'c',
        version: '0.1.0',
        license: 'Apache-2.0',
        meson_version: '>=1.0',
        default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true',
                          'sysconfdir=/etc', 'localstatedir=/var'])

cc = meson.get_compiler('c')
sanitized = get_option('b_sanitize') != 'none'

add_project_arguments(
    '-D_GNU_SOURCE', '-Wno-unused-parameter', '-Wno-missing-field-initializers', '-Wconversion', '-Wshadow', '-Wvla',
    '-Wformat=2', '-Wmissing-prototypes', '-Wstrict-prototypes', '-Wundef', '-Wwrite-strings', '-Wimplicit-fallthrough',
    '-fstack-protector-strong', '-ffunction-sections', '-fdata-sections',
    cc.get_supported_arguments('-fstack-clash-protection', '-fcf-protection', '-mbranch-protection=standard',
                               '-ftrivial-auto-var-init=zero', '-Wno-format-truncation'),
    language: 'c')
if sanitized
    add_project_arguments('-fno-sanitize-recover=all', language: 'c')
elif get_option('optimization') != '0'
    add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3', language: 'c')
endif
if get_option('fuzzers')
    add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections', language: 'c')

prefix = get_option('prefix')
libexecdir = prefix / get_option('libexecdir') / 'cordon'
datadir = prefix / 'lib/cordon'

paths = configuration_data({'libexecdir': libexecdir})
configure_file(output: 'config.h', configuration: {
    'CORDON_VERSION': '"@0@"'.format(meson.project_version()),
    'CORDON_LIBEXEC_DIR': '"@0@"'.format(libexecdir),
    'CORDON_DATA_DIR': '"@0@"'.format(datadir),
    'CORDON_CONFIG_DIR': '"@0@"'.format(prefix / get_option('sysconfdir') / 'cordon'),
    'CORDON_RUNTIME_DIR': '"/run/cordon"',
    'CORDON_STATE_DIR': '"/var/lib/cordon"',
    'CORDON_SCRATCH_DIR': '"/var/lib/cordon/scratch"',
})
includes = include_directories('.', 'src')

# Policy files are compiled into the programs that enforce them.
embed = generator(find_program('tools/embed'), output: '@PLAINNAME@.c', arguments: ['@INPUT@', '@OUTPUT@'])
policy_dir = meson.project_source_root() / 'policy'

libsystemd = dependency('libsystemd', version: '>=252')
# Headers alone, here and below, are of a library that is loaded when it is needed: see src/base/library.h.
libseccomp = dependency('libseccomp', version: '>=2.5').partial_dependency(compile_args: true)

subdir('src/base')
subdir('src/wire')
subdir('src/audit')
subdir('src/policy')
subdir('src/proxy')
subdir('src/gate')
subdir('src/tree')
subdir('src/snapshot')
subdir('src/unit')
subdir('src/erofs')
subdir('src/machine')
subdir('src/trail')
subdir('src/report')
subdir('src/tunnel')
subdir('src/client')

subdir('src/daemon')
subdir('src/setup')
subdir('src/sweep')
subdir('src/recover')
subdir('src/mint')
subdir('src/convert')
subdir('src/fetch')
subdir('src/reader')
subdir('src/watch')
subdir('src/keeper')
subdir('src/init')
subdir('src/runsc')
subdir('src/stock')
subdir('src/lend')
subdir('src/boot')
subdir('src/ctl')
subdir('src/mcp')
subdir('src/bridge')
subdir('src/slurm')

subdir('units')
subdir('tmpfiles.d')
subdir('policy')
subdir('man')
subdir('docs')
subdir('examples')
subdir('bindings/python')
subdir('packaging')
subdir('tests')
