audit_dep = declare_dependency(
    link_with: static_library('audit', 'budget.c', 'journal.c', 'loss.c', 'spool.c', 'record.c', 'recording.c', 'sync.c',
                              include_directories: includes, dependencies: [link_dep]),
    include_directories: includes,
    dependencies: [link_dep])

# What turns the watcher's sightings into records.
syscall_table = custom_target(input: [policy_dir / 'task.seccomp', policy_dir / 'command.seccomp'],
                              output: 'syscall-table.c',
                              command: [find_program('../../tools/syscall-table'), '@OUTPUT@', '@INPUT@'])
scribe_dep = declare_dependency(
    link_with: static_library('scribe', 'census.c', 'describe.c', 'ring.c', 'scribe.c', 'syscalls.c', 'trace.c',
                              syscall_table, dependencies: audit_dep),
    dependencies: audit_dep)

install_data('cordon.catalog', install_dir: prefix / 'lib/systemd/catalog')
