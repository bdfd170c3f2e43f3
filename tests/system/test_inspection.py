"""Ordinary clients and protocols pass through a gate that opens TLS."""

import re
import subprocess
import zlib
from pathlib import Path

import pytest

from harness import host
from internet import NAMESPACE
from services import BLOCK, CERTIFICATE, ISSUER, KEY, UNTRUSTED, fetch, gate_of, running, stored

HTTP2, GRPC = 4443, 50051
PROFILE = f"""[Task]
TasksMax=1024
CPUQuota=200%
[Network]
Allow=api.test api.test:{HTTP2} api.test:{GRPC} ok.test
Deny=DELETE https://api.test/**
Allow=GET https://misnamed.test/**
Allow=GET https://ok.test:{UNTRUSTED}/**
[Secret api]
Variable=TOKEN
Hosts=api.test
"""
BOTH = "https://api.test/ https://ok.test/"


@pytest.fixture(scope="module")
def inspected(world, manager):
    with stored(world, "api"), running(manager, "inspected", PROFILE) as task:
        task.placeholder = task.sh("printenv TOKEN").strip()
        yield task


@pytest.fixture(scope="module")
def modern(world):
    with subprocess.Popen(["ip", "netns", "exec", NAMESPACE, "python3", Path(__file__).with_name("modern.py"),
                           CERTIFICATE, KEY, str(HTTP2), str(GRPC)], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline() == b"ready\n"
            yield
        finally:
            server.kill()


@pytest.fixture(autouse=True)
def forget(world):
    world.requests.clear()


def python(task, script):
    outcome = task.exec("python3", "-c", f"if True:\n{script}")
    assert outcome.status == 0, outcome
    return outcome.stdout


def issuer(task, name):
    return task.sh(f"openssl s_client -verify_return_error -connect {name}:443 </dev/null | tee chain | grep ^issuer")


def test_only_a_host_with_a_secret_or_a_rule_is_opened_under_a_ca_for_that_task(inspected, create):
    other = create("inspected")
    assert ISSUER in issuer(inspected, "ok.test") and ISSUER not in issuer(inspected, "api.test")
    assert "OK" in inspected.sh("openssl verify -x509_strict -purpose sslserver -verify_hostname api.test chain")
    assert other.exec("openssl", "verify", Stdin=inspected.sh("cat chain")).status != 0
    assert inspected.exec("sh", "-c", "grep -rls 'PRIVATE KEY' /etc /run /tmp /home /workspace").stdout == ""


@pytest.mark.parametrize("command", [
    f"curl -sS {BOTH}",
    f"env -i curl -sS {BOTH}",
    "for name in api.test ok.test; do gnutls-cli $name </dev/null >/dev/null; printf ok; done",
    f"""python3 -c "import ssl, sys, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
for url in sys.argv[1:]: print(urllib.request.urlopen(url, context=context).read().decode(), end='')" {BOTH}""",
    f"""python3 -c "import certifi, requests, sys
for url in sys.argv[1:]: print(requests.get(url, verify=certifi.where()).text, end='')" {BOTH}""",
    f"""node -e "for (const url of process.argv.slice(1))
        fetch(url).then(r => r.text()).then(t => process.stdout.write(t))" {BOTH}""",
], ids=["curl", "curl-without-variables", "gnutls", "python-strict", "certifi", "node"])
@pytest.mark.slow
def test_a_client_trusts_an_inspected_and_a_spliced_host_with_no_flag(inspected, command):
    assert inspected.sh(command) == "okok"


@pytest.mark.slow
def test_go_trusts_both_hosts(inspected):
    assert inspected.sh(f"cat >get.go; CGO_ENABLED=0 go run get.go {BOTH}", Stdin="""package main
        import ("io"; "net/http"; "os")
        func main() {
            for _, url := range os.Args[1:] {
                response, err := http.Get(url)
                if err != nil { panic(err) }
                io.Copy(os.Stdout, response.Body)
            }
        }""") == "okok"


@pytest.mark.slow
def test_java_trusts_an_inspected_host(inspected):
    assert inspected.sh("cat >Get.java; java Get.java", Stdin="""class Get {
        public static void main(String[] arguments) throws Exception {
            java.net.URI.create("https://api.test/").toURL().openStream().transferTo(System.out);
            System.out.flush();
        }
    }""") == "ok"


@pytest.mark.parametrize("url", ["https://misnamed.test/", f"https://ok.test:{UNTRUSTED}/"])
def test_the_servers_certificate_is_checked_even_if_the_task_does_not_care(world, inspected, url):
    outcome = inspected.exec("curl", "-ksS", url)
    assert world.requests == [] and "certificate" in outcome.stdout + str(outcome.details.get("blocked")), outcome


def test_requests_share_one_connection_to_the_server(inspected):
    ports = inspected.sh("curl -sS https://api.test/port https://api.test/port https://api.test/port").split()
    assert len(ports) == 3 and len(set(ports)) == 1


@pytest.mark.parametrize("options", ["--data-binary @data", "-T - -H Expect:", "-T data -H 'Expect: 100-continue'",
                                     "--http1.0 --data-binary @data"])
@pytest.mark.slow
def test_a_body_arrives_whole_however_it_is_framed(inspected, options):
    data = b"".join(b"%d\n" % number for number in range(1, 50001))
    assert inspected.sh(f"seq 50000 >data; curl -sS -m60 --expect100-timeout 100 {options} https://api.test/upload "
                        "<data") == f"{len(data)} {zlib.crc32(data)}"


def test_a_server_sent_event_arrives_before_the_next_is_sent(inspected):
    assert inspected.sh("curl -sSN https://api.test/events | (read -r first; curl -sS https://api.test/got-first;"
                        "echo \"$first\"; cat)").split("\n")[:3] == ["okdata: first", "", "data: second"]


@pytest.mark.slow
def test_a_websocket_frame_that_comes_with_the_101_arrives(world, inspected):
    assert python(inspected, """
        import asyncio, os, websockets
        async def main():
            key = "additional_headers" if int(websockets.__version__.split(".")[0]) >= 14 else "extra_headers"
            options = {key: {"Authorization": os.environ["TOKEN"]}}
            async with websockets.connect("wss://api.test/socket", **options) as peer:
                print(await peer.recv())
                await peer.send("again")
                print(await peer.recv())
        asyncio.run(main())""") == f"hello {inspected.placeholder}\nagain\n"
    assert world.requests[0].headers["authorization"] in world.tokens


def test_http2_carries_secrets_bodies_and_rules(inspected, modern):
    url, curl = f"https://api.test:{HTTP2}/", "curl -sS --http2 -w '%{http_version} %{http_code}\\n'"
    assert inspected.sh(f'head -c1000000 /dev/zero | {curl} -H "Authorization: $TOKEN" --data-binary @- {url}') == (
        f"{inspected.placeholder} True 1000000\n2 200\n")
    assert inspected.sh(f"{curl} --parallel '{url}[1-20]'").count("none False 0\n") == 20
    assert inspected.sh(f"{curl} -o /dev/null -X DELETE {url}") == "2 403\n"


@pytest.mark.slow
def test_a_grpc_call_streams_and_returns_its_trailers(inspected, modern):
    assert python(inspected, f"""
        import grpc, os
        channel = grpc.secure_channel("api.test:{GRPC}", grpc.ssl_channel_credentials())
        call = channel.stream_stream("/test/Call")(iter([b"a", b"b" * 200000]), timeout=100,
                                                   metadata=[("authorization", os.environ["TOKEN"])])
        print(list(call) == [b"A", b"B" * 200000], dict(call.trailing_metadata())["authenticated"], call.code().name)
        """) == "True True OK\n"


def memory_peak(task):
    return int(re.search(r"VmHWM:\s*(\d+)", (gate_of(task) / "status").read_text())[1]) << 10


@pytest.mark.parametrize("scheme, blocks", [("https", 32), ("http", 2100)])
@pytest.mark.slow
def test_a_large_body_passes_each_way_in_bounded_memory(inspected, scheme, blocks):
    before, checksum = memory_peak(inspected), 0
    for _ in range(blocks):
        checksum = zlib.crc32(BLOCK, checksum)
    handle = inspected.spawn("sh", "-c", f"curl -sS {scheme}://api.test/download?{blocks} | "
                             f"(sleep 2; curl -sS -T - {scheme}://api.test/upload)")
    while inspected.call("Wait", handle, WaitSec=60)[-1].get("running"):
        assert memory_peak(inspected) - before < 12 << 20
    assert inspected.call("ReadOutput", handle)[:2] == (f"{blocks * len(BLOCK)} {checksum}", "")
    assert memory_peak(inspected) - before < 12 << 20


def test_ambiguous_framing_is_refused(world, inspected):
    heads = ["Content-Length: 5\r\nTransfer-Encoding: chunked", "Content-Length: 5\r\nContent-Length: 0",
             "Content-Length: +5", "Content-Length: 5, 5", "Transfer-Encoding: xchunked", "Transfer-Encoding : chunked",
             "Transfer-Encoding: chunked, identity", "X: y\r\n Transfer-Encoding: chunked", "Host: ok.test",
             "X: y\rContent-Length: 5", "Content-Length: 5"]
    statuses = python(inspected, f"""
        import socket, ssl
        context = ssl.create_default_context()
        for head in {heads!r}:
            with context.wrap_socket(socket.create_connection(("api.test", 443)), server_hostname="api.test") as peer:
                peer.sendall(f"POST / HTTP/1.1\\r\\nHost: api.test\\r\\n{{head}}\\r\\n\\r\\n0\\r\\n\\r\\n".encode())
                print(peer.recv(100).split()[1].decode())""").split()
    assert [head for head, status in zip(heads, statuses, strict=True) if status[0] != "4"] == heads[-1:]
    assert len(world.requests) == 1


def test_a_url_that_no_rule_looks_at_is_sent_as_it_was_signed(world, manager, inspected):
    with running(manager, "signing", PROFILE.replace("Deny=", "#")) as task:
        assert fetch(task, "GET https://api.test/a//b/../%7e%2f")[0].status == 200
    assert world.requests[0].path == "/a//b/../%7e%2f"


def test_a_task_without_rules_or_secrets_gets_no_ca_and_no_tls_library(shared, inspected):
    assert "libssl" in (gate_of(inspected) / "maps").read_text()
    assert "libssl" not in (gate_of(shared) / "maps").read_text()
    count = "grep -c BEGIN /etc/ssl/certs/ca-certificates.crt"
    assert int(inspected.sh(count)) - 1 == int(shared.sh(count)) == int(host("sh", "-c", count).stdout)
