ctl_dependencies = [audit_dep, change_dep, client_dep, dependency('threads')]

# Apart from the verbs, for the tests.
ctl_dep = declare_dependency(
    link_with: static_library('ctl', 'changes.c', 'command.c', 'pump.c', 'result.c', 'terminal.c', 'feed.c',
                              dependencies: ctl_dependencies),
    dependencies: ctl_dependencies)

executable('cordonctl', 'main.c', 'complete.c', 'probe-watcher.c', 'verb-approvals.c', 'verb-audit.c', 'verb-block.c', 'verb-cp.c', 'verb-doctor.c',
           'verb-image.c', 'verb-network.c',
           'verb-pool.c', 'verb-profile.c', 'verb-quota.c', 'verb-replay.c', 'verb-report.c', 'verb-run.c', 'verb-secret.c', 'verb-diff.c', 'verb-snapshot.c',
           'verb-status.c', 'verb-tasks.c', 'verb-top.c', 'verb-volume.c', dependencies: ctl_dep, install: true)
