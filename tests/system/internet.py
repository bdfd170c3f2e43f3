"""A small Internet for the egress tests: a network namespace with public-looking addresses behind a veth pair, servers
in it that note all they see, and the host's DNS server. The guest has no network card, so nothing goes further."""

import contextlib
import ctypes
import http.server
import os
import resource
import socket
import socketserver
import ssl
import threading
from pathlib import Path

from harness import host

NAMESPACE = "internet"
SERVER, OTHER, HOST, SILENT = "45.0.0.2", "45.0.0.3", "45.0.0.1", "2a00:45::dead"
SERVER6, PRIVATE = "2a00:45::2", "10.45.0.2"
ROOT = Path("/srv/internet")
# Under /usr, so that tasks see it.
CERTIFICATE = "/usr/local/share/internet.pem"
GREETER, ECHO, PROXY = 2525, 7007, 3128
CLONE_NEWNET = 0x40000000


@contextlib.contextmanager
def inside():
    """Sockets made in the block belong to the namespace."""
    setns = ctypes.CDLL(None).setns
    with open("/proc/thread-self/ns/net") as own, open(f"/run/netns/{NAMESPACE}") as other:
        assert setns(other.fileno(), CLONE_NEWNET) == 0
        try:
            yield
        finally:
            assert setns(own.fileno(), CLONE_NEWNET) == 0


class Server(socketserver.ThreadingTCPServer):
    address_family, daemon_threads, allow_reuse_address, request_queue_size = socket.AF_INET6, True, True, 2048
    context = None

    def finish_request(self, request, address):
        if request.recv(1, socket.MSG_PEEK) if self.server_address[1] != GREETER else True:
            self.seen.append(("data", self.server_address[1]))
        with contextlib.suppress(OSError):
            super().finish_request(self.context.wrap_socket(request, True) if self.context else request, address)


class Web(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, *arguments):
        super().__init__(*arguments, directory=ROOT)

    def log_message(self, *arguments):
        pass

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.server.seen.append((self.headers["Host"], self.path))
        if self.path == "/redirect":
            self.answer(302, Location="http://no.test/")
        elif self.path == "/upgrade":
            self.answer(200, str(self.headers["Upgrade"]).encode())
        elif self.path == "/socket":
            self.wfile.write(b"HTTP/1.1 101 Go\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n")
            self.wfile.write(self.rfile.read())
            self.close_connection = True
        else:
            super().do_GET()

    def do_POST(self):
        self.answer(200, b"%d" % len(self.rfile.read(int(self.headers["Content-Length"]))))

    def do_CONNECT(self):
        """As a proxy, with a greeting server behind it."""
        self.server.seen.append(("CONNECT", self.path))
        self.wfile.write(b"HTTP/1.1 403 No\r\n\r\n" if "banned" in self.path else b"HTTP/1.1 200 OK\r\n\r\n220 far\r\n")
        self.close_connection = True


class Greeter(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(b"220 hello\r\n")


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(1 << 16):
            self.request.sendall(data)
        self.request.sendall(b"<end>")


class Resolver(socketserver.BaseRequestHandler):
    def handle(self):
        query, channel = self.request
        end, labels = 12, []
        while query[end]:
            labels.append(query[end + 1:end + 1 + query[end]].decode().lower())
            end += 1 + query[end]
        name, kind = ".".join(labels), query[end + 1:end + 3]
        self.server.internet.asked.append(name)

        family = socket.AF_INET6 if kind == b"\0\x1c" else socket.AF_INET
        found = [socket.inet_pton(family, address) for address in self.server.internet.names.get(name, [])
                 if (":" in address) == (family == socket.AF_INET6)]
        answers = b"".join(b"\xc0\x0c" + kind + b"\0\1\0\0\0\0\0" + bytes([len(a)]) + a for a in found)
        head = query[:2] + bytes([0x81, 0x80 if name in self.server.internet.names else 0x83, 0, 1, 0, len(found)])
        channel.sendto(head + bytes(4) + query[12:end + 5] + answers, self.client_address)


class Internet:
    """`seen` is what reached a server, `asked` what reached the DNS server, and `names` what that answers."""

    def __init__(self):
        self.seen, self.asked, self.servers = [], [], []
        self.names = {name: [SERVER] for name in ("ok.test", "no.test", "a.wild.test", "notwild.test", "wild.test",
                                                  "bad.wild.test", "xn--bcher-kva.test", "proxy.test")}
        self.names |= {"other.test": [OTHER], "six.test": [SERVER6], "dual.test": [SILENT, SERVER],
                       "private.test": [PRIVATE], "own.test": [HOST], "mapped.test": [f"::ffff:{PRIVATE}"]}
        resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        self.build_network()

        ROOT.mkdir(parents=True, exist_ok=True)
        (ROOT / "hello").write_text("hello\n")
        (ROOT / "large").write_bytes(os.urandom(8 << 20))
        host("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj",
             "/CN=test", "-addext", "subjectAltName=DNS:ok.test,DNS:no.test", "-keyout", "/run/internet.key", "-out",
             CERTIFICATE)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(CERTIFICATE, "/run/internet.key")
        # No client offers this key first, so each is asked for a second hello.
        retrying = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        retrying.load_cert_chain(CERTIFICATE, "/run/internet.key")
        retrying.set_ecdh_curve("secp384r1")

        with inside():
            for port, handler, tls in ((80, Web, None), (443, Web, context), (8443, Web, retrying), (9999, Web, None),
                                       (PROXY, Web, None), (GREETER, Greeter, None), (ECHO, Echo, None)):
                self.servers.append(Server(("::", port), handler))
                self.servers[-1].seen, self.servers[-1].context = self.seen, tls
        self.servers.append(socketserver.UDPServer(("127.0.0.1", 53), Resolver))
        self.servers[-1].internet = self
        for server in self.servers:
            threading.Thread(target=server.serve_forever, daemon=True).start()

    @staticmethod
    def build_network():
        assert set(os.listdir("/sys/class/net")) == {"lo"}, "these addresses are only for a guest without a network"
        host("ip", "-batch", "-", stdin=f"""netns add {NAMESPACE}
            link add outside type veth peer name inside netns {NAMESPACE}
            address add {HOST}/24 dev outside
            address add 10.45.0.1/24 dev outside
            address add 2a00:45::1/64 dev outside nodad
            link set outside up
            neighbour add {SILENT} lladdr 02:00:00:00:00:01 dev outside""")
        host("ip", "-n", NAMESPACE, "-batch", "-", stdin=f"""address add {SERVER}/24 dev inside
            address add {OTHER}/24 dev inside
            address add {PRIVATE}/24 dev inside
            address add {SERVER6}/64 dev inside nodad
            link set inside up""")

    def close(self):
        for server in self.servers:
            server.shutdown()
            server.server_close()
        host("ip", "link", "delete", "outside")
        host("ip", "netns", "delete", NAMESPACE)
