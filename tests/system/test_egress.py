"""What a task can reach, what it cannot, and how it is told."""

import hashlib
import ipaddress
import json
import socket
import subprocess
import time
import zipfile
from pathlib import Path

import pytest

from bus import Manager, refused
from harness import PROFILES, cordonctl, host, records, sync_journal, wait_until
from internet import CERTIFICATE, ECHO, GREETER, NAMESPACE, OTHER, PRIVATE, PROXY, ROOT, SERVER, Internet

TRUST = [f"{name}={CERTIFICATE}" for name in ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO",
                                              "NODE_EXTRA_CA_CERTS")]
RULES = f"""[Network]
Allow=ok.test ok.test:22 ok.test:8443 ok.test:{GREETER} ok.test:{ECHO} *.wild.test bücher.test {OTHER}
Allow=six.test dual.test private.test own.test mapped.test moving.test hosts.test missing.test
Deny=bad.wild.test
"""
HELLO = "hello\n"


@pytest.fixture(scope="module")
def world():
    internet = Internet()
    yield internet
    internet.close()


@pytest.fixture
def internet(world):
    world.seen.clear()
    world.asked.clear()
    return world


@pytest.fixture(scope="module")
def gated(world, manager):
    PROFILES.mkdir(parents=True, exist_ok=True)
    (PROFILES / "gated.conf").write_text(RULES)
    task = manager.create("gated", Environment=TRUST)
    yield task
    task.stop()
    (PROFILES / "gated.conf").unlink()


def send(task, text, port=80):
    """What comes back for these bytes."""
    return task.exec("socat", "-t30", "-", f"TCP:ok.test:{port}", Stdin=text).stdout


def gate_pid(task):
    return int(host("systemctl", "show", "--value", "-p", "MainPID", f"cordon-gate-{task.id}.service").stdout)


@pytest.mark.parametrize("command", [
    "curl -sS https://ok.test/hello",
    "curl -sS https://ok.test:8443/hello",
    "curl -sS -6 http://OK.test./hello",
    "curl -sS http://a.wild.test/hello",
    "curl -sS http://xn--bcher-kva.test/hello",
    "curl -sS http://six.test/hello",
    "curl -sS -m20 http://dual.test/hello",
    f"curl -sS http://{OTHER}/hello",
    "busybox wget -qO- http://ok.test/hello",
    "python3 -c \"import urllib.request as u; print(u.urlopen('https://ok.test/hello').read().decode(), end='')\"",
    "node -e \"fetch('https://ok.test/hello').then(r => r.text()).then(t => process.stdout.write(t))\"",
])
def test_a_program_reaches_an_allowed_host_with_no_proxy_set(gated, command):
    outcome = gated.exec("sh", "-c", f"env | grep -i _proxy; {command}")
    assert (outcome.stdout, outcome.details.get("blocked", [])) == (HELLO, []), outcome


@pytest.mark.slow
def test_pip_installs_from_an_allowed_index(gated):
    (ROOT / "simple/tiny").mkdir(parents=True)
    with zipfile.ZipFile(ROOT / "simple/tiny/tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print(42)")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    assert gated.sh("pip -q install -t site -i https://ok.test/simple tiny; python3 site/tiny.py") == "42\n"


@pytest.mark.slow
def test_npm_installs_from_an_allowed_registry(gated, tmp_path):
    (tmp_path / "package").mkdir()
    (tmp_path / "package/package.json").write_text('{"name": "tiny", "version": "1.0.0"}')
    host("tar", "-C", tmp_path, "-czf", ROOT / "tiny.tgz", "package")
    version = {"name": "tiny", "version": "1.0.0", "dist": {"tarball": "https://ok.test/tiny.tgz"}}
    (ROOT / "tiny").write_text(json.dumps({"name": "tiny", "versions": {"1.0.0": version}}))
    gated.sh(f"npm install --fetch-retries=0 --no-audit --no-update-notifier --cafile {CERTIFICATE} "
             "--registry https://ok.test tiny; test -d node_modules/tiny")


def test_git_clones_over_https(gated):
    host("sh", "-ec", "git init -q r; cd r; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m first;"
         "git update-server-info", cwd=ROOT)
    assert gated.sh("git clone -q https://ok.test/r/.git r; git -C r log --format=%s") == "first\n"


@pytest.mark.slow
def test_ssh_logs_in(gated, tmp_path):
    (tmp_path / "keys").write_text(gated.sh("ssh-keygen -q -t ed25519 -N '' -f key; cat key.pub"))
    Path("/run/sshd").mkdir(exist_ok=True)
    with subprocess.Popen(["ip", "netns", "exec", NAMESPACE, "/usr/sbin/sshd", "-De", "-oStrictModes=no", "-oUsePAM=no",
                           f"-oAuthorizedKeysFile={tmp_path}/keys"], stderr=subprocess.PIPE, text=True) as server:
        try:
            assert "listening" in server.stderr.readline()
            assert gated.sh("ssh -i key -oStrictHostKeyChecking=no -oBatchMode=yes root@ok.test echo in") == "in\n"
        finally:
            server.terminate()


def test_a_greeting_arrives_with_nothing_sent(gated):
    assert gated.sh(f"socat -u TCP:ok.test:{GREETER} -") == "220 hello\r\n"


def test_bytes_arrive_whole_both_ways_and_the_end_is_passed_on(gated):
    data = (ROOT / "large").read_bytes()
    output = gated.sh(f"curl -sS http://ok.test/large | socat -t60 - TCP:ok.test:{ECHO} | (sleep 1; sha256sum)")
    assert output.split()[0] == hashlib.sha256(data + b"<end>").hexdigest()
    gated.record("connect", PORT=ECHO, BYTES_SENT=len(data), BYTES_RECEIVED=len(data) + 5, RESULT="closed",
                 ADDRESS=SERVER, RULE=f"Allow=ok.test:{ECHO} in profile gated")


@pytest.mark.slow
def test_a_thousand_connections_are_open_at_once(gated):
    assert gated.exec("python3", "-c", f"""if True:
        import socket
        address = socket.gethostbyname("ok.test"), {ECHO}
        sockets = [socket.create_connection(address) for _ in range(1000)]
        for s in sockets: s.send(b"!\\n")
        print(sum(s.recv(2) == b"!\\n" for s in sockets))""").stdout == "1000\n"


@pytest.mark.parametrize("arguments, target, rule", [
    ("https://no.test/", "no.test:443", "no rule in profile gated"),
    ("http://notwild.test/", "notwild.test:80", "no rule in profile gated"),
    ("http://wild.test/", "wild.test:80", "no rule in profile gated"),
    ("http://ok.test:9999/", "ok.test:9999", "no rule in profile gated"),
    (f"http://{SERVER}/", f"{SERVER}:80", "no rule in profile gated"),
    ("http://bad.wild.test/", "bad.wild.test:80", "Deny=bad.wild.test in profile gated"),
    ("--connect-to ::ok.test: https://no.test/", "ok.test:443", "the TLS server name is no.test"),
    (f"--connect-to ::{OTHER}: https://no.test/", f"{OTHER}:443", "the TLS server name is no.test"),
    (f"-k --connect-to ::ok.test: https://{SERVER}/", "ok.test:443", "has no server name"),
    ("-H Host:no.test http://ok.test/", "ok.test:80", "the HTTP Host is no.test"),
    ("--request-target http://no.test/ http://ok.test/", "ok.test:80", "request line is no.test"),
    ("--http2-prior-knowledge http://ok.test/", "ok.test:80", "HTTP/2 without TLS"),
    ("http://private.test/", "private.test:80", "is a private address"),
    ("http://own.test/", "own.test:80", "is an address of this machine"),
    ("http://mapped.test/", "mapped.test:80", "wrapped in IPv6"),
])
def test_a_refusal_is_explained_and_recorded_and_no_server_sees_it(gated, internet, arguments, target, rule):
    outcome = gated.exec("curl", "-sSf", *arguments.split())
    [sentence] = outcome.details["blocked"]
    assert outcome.status != 0 and sentence.startswith(f"blocked {target}: ") and rule in sentence
    record = gated.record("connect", HOST=target.split(":")[0], VERDICT="deny", RULE=sentence.split(": ", 1)[1])
    assert record["PRIORITY"] == "4"
    assert internet.seen == [] and not {"no.test", "notwild.test", "wild.test", "bad.wild.test"} & set(internet.asked)


def test_a_redirect_to_an_unlisted_host_ends_in_a_readable_403(gated, internet):
    output = gated.sh("curl -sSL -w '%{http_code}' http://ok.test/redirect")
    assert output == "cordon: blocked no.test:80: no rule in profile gated\n403"
    assert internet.seen == [("data", 80), ("ok.test", "/redirect")]


def test_an_allowed_host_that_is_not_there_is_a_502_and_no_refusal(gated):
    outcome = gated.exec("curl", "-sS", "-w", "%{http_code}", "http://missing.test/")
    assert "cannot reach missing.test:80" in outcome.stdout and outcome.stdout.endswith("502")
    assert not outcome.details.get("blocked")
    gated.record("connect", HOST="missing.test", RESULT="unreachable")


def test_a_name_that_moves_to_a_private_address_stops_working(gated, internet):
    internet.names["moving.test"] = [SERVER]
    assert gated.sh("curl -sS http://moving.test/hello") == HELLO
    internet.names["moving.test"] = [PRIVATE]
    assert "is a private address" in gated.sh("curl -sS http://moving.test/hello")
    assert internet.seen.count(("moving.test", "/hello")) == 1


def test_every_request_of_a_connection_is_checked(gated, internet):
    answers = send(gated, "".join(f"GET /hello HTTP/1.1\r\nHost: {name}.test\r\n\r\n" for name in ("ok", "ok", "no")))
    assert answers.count(HELLO) == 2 and answers.rindex(HELLO) < answers.index("403 Forbidden")
    assert ("no.test", "/hello") not in internet.seen


def test_a_client_that_waits_before_it_speaks_is_still_checked(gated, internet):
    output = gated.sh(r"(sleep 4; printf 'GET / HTTP/1.1\r\nHost: no.test\r\n\r\n') | socat -t30 - TCP:ok.test:80")
    assert "403 Forbidden" in output and internet.seen == []


def test_only_a_websocket_that_the_server_accepts_ends_the_checks(gated, internet):
    upgrade = "GET {} HTTP/1.1\r\nHost: ok.test\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n"
    hidden = "GET /hello HTTP/1.1\r\nHost: no.test\r\n\r\n"
    assert send(gated, upgrade.format("/socket") + hidden).endswith(hidden)
    assert "403 Forbidden" in send(gated, upgrade.format("/hello") + hidden)
    assert gated.sh("curl -sS --http2 http://ok.test/upgrade") == "None"
    assert ("no.test", "/hello") not in internet.seen


def test_every_look_up_is_answered_here_and_recorded(gated, internet):
    lines = gated.sh("getent ahostsv4 secret.no.test | head -1; dig +short +tcp ok.test; dig +short AAAA ok.test;"
                     f"dig +short @{SERVER} no.test").splitlines()
    assert [ipaddress.ip_address(line.split()[0]).is_global for line in lines] == [True] * 4
    answer = gated.sh("dig TXT data.no.test")
    assert "status: NOERROR" in answer and "ANSWER: 0" in answer
    gated.record("dns", HOST="secret.no.test", VERDICT="deny")
    gated.record("dns", HOST="data.no.test", QUERY_TYPE="TXT")
    assert internet.asked == []


@pytest.mark.parametrize("service", ["nscd", "systemd-resolved"])
@pytest.mark.slow
def test_a_caching_service_on_the_host_changes_nothing(gated, internet, service):
    host("systemctl", "start", service)
    try:
        assert gated.sh("getent hosts no.test >/dev/null; curl -sS http://ok.test/hello") == HELLO
    finally:
        host("systemctl", "stop", service)
    assert "no.test" not in internet.asked


def test_the_hosts_own_hosts_file_is_followed(gated):
    hosts = Path("/etc/hosts")
    before = hosts.read_text()
    hosts.write_text(f"{before}{SERVER} hosts.test\n")
    try:
        assert gated.sh("curl -sS http://hosts.test/hello") == HELLO
    finally:
        hosts.write_text(before)


def test_the_hosts_search_domains_do_not_turn_a_name_into_another(gated, internet):
    resolver = Path("/etc/resolv.conf")
    before = resolver.read_text()
    resolver.write_text(f"{before}search corp.test\n")
    internet.names["missing.test.corp.test"] = [SERVER]
    try:
        assert SERVER in host("getent", "ahostsv4", "missing.test").stdout
        internet.asked.clear()
        assert "cannot reach" in gated.sh("curl -sS http://missing.test/hello")
    finally:
        resolver.write_text(before)
    assert set(internet.asked) == {"missing.test"} and internet.seen == []


def test_what_a_command_sent_just_before_its_task_ended_arrives(manager, internet):
    manager.run("bash", "-c", "echo metric >/dev/tcp/ok.test/7007", Allow=[f"ok.test:{ECHO}"])
    wait_until(lambda: ("data", ECHO) in internet.seen, seconds=30)


def test_another_protocol_on_the_dns_port_is_refused_aloud(gated):
    outcome = gated.exec("curl", "-sS", "http://no.test:53/")
    assert outcome.status != 0 and "blocked no.test:53: port 53 carries only DNS" in outcome.details["blocked"][0]


@pytest.mark.slow
def test_a_flood_of_look_ups_is_recorded_or_counted_exactly(create):
    task = create()
    task.exec("python3", "-c", f"""if True:
        import socket
        s = socket.socket(type=socket.SOCK_DGRAM)
        for _ in range(2000):
            s.sendto(bytes([0, 0, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1, 97, 0, 0, 1, 0, 1]), ("{SERVER}", 53))""")
    task.stop()
    lost = sum(int(record["CORDON_COUNT"]) for record in records(task.id, "lost"))
    assert len(records(task.id, "dns")) + lost == 2000


def test_udp_and_icmp_are_rejected_and_reported(gated):
    outcome = gated.exec("sh", "-c", "echo x | socat -u - UDP:ok.test:443 || ping -4nc1 ok.test")
    assert outcome.status != 0
    assert sorted(outcome.details["blocked"]) == ["blocked ok.test: only TCP can leave a task, not ICMP",
                                                  "blocked ok.test:443: only TCP can leave a task, not UDP"], outcome
    gated.record("connect", HOST="ok.test", PROTOCOL="udp", VERDICT="deny")


@pytest.mark.slow
def test_a_flood_is_recorded_or_counted_exactly(create, internet):
    task = create()
    task.exec("python3", "-c", f"""if True:
        import socket
        s = socket.socket(type=socket.SOCK_DGRAM)
        for _ in range(5000):
            try: s.sendto(b"x", ("{SERVER}", 9))
            except OSError: pass""")
    task.stop()
    wait_until(lambda: 5000 == len(records(task.id, "connect")) + sum(int(record["CORDON_COUNT"])
                                                                      for record in records(task.id, "lost")))


def test_the_gate_is_another_user_confined_and_limited(gated):
    status = Path(f"/proc/{gate_pid(gated)}/status").read_text()
    fields = {line.split(":")[0]: line.split()[1:] for line in status.splitlines()}
    assert fields["Seccomp"] == ["2"] and int(fields["CapEff"][0], 16) == 0
    assert fields["Uid"][0] not in ("0", gated.sh("id -u").strip())
    assert Path(f"/sys/fs/cgroup{Path(f'/proc/{gate_pid(gated)}/cgroup').read_text()[3:].strip()}/memory.max"
                ).read_text().strip().isdigit()


@pytest.mark.parametrize("damage", ["kill", "flush"])
def test_without_its_gate_or_its_rules_a_task_has_no_network(create, internet, damage):
    before = host("nft", "list", "ruleset").stdout
    task = create(Allow=[SERVER])
    assert task.sh(f"curl -sS http://{SERVER}/hello") == HELLO
    if damage == "kill":
        host("kill", "-9", gate_pid(task))
    else:
        host("nsenter", "-n", "-t", task.supervisors()["cordon-init"], "nft", "flush", "ruleset")
    internet.seen.clear()
    assert task.exec("curl", "-sS", f"http://{SERVER}/hello").status == 7
    assert internet.seen == [] and host("nft", "list", "ruleset").stdout == before
    assert len(records(task.id, "gate-exit")) == (damage == "kill")


def test_allow_private_opens_a_range_and_restrict_addresses_closes_the_rest(create, profile, internet):
    task = create(profile(f"[Network]\nAllow=*\nAllowPrivate=10.45.0.0/24\nRestrictAddresses=10.0.0.0/8 {OTHER}\n"))
    assert task.sh("curl -sS http://private.test/hello http://other.test/hello") == HELLO * 2
    assert "outside RestrictAddresses=" in task.sh("curl -sS http://ok.test/hello")


def test_a_caller_adds_hosts_only_within_the_ceiling(create, profile, internet):
    name = profile("[Ceiling]\nAllow=*.wild.test\n")
    with refused("AboveCeiling", "ok.test"):
        create(name, Allow=["ok.test"])
    task = create(name, Allow=["*.wild.test"], Deny=["bad.wild.test"])
    assert task.sh("curl -sS http://a.wild.test/hello") == HELLO
    assert "Deny=bad.wild.test" in task.sh("curl -sS http://bad.wild.test/hello")


@pytest.mark.parametrize("key, value, over", [
    ("ConnectionsMax", 1, "curl -sSf http://ok.test/hello"),
    ("BytesSentMax", 10000, "head -c 20000 /dev/zero | curl -sSf --data-binary @- http://ok.test/"),
    ("BytesReceivedMax", 10000, "curl -sSf -o /dev/null http://ok.test/large"),
])
@pytest.mark.parametrize("denied", ["no.test", "DELETE http://ok.test/**"], ids=["spliced", "inspected"])
@pytest.mark.slow
def test_a_budget_ends_a_tasks_traffic(create, internet, key, value, over, denied):
    task = create(Allow=["ok.test"], Deny=[denied], **{key: value})
    assert task.sh("curl -sS http://ok.test/hello") == HELLO
    outcome = task.exec("sh", "-c", over)
    assert outcome.status != 0 and key in outcome.details["blocked"][0]
    task.record("limit", LIMIT=key, LIMIT_VALUE=value)


def test_connections_go_through_the_upstream_proxy(create, profile, internet):
    task = create(profile(f"[Network]\nAllow=*.far.test:25 private.test:25\nUpstreamProxy=http://proxy.test:{PROXY}\n"))
    output = task.sh("for name in a.far banned.far private no; do socat -u TCP:$name.test:25 - || true; done")
    assert output == "220 far\r\n"
    assert [target for kind, target in internet.seen if kind == "CONNECT"] == ["a.far.test:25", "banned.far.test:25"]
    assert "403" in task.record("connect", HOST="banned.far.test")["CORDON_ERROR"]


def test_an_alarm_stops_a_task_unless_it_was_expected(create, profile, internet):
    task = create(profile("[Network]\nOnDenied=stop\nExpectDenied=*.wild.test\n"))
    assert "blocked" in task.sh("curl -sS http://a.wild.test/")
    task.spawn("curl", "http://no.test/")
    task.record("stop")
    task.record("connect", HOST="no.test", VERDICT="deny")


@pytest.mark.slow
def test_an_alarm_freezes_a_task_and_holds_it_past_its_deadline(create, profile, internet):
    task = create(profile("[Task]\nRuntimeMaxSec=10s\n[Network]\nOnDenied=freeze\nHoldSec=20s\n"))
    task.spawn("sh", "-c", "echo evidence >file; busybox wget http://no.test/")
    wait_until(lambda: task.get("State") == "frozen")
    time.sleep(11)
    assert task.call("ReadFile", "file")[0] == "evidence\n"
    task.record("stop")


@pytest.mark.slow
def test_a_hold_outlasts_the_idle_limit_and_the_tasks_creator(manager, profile, internet):
    creator = Manager()
    task = manager.task(creator.create(profile("[Task]\nIdleTimeoutSec=5s\n[Network]\nOnDenied=freeze\n"),
                                       BindToCaller=True).id)
    task.sh("(sleep 1; busybox wget http://no.test/) >/dev/null 2>&1 &")
    wait_until(lambda: task.get("Held"))
    creator.close()
    time.sleep(6)
    assert task.get("State") == "frozen"
    task.call("Thaw")
    task.record("stop", RESULT="abandoned")


def test_cordonctl_and_a_signal_tell_of_a_refusal_and_suggest_gives_the_rule(profile, internet):
    with subprocess.Popen(["busctl", "monitor", "--json=short", "--match", "member=EgressDenied"],
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as monitor:
        try:
            monitor.stderr.readline()
            result = cordonctl("run", "--allow", "ok.test", "--", "curl", "-sf", "http://ok.test/hello",
                               "http://no.test:9999/hello", check=False)
            assert result.stdout == HELLO and "blocked no.test:9999: no rule in profile default" in result.stderr
            task_id, *rest = json.loads(monitor.stdout.readline())["payload"]["data"]
        finally:
            monitor.terminate()
    assert rest == ["no.test", 9999, "no rule in profile default"]

    sync_journal()
    lines = [line for line in cordonctl("profile", "suggest", task_id).stdout.splitlines() if line.startswith("Allow=")]
    assert lines == ["Allow=no.test:9999"]
    name = profile(f"[Network]\n{lines[0]}\n")
    assert cordonctl("run", "--profile", name, "--", "curl", "-sf", "http://no.test:9999/hello").stdout == HELLO


@pytest.mark.parametrize("name, destination, status, words", [
    ("default", "pypi.org:443", 1, "no rule in profile default"),
    ("build", "https://pypi.org/simple/", 0, "Allow=pypi.org in profile build"),
    ("build", "api.anthropic.com:443", 1, "no rule"),
    ("agent", "api.anthropic.com:443", 0, "in profile agent"),
    ("web", "example.org:443", 0, "Allow=* in profile web"),
    ("web", "http://169.254.169.254/", 1, "metadata"),
])
def test_explain_gives_the_gates_verdict_and_sends_nothing(internet, name, destination, status, words):
    result = cordonctl("profile", "explain", name, destination, check=False)
    assert result.returncode == status and words in result.stdout and internet.asked == []


@pytest.mark.parametrize("listen", ["TCP4-LISTEN:80,bind=127.0.0.1", "TCP6-LISTEN:80,bind=[::1]"])
@pytest.mark.slow
def test_an_exposed_port_is_reached_from_the_host_until_the_task_ends(create, listen):
    task = create()
    task.spawn("socat", f"{listen},fork", "SYSTEM:echo inside")
    address = cordonctl("expose", task.id, 80).stdout.strip()
    assert host("busctl", "call", "io.cordon1", task.path, "io.cordon1.Task", "Expose", "qa{sv}", 80,
                0).stdout == f's "{address}"\n'
    wait_until(lambda: host("socat", "-u", f"TCP:{address}", "-", check=False).stdout == "inside\n")
    task.stop()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(address.removeprefix("127.0.0.1:"))))
