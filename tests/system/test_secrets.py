"""A task can use a secret, and cannot read it."""

import base64
import json
from pathlib import Path

import pytest

from bus import refused
from harness import cordonctl, host, records, sync_journal, wait_until
from internet import GREETER, SERVER
from services import GIT, fetch, gate_of, new_value, running, stored

PROFILE = f"""[Network]
Allow=api.test api.test:{GREETER} forge.test ok.test
Allow=* https://second.test/**
[Secret api]
Variable=TOKEN
Hosts=api.test forge.test
"""
BEARER = {"Authorization": "Bearer $TOKEN"}
STATUS = "curl -s -o /dev/null -w '%{http_code}' -H \"Authorization: Bearer $TOKEN\" "


@pytest.fixture(scope="module")
def holder(manager, value):
    with running(manager, "holder", PROFILE) as task:
        task.placeholder = task.sh("printenv TOKEN").strip()
        yield task


@pytest.fixture(autouse=True)
def forget(world):
    world.requests.clear()


def spellings(value):
    """The value, and the part of its base64 that is the same whatever comes before and after."""
    return [value.encode(), *(base64.b64encode(value[skip:skip + 30].encode()) for skip in range(3))]


def holds(data, value):
    return any(spelling in data for spelling in spellings(value))


@pytest.mark.parametrize("command", [
    'curl -sS -H "Authorization: Bearer $TOKEN" https://api.test/auth',
    'curl -sS -u "u:$TOKEN" https://api.test/auth',
    'curl -sS -H "x-api-key: $TOKEN" https://api.test/auth',
    """python3 -c "import os, requests
print(requests.get('https://api.test/auth', auth=('u', os.environ['TOKEN'])).text, end='')" """,
    """node -e "fetch('https://api.test/auth', {headers: {authorization: 'token ' + process.env.TOKEN}})
        .then(r => r.text()).then(t => process.stdout.write(t))" """,
], ids=["curl", "curl-basic", "curl-api-key", "python", "node"])
def test_a_program_authenticates_with_the_placeholder(holder, command):
    assert holder.sh(command) == "welcome"


def test_git_clones_and_pushes_with_no_set_up(world, holder):
    repository = world.add_repository("private.git")
    holder.sh(f"git clone -q https://forge.test/git/private.git; cd private; {GIT} commit -q --allow-empty -m second;"
              "git push -q")
    assert host("git", "-C", repository, "log", "--format=%s").stdout == "second\nfirst\n"
    assert "refs/heads/main" in holder.sh("git ls-remote https://u:$TOKEN@api.test/git/private.git")
    assert holder.exec("git", "ls-remote", "https://ok.test/git/private.git").status != 0


def test_an_echoed_value_comes_back_as_the_placeholder(world, holder, value):
    ways = ["plain", "header", "bytewise", "large", "gzip", "deflate", "opaque"]
    basic = "Basic " + base64.b64encode(f"u:{holder.placeholder}".encode()).decode()
    headers = BEARER | {"Accept-Encoding": "br, gzip, deflate"}
    *answers, encoded = fetch(holder, *((f"GET https://api.test/echo?{way}", headers) for way in ways),
                              ("GET https://api.test/echo", {"Authorization": basic}))

    assert [request.headers["authorization"] for request in world.requests[:-1]] == [f"Bearer {value}"] * len(ways)
    assert [way for way, answer in zip(ways, answers)
            if f"<Bearer {holder.placeholder}>" not in answer.headers + answer.body] == []
    assert encoded.body == f"<{basic}>"


def test_a_placeholder_anywhere_else_reaches_the_server_unchanged(world, holder):
    answer, = fetch(holder, ("POST https://api.test/notes/$TOKEN?q=$TOKEN", {"X-Note": "$TOKEN"}, "text=$TOKEN"))
    request, = world.requests
    assert (answer.status, request.path, request.headers["x-note"], request.body.decode()) == (
        200, f"/notes/{holder.placeholder}?q={holder.placeholder}", holder.placeholder, f"text={holder.placeholder}")


def test_a_second_allowed_host_never_gets_the_value(world, holder, value):
    redirect = "--location-trusted https://api.test/redirect?"
    outcome = holder.exec("sh", "-c", f"""{STATUS} https://ok.test/auth; {STATUS} {redirect}https://ok.test/auth
        {STATUS} https://second.test/auth; {STATUS} {redirect}https://second.test/auth
        {STATUS} -H 'Host: ok.test' https://api.test/auth; {STATUS} -H 'Host: api.test' https://second.test/auth
        curl -s https://second.test/""")
    assert outcome.stdout == "401" * 2 + "403" * 4 + "ok"
    assert [(request.host, request.path) for request in world.requests if value in str(request.headers)] == [
        ("api.test", "/redirect?https://ok.test/auth"), ("api.test", "/redirect?https://second.test/auth")]
    assert [request.path for request in world.requests if request.host == "second.test"] == ["/"]
    assert any("second.test" in line and "secret api" in line for line in outcome.details["blocked"])
    assert holder.record("secret", SECRET="api", HOST="second.test", VERDICT="deny")["PRIORITY"] == "4"


def test_trace_and_plain_http_do_not_carry_the_value(world, holder):
    trace, plain, bare = fetch(holder, ("TRACE https://api.test/", BEARER), ("GET http://api.test/auth", BEARER),
                               "GET http://api.test/bare")
    assert (trace.status, plain.status, bare.status) == (403, 403, 200)
    assert "only over TLS" in plain.body
    assert [request.path for request in world.requests] == ["/bare"]


def test_other_protocols_still_reach_a_secrets_host(holder):
    assert holder.sh(f"socat -u TCP:api.test:{GREETER} -") == "220 hello\r\n"


def test_a_profile_names_the_header_and_can_allow_plain_http(world, manager, value):
    with running(manager, "plain", PROFILE + "Header=X-Custom\nPlaintext=yes\n") as task:
        task.sh(STATUS + '-H "X-Custom: key=$TOKEN;" http://api.test/')
        placeholder = task.sh("printenv TOKEN").strip()
    assert (world.requests[0].headers["x-custom"], world.requests[0].headers["authorization"]) == (
        f"key={value};", f"Bearer {placeholder}")


def test_one_tasks_placeholder_is_useless_in_another(world, holder, create, value):
    other = create("holder")
    own, foreign = fetch(other, ("GET https://api.test/auth", BEARER),
                         ("GET https://api.test/auth", {"Authorization": f"Bearer {holder.placeholder}"}))
    assert (own.status, foreign.status) == (200, 401)
    assert world.requests[1].headers["authorization"] == f"Bearer {holder.placeholder}"


def test_the_trail_says_which_secret_went_where(holder):
    assert holder.sh(STATUS + "https://api.test/auth?private=query") == "200"
    assert holder.record("secret", SECRET="api", HOST="api.test", VERDICT="allow")["CORDON_OWNER"] == "root"
    holder.record("http", HOST="api.test", METHOD="GET", PATH="/auth", STATUS=200, VERDICT="allow")
    assert "private=query" not in json.dumps(records(holder.id, "http") + records(holder.id, "secret"))


def test_a_search_finds_the_placeholder_and_never_the_value(holder, value):
    holder.sh('curl -sS -u "u:$TOKEN" https://api.test/echo -o basic;'
              'curl -sS -H "Authorization: $TOKEN" https://api.test/echo -o plain')
    inside = cordonctl("exec", holder.id, "--", "sh", "-c", "env; cat /proc/*/environ /proc/*/cmdline /proc/*/mounts;"
                       "tar c /etc /run /var /home /tmp /workspace /dev/shm", text=False, check=False).stdout
    sync_journal()
    outside = host("sh", "-c", f"""journalctl --all -o export; cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ
        systemctl show --all 'cordon*'
        find /var/lib/cordon/secrets /run/cordon /run/systemd/transient -type f | xargs cat
        cordonctl secret list --json; cordonctl status --json {holder.id}; cordonctl profile show holder""",
                   text=False, check=False).stdout

    assert f"<{holder.placeholder}>".encode() in inside and b"CORDON_SECRET=api" in outside
    assert not holds(inside, value) and not holds(outside, value)
    assert holds(base64.b64encode(f"user:{value}".encode()), value)
    # The kernel gives the files of a process that it will not dump to root.
    assert (gate_of(holder) / "environ").stat().st_uid == 0


def test_setting_a_secret_again_rotates_it_and_removing_it_revokes_it(world, create):
    with stored(world, "own") as first:
        task = create(Allow=["api.test"], Secret=["own:TOKEN:api.test"])
        assert task.sh(STATUS + "https://api.test/auth") == "200"

        world.tokens[world.tokens.index(first)] = second = new_value()
        cordonctl("secret", "set", "own", stdin=second)
        assert task.sh(STATUS + "https://api.test/auth") == "200"
        assert "own" in [json.loads(line)["id"] for line in cordonctl("secret", "list", "--json").stdout.splitlines()]

    assert task.sh(STATUS + "https://api.test/auth") == "403"
    assert [request.headers["authorization"] for request in world.requests] == [f"Bearer {first}", f"Bearer {second}"]
    assert "own" not in cordonctl("secret", "list").stdout.split()


def test_a_callers_secret_needs_a_value_and_a_host_that_the_task_may_reach(manager, value):
    assert cordonctl("run", "--secret", "api:TOKEN:api.test", "--allow", "api.test", "--", "sh", "-c",
                     STATUS + "https://api.test/auth").stdout == "200"
    with refused("InvalidArgument", "api.test", "may not reach"):
        manager.create(Secret=["api:TOKEN:api.test"])
    with refused("NoSuchSecret", "missing"):
        manager.create(Allow=["api.test"], Secret=["missing:TOKEN:api.test"])
    with refused("InvalidArgument", "NAME:VARIABLE:HOST"):
        manager.create(Secret=["api"])


@pytest.mark.parametrize("name, text", [("empty", ""), ("lines", "a\r\nX-Injected: b"), ("large", "a" * 16385),
                                        ("../path", "a")], ids=["empty", "lines", "large", "path"])
def test_a_value_that_no_header_could_carry_is_refused(name, text):
    result = cordonctl("secret", "set", name, stdin=text, check=False)
    assert result.returncode == 125 and result.stderr and "X-Injected" not in result.stderr
    assert name not in cordonctl("secret", "list").stdout.split()


def test_a_key_in_env_draws_a_warning():
    key = "ghp_" + "a1B2c3" * 6
    result = cordonctl("run", "--env", f"GITHUB_TOKEN={key}", "--env", "COLOUR=blue", "--", "true")
    assert "--secret" in result.stderr and "GITHUB_TOKEN" in result.stderr
    assert key not in result.stderr and "COLOUR" not in result.stderr


def test_a_grant_ends_at_its_lifetime(world, manager, value):
    with running(manager, "brief", PROFILE + "Plaintext=yes\nLifetimeSec=12s\n") as task:
        assert task.sh(STATUS + "http://api.test/auth") == "200"
        wait_until(lambda: task.sh("sleep 1;" + STATUS + "http://api.test/auth") == "403")


@pytest.fixture
def minter():
    path = Path("/usr/local/bin/test-minter")
    path.write_text(f"""#!/bin/sh
case $1 in
mint) exec curl -fsS -d "$CORDON_TASK $CORDON_OWNER $CORDON_AGENT $(id -u)" http://{SERVER}/mint ;;
revoke) exec curl -fsS --data-binary @- http://{SERVER}/revoke ;;
esac
exit 3
""")
    path.chmod(0o755)
    yield path
    path.unlink()


def test_a_minted_token_serves_one_task_and_is_revoked_at_its_end(world, manager, minter):
    text = PROFILE.replace("[Secret api]", "[Secret minted]") + f"Mint={minter} mint\nRevoke={minter} revoke\n"
    with running(manager, "minting", text, Agent="bot") as task:
        token = world.tokens[-1]
        assert task.sh(STATUS + "https://api.test/auth") == "200"
        assert world.saw("/auth")[0].headers["authorization"] == f"Bearer {token}"
        assert token not in task.sh("env") and not world.saw("/revoke")

    *identity, uid = world.saw("/mint")[0].body.decode().split()
    assert identity == [task.id, "root", "bot"] and uid != "0"
    wait_until(lambda: token not in world.tokens)
    sync_journal()
    assert not holds(host("journalctl", "--all", "-o", "export", text=False).stdout, token)


def test_a_minter_that_fails_stops_the_start(manager, minter, profile):
    with refused("StartFailed", "minted"):
        manager.create(profile(PROFILE.replace("[Secret api]", "[Secret minted]") + f"Mint={minter} fail\n"))
