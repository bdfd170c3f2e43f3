# fuzz-NAME.c, with what it needs. Its seeds are in corpus/NAME/.
fuzzers = {
}
foreach name, dependencies : fuzzers
    executable('fuzz-' + name, 'fuzz-@0@.c'.format(name), dependencies: dependencies, link_args: '-fsanitize=fuzzer')
endforeach
