# The first line tells man that the page has tables.
scdoc = ['sh', '-c', 'cat "$1" && exec "$0"', find_program('scdoc'), files('tables.roff')]
foreach page : [
    'cordon-bridge.1',
    'cordon-journal.7',
    'cordon-mcp.1',
    'cordon-profile.5',
    'cordon-state.5',
    'cordon.conf.5',
    'cordonctl.1',
    'cordond.8',
    'io.cordon1.5',
]
    custom_target(page, input: page + '.scd', output: page, command: scdoc, feed: true, capture: true,
                  install: true, install_dir: get_option('mandir') / 'man' + page.split('.')[-1])
endforeach

# Each program that cordond(8) has an entry for gets that page.
foreach line : import('fs').read('cordond.8.scd').split('\n')
    foreach word : line.startswith('*cordon-') ? line.split(', ') : []
        if word.endswith('*') and not word.contains(' ')
            install_symlink(word.strip('*') + '.8', pointing_to: 'cordond.8', install_dir: get_option('mandir') / 'man8')
        endif
    endforeach
endforeach
