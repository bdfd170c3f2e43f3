pythondir = get_option('pythondir')
if pythondir == ''
    # Where the system's Python looks under this prefix. Debian's has two such places, and neither is upstream's.
    python = find_program('/usr/bin/python3', 'python3')
    pythondir = run_command(python, '-c', '''
import site, sys, sysconfig
prefix = sys.argv[1].rstrip("/")
searched = [path for path in site.getsitepackages() if path.startswith(prefix + "/lib/")]
print(searched[0] if searched else sysconfig.get_path("purelib", "posix_prefix", {"base": prefix}))
''', prefix, check: true).stdout().strip()
endif

install_data('cordon/__init__.py', 'cordon/_async.py', 'cordon/_bus.py', 'cordon/_command.py', 'cordon/_options.py',
             'cordon/_results.py', 'cordon/_sync.py', 'cordon/errors.py', 'cordon/py.typed',
             install_dir: pythondir / 'cordon', install_tag: 'python-runtime')
configure_file(input: 'METADATA.in', output: 'METADATA', configuration: {'version': meson.project_version()},
               install_dir: pythondir / 'cordon-@0@.dist-info'.format(meson.project_version()),
               install_tag: 'python-runtime')
