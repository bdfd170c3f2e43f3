http_parser = cc.find_library('http_parser', has_headers: 'http_parser.h')
proxy_needs = [policy_dep, http_parser, dependency('openssl', version: '>=3.0'),
               dependency('libnghttp2', version: '>=1.47'), dependency('zlib')]

proxy_dep = declare_dependency(
    link_with: static_library('proxy', 'authority.c', 'channel.c', 'exchange.c', 'flow.c', 'http1-server.c',
                              'http1-task.c', 'http1.c', 'http2-server.c', 'http2-task.c', 'http2.c', 'keyring.c',
                              'proxy.c', 'redact.c', 'request.c', 'response.c', 'session.c', 'sieve.c', 'upstream.c',
                              dependencies: proxy_needs),
    dependencies: proxy_needs)
