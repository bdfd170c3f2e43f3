"""Sources of images, honest and otherwise, and a registry that serves them on the guest's loopback."""

import contextlib
import gzip
import hashlib
import http.server
import io
import json
import os
import re
import tarfile
import threading
from pathlib import Path

from harness import cordonctl, host

STORE = Path("/var/lib/cordon/images/v1")
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
APPLETS = "sh cat ls id stat env pwd touch rm mkdir mv ln sha256sum sleep grep patch sed find wget nslookup".split()


def entry(name, data=b"", kind=tarfile.REGTYPE, mode=0o644, **more):
    info = tarfile.TarInfo(name)
    info.type, info.mode, info.size = kind, mode, len(data)
    for key, value in more.items():
        setattr(info, key, value)
    return info, data


def directory(name, **more):
    return entry(name, kind=tarfile.DIRTYPE, **{"mode": 0o755, **more})


def symlink(name, target):
    return entry(name, kind=tarfile.SYMTYPE, linkname=str(target))


def busybox():
    return [entry("bin/busybox", Path("/usr/bin/busybox").read_bytes(), mode=0o755),
            *(symlink(f"bin/{name}", "busybox") for name in APPLETS)]


def programs(*paths):
    """The guest's own, with their libraries."""
    needed = {*paths, *re.findall(r"\s(/\S+) \(", host("ldd", *paths).stdout)}
    return [entry(path[1:], Path(path).read_bytes(), mode=0o755) for path in sorted(needed)]


def archive(*entries):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as tar:
        for info, data in entries:
            tar.addfile(info, io.BytesIO(data))
    return output.getvalue()


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


class Image:
    """An OCI image of tar archives. `blobs` can be tampered with before it is written."""

    def __init__(self, *layers, compress=False, **settings):
        self.blobs = {}
        configuration = {"os": "linux", "architecture": "amd64", "config": settings,
                         "rootfs": {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}}
        kind = "application/vnd.oci.image.layer.v1.tar" + "+gzip" * compress
        self.layers = [self.add(kind, gzip.compress(layer, 1) if compress else layer) for layer in layers]
        described = self.add("application/vnd.oci.image.config.v1+json", json.dumps(configuration).encode())
        self.manifest = self.add(MANIFEST, json.dumps({"schemaVersion": 2, "mediaType": MANIFEST, "config": described,
                                                       "layers": self.layers}).encode())

    def add(self, kind, data):
        self.blobs[digest(data)] = data
        return {"mediaType": kind, "digest": digest(data), "size": len(data)}

    def files(self):
        return {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}',
                "index.json": json.dumps({"schemaVersion": 2, "manifests": [self.manifest]}).encode(),
                **{"blobs/" + name.replace(":", "/"): data for name, data in self.blobs.items()}}

    def archive(self):
        return archive(*(entry(name, data) for name, data in self.files().items()))


def load(name, data, *options, **more):
    """Imports bytes, through stdin."""
    result = cordonctl("image", "import", *options, name, "-", stdin=data, text=False, **more)
    result.stdout, result.stderr = result.stdout.decode().strip(), result.stderr.decode()
    return result


def listed():
    return {image["id"]: image for image in map(json.loads, cordonctl("image", "list", "--json").stdout.splitlines())}


def stored():
    """Every file of the store, with its size."""
    return {str(path.relative_to(STORE)): path.stat().st_size for path in STORE.rglob("*") if path.is_file()}


class Registry(http.server.BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        image, name = self.server.image, os.path.basename(self.path)
        is_manifest = self.path == "/v2/team/app/manifests/v1"
        body = b"{}" if self.path == "/v2/" else image.blobs.get(image.manifest["digest"] if is_manifest else name)
        allowed = self.headers["Authorization"] == self.server.login
        self.send_response(401 if not allowed else 404 if body is None else 200)
        self.send_header("WWW-Authenticate", 'Basic realm="test"')
        self.send_header("Content-Type", MANIFEST if is_manifest else "application/octet-stream")
        self.send_header("Content-Length", len(body or b"") if allowed else 0)
        self.end_headers()
        self.wfile.write(body or b"" if allowed else b"")


@contextlib.contextmanager
def registry(image, login):
    """Serves the image as team/app:v1 to whoever has the login. Gives the registry's address."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        server.image, server.login = image, f"Basic {login}"
        address = f"127.0.0.1:{server.server_port}"
        settings = Path("/etc/containers/registries.conf.d/test.conf")
        settings.parent.mkdir(parents=True, exist_ok=True)
        settings.write_text(f'[[registry]]\nlocation = "{address}"\ninsecure = true\n')
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield address
        finally:
            server.shutdown()
            settings.unlink()
