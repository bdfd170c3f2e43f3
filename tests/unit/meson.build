cmocka = dependency('cmocka')

# test-NAME.c, with what it needs.
unit_tests = {
}
foreach name, dependencies : unit_tests
    test(name, executable('test-' + name, 'test-@0@.c'.format(name), dependencies: [cmocka, dependencies]),
         workdir: meson.project_source_root(), timeout: 120)
endforeach
