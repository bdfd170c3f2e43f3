install_data('cordon-alert.service', 'cordon-metrics.service', 'cordon-metrics.timer', 'journald-cordon.conf',
             install_dir: get_option('datadir') / 'doc/cordon/examples')
