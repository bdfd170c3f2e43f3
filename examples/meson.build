install_data('agent-loop', 'approval-bot', 'coding-task', 'evaluate', install_mode: 'rwxr-xr-x',
             install_dir: get_option('datadir') / 'doc/cordon/examples')
