# All but the bus, for the tests, which bring a sandbox of their own.
mcp_dependencies = [client_dep, unit_dep]
mcp_dep = declare_dependency(
    link_with: static_library('mcp', 'advice.c', 'capture.c', 'edit.c', 'method.c', 'process.c', 'request.c', 'server.c',
                              'tool-file.c', 'tool-process.c', 'tool-task.c', 'tool.c', dependencies: mcp_dependencies),
    dependencies: mcp_dependencies)

executable('cordon-mcp', 'main.c', 'sandbox.c', 'transport.c', dependencies: [mcp_dep, dependency('threads')],
           install: true)
