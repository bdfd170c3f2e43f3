executable('cordon-bridge', 'main.c', dependencies: tunnel_dep, install: true)
