scdoc = find_program('scdoc')
foreach page : [
    'cordon-profile.5',
    'cordon.conf.5',
    'cordonctl.1',
    'io.cordon1.5',
]
    custom_target(page, input: page + '.scd', output: page, command: scdoc, feed: true, capture: true,
                  install: true, install_dir: get_option('mandir') / 'man' + page.split('.')[-1])
endforeach
