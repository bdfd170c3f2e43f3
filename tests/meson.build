if get_option('tests')
    subdir('unit')
endif
if get_option('fuzzers')
    subdir('fuzz')
endif
