"""What the tests of inspection, secrets, scopes and approvals talk to: an API, a forge and two package registries in
the test Internet, under a certificate that the host trusts."""

import base64
import contextlib
import gzip
import hashlib
import json
import os
import shutil
import ssl
import time
import urllib.parse
import zlib
from pathlib import Path
from typing import NamedTuple

from harness import PROFILES, cordonctl, host
from internet import SERVER, Internet, Web

ROOT = Path("/srv/services")
CERTIFICATE, KEY = ROOT / "server.pem", ROOT / "server.key"
BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")
NAMES = ["api.test", "ok.test", "second.test", "forge.test", "pypi.test", "npm.test", "ask.test"]
ISSUER = "services-ca"
# The test Internet's own server there has a certificate that nobody trusts.
UNTRUSTED = 8443
BLOCK = bytes(range(256)) * 4096
GIT = "git -c user.name=a -c user.email=a@b"


class Seen(NamedTuple):
    host: str
    method: str
    path: str
    headers: dict  # by names in lower case
    body: bytes  # its first MiB


class Service(Web):
    def __init__(self, *arguments):
        super(Web, self).__init__(*arguments, directory=ROOT / "files")

    def pieces(self):
        if self.headers["Transfer-Encoding"] == "chunked":
            while size := int(self.rfile.readline() or b"0", 16):
                yield self.rfile.read(size)
                self.rfile.readline()
            self.rfile.readline()
        left = int(self.headers["Content-Length"] or 0)
        while left and (piece := self.rfile.read(min(left, 1 << 20))):
            left -= len(piece)
            yield piece

    def serve(self):
        self.world, self.body, self.size, self.checksum = self.server.world, b"", 0, 0
        for piece in self.pieces():
            self.body += piece[:(1 << 20) - len(self.body)]
            self.size, self.checksum = self.size + len(piece), zlib.crc32(piece, self.checksum)
        # self.path has lost any doubled slash at its start.
        self.world.requests.append(Seen(self.headers["Host"], self.command, self.requestline.split()[1],
                                        {name.lower(): value for name, value in self.headers.items()}, self.body))
        self.route, _, self.query = self.path.partition("?")
        if self.headers["Host"] in ("pypi.test", "npm.test"):
            return super(Web, self).do_GET()
        getattr(self, f"on_{self.route.split('/')[1]}", self.on_anything)()

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_TRACE = serve

    def token(self):
        scheme, _, token = (self.headers["Authorization"] or f"Key {self.headers['X-API-Key']}").partition(" ")
        return base64.b64decode(token).decode().partition(":")[2] if scheme == "Basic" else token

    def challenge(self):
        self.answer(401, b"who?", **{"WWW-Authenticate": 'Basic realm="test"'})

    def chunks(self, pieces, **headers):
        self.send_response(200)
        for name, value in {"Transfer-Encoding": "chunked", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in pieces:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def on_anything(self):
        self.answer(200, b"" if self.command == "HEAD" else b"ok")

    def on_auth(self):
        self.answer(200, b"welcome") if self.token() in self.world.tokens else self.challenge()

    def on_redirect(self):
        self.answer(307, Location=self.query)

    def on_echo(self):
        """Gives the Authorization header back, in the way that the query names."""
        text = f"<{self.headers['Authorization']}>".encode()
        if self.query == "header":
            self.answer(200, **{"X-Echo": text.decode()})
        elif self.query == "bytewise":
            self.chunks(time.sleep(0.01) or bytes([byte]) for byte in text)
        elif self.query == "large":
            self.answer(200, b"." * 65520 + text + b"." * 200000)
        elif self.query in ("gzip", "deflate"):
            packed = (gzip if self.query == "gzip" else zlib).compress(text)
            self.answer(200, packed, **{"Content-Encoding": self.query})
        elif self.query == "opaque" and "br" in self.headers.get("Accept-Encoding", ""):
            self.answer(200, text[::-1], **{"Content-Encoding": "br"})
        else:
            self.answer(200, text)

    def on_port(self):
        self.answer(200, b"%d\n" % self.client_address[1])

    def on_upload(self):
        self.answer(200, b"%d %d" % (self.size, self.checksum))

    def on_download(self):
        self.chunks(BLOCK for _ in range(int(self.query)))

    def on_events(self):
        """The second event waits until the client has said that it has the first."""
        def events():
            yield b"data: first\n\n"
            deadline = time.monotonic() + 30
            while not self.world.saw("/got-first") and time.monotonic() < deadline:
                time.sleep(0.05)
            yield b"data: second\n\n" if self.world.saw("/got-first") else b"data: the first was held back\n\n"

        self.chunks(events(), **{"Content-Type": "text/event-stream"})

    def on_socket(self):
        """A WebSocket whose first frame comes in one write with the 101. It then echoes one short frame."""
        key = self.headers["Sec-WebSocket-Key"].encode() + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        greeting = f"hello {self.headers['Authorization']}".encode()
        self.wfile.write(b"HTTP/1.1 101 Go\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: %b"
                         b"\r\n\r\n\x81%c%b" % (base64.b64encode(hashlib.sha1(key).digest()), len(greeting), greeting))
        head = self.rfile.read(6)
        text = bytes(byte ^ head[2 + i % 4] for i, byte in enumerate(self.rfile.read(head[1] & 127)))
        self.wfile.write(b"\x81%c%b\x88\x02\x03\xe8" % (len(text), text))
        self.close_connection = True

    def on_mint(self):
        self.world.tokens.append(new_value())
        self.answer(200, self.world.tokens[-1].encode())

    def on_revoke(self):
        self.world.tokens.remove(self.body.decode().strip())
        self.answer(200)

    def on_git(self):
        if "private" in self.route and self.token() not in self.world.tokens:
            return self.challenge()
        output = host("git", "http-backend", stdin=self.body, text=False, env={
            "GIT_PROJECT_ROOT": ROOT, "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "u", "PATH_INFO": self.route,
            "REQUEST_METHOD": self.command, "QUERY_STRING": self.query, "PATH": os.environ["PATH"],
            "CONTENT_TYPE": self.headers.get("Content-Type", ""), "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", "")}).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        self.answer(int(headers.pop("Status", "200")[:3]), body, **headers)


class Services(Internet):
    """`requests` is what reached a server, and `tokens` what it takes as a password."""

    def __init__(self):
        super().__init__()
        self.requests, self.tokens = [], []
        self.names |= {name: [SERVER] for name in [*NAMES, "misnamed.test"]}
        (ROOT / "files").mkdir(parents=True)
        host("sh", "-ec", f"""new="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
            $new -subj /CN={ISSUER} -addext keyUsage=keyCertSign -keyout ca.key -out ca.pem
            $new -subj /CN=server -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -keyout {KEY} \\
                -addext subjectAltName={','.join(f'DNS:{name}' for name in NAMES)} -out {CERTIFICATE}""", cwd=ROOT)

        # What update-ca-certificates would do, in a fraction of its time.
        self.bundle = BUNDLE.read_bytes()
        digest = host("openssl", "x509", "-noout", "-hash", "-in", ROOT / "ca.pem").stdout.strip()
        self.hashed = BUNDLE.with_name(f"{digest}.0")
        self.hashed.write_bytes((ROOT / "ca.pem").read_bytes())
        BUNDLE.write_bytes(self.bundle + self.hashed.read_bytes())

        for server in self.servers:
            if server.server_address[1] in (80, 443, 9999, UNTRUSTED):
                server.RequestHandlerClass, server.world = Service, self
            if server.server_address[1] == 443:
                server.context = self.context()

    @staticmethod
    def context():
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(CERTIFICATE, KEY)
        return context

    def saw(self, path):
        return [request for request in self.requests if urllib.parse.urlsplit(request.path).path == path]

    @staticmethod
    def add_repository(name):
        host("sh", "-ec", f"git init -q -b main --bare git/{name}; cd git/{name};"
             f"git update-ref HEAD $({GIT} commit-tree -m first $(git mktree))", cwd=ROOT)
        return ROOT / "git" / name

    def close(self):
        super().close()
        BUNDLE.write_bytes(self.bundle)
        self.hashed.unlink()
        shutil.rmtree(ROOT)


def new_value():
    return f"real-{os.urandom(16).hex()}"


@contextlib.contextmanager
def stored(world, name):
    """A secret that the servers accept. Gives its value."""
    value = new_value()
    world.tokens.append(value)
    cordonctl("secret", "set", name, stdin=value + "\n")
    try:
        yield value
    finally:
        cordonctl("secret", "remove", name, check=False)


@contextlib.contextmanager
def running(manager, name, text, **options):
    """A task in a profile with this name and text."""
    path = PROFILES / f"{name}.conf"
    PROFILES.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    try:
        task = manager.create(name, **options)
        try:
            yield task
        finally:
            task.stop()
    finally:
        path.unlink()


class Answer(NamedTuple):
    status: int  # 0 if there was none
    headers: str
    body: str


CLIENT = """
import http.client, json, os, ssl, sys, zlib
context, answers = ssl.create_default_context(), []
for method, url, headers, body in json.loads(os.path.expandvars(sys.stdin.read())):
    scheme, _, host, path = url.split("/", 3)
    tls = {"context": context} if scheme == "https:" else {}
    connection = (http.client.HTTPSConnection if tls else http.client.HTTPConnection)(host, **tls)
    try:
        connection.request(method, "/" + path, body, headers)
        response = connection.getresponse()
        data = response.read()
        data = zlib.decompress(data, 47) if response.headers["Content-Encoding"] in ("gzip", "deflate") else data
        answers.append((response.status, str(response.headers), data.decode("latin-1")))
    except (OSError, http.client.HTTPException) as error:
        answers.append((0, "", repr(error)))
    connection.close()
json.dump(answers, sys.stdout)
"""


def fetch(task, *requests):
    """Makes the requests from one process in the task, with their URLs as they are and its $VARIABLES filled in. Each
    is "METHOD URL", or a tuple of that, the headers and perhaps a body."""
    rows = [(request, {}) if isinstance(request, str) else request for request in requests]
    outcome = task.exec("python3", "-c", CLIENT,
                        Stdin=json.dumps([(*row[0].split(" "), row[1], (*row, None)[2]) for row in rows]))
    assert outcome.status == 0, outcome
    return [Answer(*answer) for answer in json.loads(outcome.stdout)]


def gate_of(task):
    return Path("/proc", host("systemctl", "show", "--value", "-p", "MainPID", f"cordon-gate-{task.id}").stdout.strip())
