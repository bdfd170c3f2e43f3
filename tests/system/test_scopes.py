"""Rules for methods, URLs and packages."""

import contextlib
import io
import json
import tarfile
import zipfile

import pytest

from bus import refused
from harness import cordonctl, host, records
from internet import ECHO, SERVER
from services import GIT, ROOT, Services, fetch, running

PROFILE = f"""[Network]
Allow=GET https://api.test/repos/acme/**
Allow=POST,PUT https://api.test/repos/acme/*/issues
Deny=GET https://api.test/repos/acme/vault/**
Ask=POST https://api.test/repos/acme/*/merges

Allow=second.test second.test:9999 second.test:{ECHO} {SERVER}
Deny=DELETE https://second.test/admin/**

Allow=GET https://forge.test/**
Allow=POST https://forge.test/**/git-upload-pack
Deny=GET https://forge.test/**/info/refs?service=git-receive-pack

Allow=pypi.test
PyPIIndex=https://pypi.test/simple/
AllowPyPI=Tiny_Lib pinned==1.0
NpmRegistry=https://npm.test/npm/
AllowNpm=tiny @acme/pinned@1.0.0
"""
PIP = "pip install --disable-pip-version-check -i https://pypi.test/simple -t site "
NPM = "npm install --fetch-retries=0 --no-audit --no-update-notifier --registry https://npm.test/npm/ "


def add_wheel(name, version):
    module = name.replace("-", "_")
    file, info = f"{module}-{version}-py3-none-any.whl", f"{module}-{version}.dist-info"
    for directory in ("packages/ab", f"simple/{name}"):
        (ROOT / "files" / directory).mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(ROOT / "files/packages/ab" / file, "w") as wheel:
        wheel.writestr(f"{module}.py", "")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    with open(ROOT / f"files/simple/{name}/index.html", "a") as page:
        page.write(f'<a href="/packages/ab/{file}">{file}</a>')


def add_npm_package(name, *versions):
    directory, listed = ROOT / "files/npm" / name, {}
    (directory / "-").mkdir(parents=True)
    for version in versions:
        file, manifest = f"-/{name.split('/')[-1]}-{version}.tgz", {"name": name, "version": version}
        with tarfile.open(directory / file, "w:gz") as archive:
            member, data = tarfile.TarInfo("package/package.json"), json.dumps(manifest).encode()
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
        listed[version] = manifest | {"dist": {"tarball": f"https://npm.test/npm/{name}/{file}"}}
    (directory / "index.html").write_text(json.dumps({"name": name, "versions": listed}))


@pytest.fixture(scope="module")
def world():
    with contextlib.closing(Services()) as services:
        for name, version in (("tiny-lib", "1.0"), ("tiny-lib-evil", "1.0"), ("pinned", "1.0"), ("pinned", "2.0")):
            add_wheel(name, version)
        add_npm_package("tiny", "1.0.0")
        add_npm_package("tiny-evil", "1.0.0")
        add_npm_package("@acme/pinned", "1.0.0", "2.0.0")
        yield services


@pytest.fixture(scope="module")
def scoped(world, manager):
    with running(manager, "scoped", PROFILE) as task:
        yield task


@pytest.fixture(autouse=True)
def forget(world):
    world.requests.clear()


def assert_refused(world, task, *requests):
    answers = fetch(task, *requests)
    assert [(request, answer) for request, answer in zip(requests, answers) if answer.status != 403] == []
    assert world.requests == []
    return answers


def test_the_server_gets_what_a_rule_allows_as_it_was_decided(world, scoped):
    sent = {
        "GET /repos/acme/a?page=2&x=%2f..": "/repos/acme/a?page=2&x=%2f..",
        "HEAD /repos/acme/a/b/": "/repos/acme/a/b/",
        "POST /repos/acme/a/issues": "/repos/acme/a/issues",
        "PUT /repos/acme/a/issues": "/repos/acme/a/issues",
        "GET //repos/other/.././%61cme//a": "/repos/acme/a",
        "GET /repos/acme/a/feature%2fx": "/repos/acme/a/feature%2Fx",
    }
    answers = fetch(scoped, *(request.replace(" ", " https://api.test") for request in sent))
    assert [answer.status for answer in answers] == [200] * len(sent)
    assert [request.path for request in world.requests] == list(sent.values())


def test_no_spelling_gets_a_request_past_an_allow_rule(world, scoped):
    first, *_ = assert_refused(
        world, scoped, "DELETE https://api.test/repos/acme/a", "POST https://api.test/repos/acme/a/b/issues",
        "POST https://api.test/repos/acme/a%2Fb/issues",
        *(f"GET https://api.test/repos/{path}" for path in (
            "other", "acme-evil/a", "acme/../other", "acme/%2e%2E/other", "acme/..%2fother", "acme/%252e%252e/other",
            "acme/..;/other", "acme/..\\other", "acme/..%5cother", "acme/%c0%ae%c0%ae/other", "acme/a%00")),
        *(("GET https://api.test/repos/acme/a", {name: "DELETE"})
          for name in ("X-HTTP-Method-Override", "x-http-method", "X_Method_Override")),
        ("GET https://api.test/repos/acme/a", {"X-Original-URL": "/repos/other"}),
        "POST https://api.test/repos/acme/a/issues?_method=DELETE")
    assert "no rule in profile scoped allows DELETE /repos/acme/a" in first.body


def test_no_spelling_gets_a_request_past_a_deny_rule(world, scoped):
    first, *_ = assert_refused(
        world, scoped, "DELETE https://second.test/admin/users", "DELETE http://second.test/admin/users",
        "DELETE http://second.test:9999/admin/users", "DELETE http://SECOND.test./admin",
        *(f"DELETE https://second.test/{path}" for path in (
            "/admin//users", "x/../admin/", "%61dmin/users", "ADMIN/users", "admin%2fusers", "admin;x/users",
            "admin.")),
        ("POST https://second.test/admin/users", {"X-HTTP-Method-Override": "delete"}),
        "HEAD https://api.test/repos/acme/vault/key", "GET https://api.test/repos/acme/Vault")
    assert "Deny=DELETE https://second.test/admin/** in profile scoped" in first.body
    assert [answer.status for answer in fetch(scoped, "DELETE https://second.test/administrator",
                                              "GET http://second.test:9999/admin/users")] == [200, 200]


def test_neither_an_address_nor_another_protocol_gets_round_a_rule(world, scoped):
    outcome = scoped.exec("sh", "-c", f"""curl -s http://{SERVER}/direct
        curl -s -o /dev/null -X DELETE -H 'Host: second.test' http://{SERVER}/admin/users
        curl -s -o /dev/null -X DELETE --resolve second.test:443:{SERVER} https://second.test/admin/users
        printf '\\001raw' | socat -t5 - TCP:second.test:{ECHO}""")
    assert outcome.stdout.startswith("ok") and "<end>" not in outcome.stdout
    assert [request.path for request in world.requests] == ["/direct"]


def test_each_request_on_a_connection_is_decided(world, scoped):
    assert scoped.sh("curl -s -w '%{http_code} ' -o /dev/null -o /dev/null -o /dev/null https://api.test/repos/acme/1 "
                     "https://api.test/other https://api.test/repos/acme/2") == "200 403 200 "
    assert [request.path for request in world.requests] == ["/repos/acme/1", "/repos/acme/2"]


def test_under_a_fetch_only_rule_clone_works_and_push_is_refused(world, scoped):
    repository = world.add_repository("r.git")
    scoped.sh(f"git clone -q https://forge.test/git/r.git; {GIT} -C r commit -q --allow-empty -m second")
    outcome = scoped.exec("git", "-C", "r", "push")
    assert outcome.status != 0 and "git-receive-pack in profile scoped" in outcome.stderr
    assert fetch(scoped, "POST https://forge.test/git/r.git/git-receive-pack")[0].status == 403
    assert host("git", "-C", repository, "log", "--format=%s").stdout == "first\n"

    scoped.sh("git -C r push -q https://second.test/git/r.git")
    assert host("git", "-C", repository, "log", "--format=%s").stdout == "second\nfirst\n"


def test_pip_installs_the_listed_packages(scoped):
    assert scoped.sh(PIP + "-q tiny.lib pinned==1.0; ls site/*.py").split() == ["site/pinned.py", "site/tiny_lib.py"]


@pytest.mark.slow
def test_pip_fails_for_another_package_and_the_caller_is_told_why(world, scoped):
    result = cordonctl("exec", scoped.id, "--", *PIP.split(), "tiny-lib-evil", check=False)
    assert result.returncode == 1 and "does not list the package tiny-lib-evil" in result.stderr
    assert world.requests == []


@pytest.mark.slow
def test_pip_says_which_version_is_allowed(scoped):
    outcome = scoped.exec(*PIP.split(), "pinned")
    assert outcome.status == 1 and "has pinned only in version 1.0, not 2.0" in outcome.stderr


@pytest.mark.slow
def test_npm_installs_the_listed_packages(scoped):
    scoped.sh(f"mkdir n; cd n; {NPM} tiny @acme/pinned@1.0.0; ls node_modules/tiny node_modules/@acme/pinned")


@pytest.mark.slow
def test_npm_fails_for_another_package_and_says_why(world, scoped):
    outcome = scoped.exec(*NPM.split(), "tiny-evil")
    assert outcome.status == 1 and "does not list the package tiny-evil" in outcome.stderr
    assert world.requests == []


def test_a_registry_serves_nothing_else_by_any_other_url(world, scoped):
    assert_refused(world, scoped, "GET https://pypi.test/packages/ab/tiny_lib_evil-1.0-py3-none-any.whl",
                   "GET https://pypi.test/simple/", "GET http://pypi.test/simple/tiny-lib-evil/",
                   "POST https://pypi.test/simple/tiny-lib/", "PUT https://npm.test/npm/tiny",
                   "GET https://npm.test/npm/tiny-evil/-/tiny-evil-1.0.0.tgz",
                   "GET https://npm.test/npm/@acme/pinned/-/pinned-2.0.0.tgz")


def test_a_caller_can_narrow_a_scope_and_not_widen_it(world, manager, scoped, create):
    for rule in ("api.test", "DELETE https://api.test/repos/acme/a", "GET https://api.test/repos/**"):
        with refused("AboveCeiling", rule):
            manager.create("scoped", Allow=[rule])

    task = create(Allow=["GET https://api.test/a/**"], Deny=["* https://api.test/a/b"])
    assert [answer.status for answer in fetch(task, "GET https://api.test/a/a", "GET https://api.test/a/b",
                                              "POST https://api.test/a/a")] == [200, 403, 403]

    lines = cordonctl("profile", "suggest", task.id).stdout.splitlines()
    assert [line for line in lines if line.startswith("Allow=")] == ["Allow=POST https://api.test/a/a"]


def test_a_request_is_recorded_with_its_rule_and_its_query_only_on_request(manager, scoped):
    fetch(scoped, "GET https://api.test/repos/acme/logged?private=query", "PATCH https://api.test/logged?private=query")
    scoped.record("http", HOST="api.test", METHOD="GET", PATH="/repos/acme/logged", STATUS=200, VERDICT="allow",
                  RULE="Allow=GET https://api.test/repos/acme/** in profile scoped")
    assert scoped.record("http", METHOD="PATCH", PATH="/logged", VERDICT="deny", REASON="no-rule")["PRIORITY"] == "4"
    assert "private=query" not in json.dumps(records(scoped.id))

    with running(manager, "verbose", PROFILE + "LogQueryStrings=yes\n") as task:
        task.sh("curl -sS https://api.test/repos/acme/logged?public=query")
        task.record("http", PATH="/repos/acme/logged", QUERY="public=query")


@pytest.mark.parametrize("question, status, words", [
    ("scoped https://api.test/repos/acme/a", 0, "Allow=GET https://api.test/repos/acme/**"),
    ("scoped DELETE https://api.test/repos/acme/a", 1, "no rule"),
    ("scoped POST https://api.test/repos/acme/a/merges", 2, "Ask=POST"),
    ("scoped api.test:443", 0, "URL rules decide"),
    ("packages https://pypi.org/simple/requests/", 0, "Allow=GET"),
    ("packages PUT https://registry.npmjs.org/left-pad", 1, "no rule"),
    ("fetch POST https://github.com/a/b.git/git-upload-pack", 0, "Allow=POST"),
    ("fetch POST https://github.com/a/b.git/git-receive-pack", 1, "no rule"),
    ("fetch github.com:22", 1, "no rule"),
])
def test_explain_gives_the_verdict_on_a_request(scoped, question, status, words):
    result = cordonctl("profile", "explain", *question.split(), check=False)
    assert result.returncode == status and words in result.stdout, result
