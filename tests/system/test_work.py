"""Ordinary tools work in the default profile, with no setting."""

from pathlib import Path

import pytest

from harness import cordonctl, host
from watching import count, lost


def test_one_busctl_call_runs_a_task():
    reply = host("busctl", "--", "call", "io.cordon1", "/io/cordon1", "io.cordon1.Manager", "Run", "sasa{sv}",
                 "default", "3", "python3", "-c", "print(6*7)", "0")
    assert reply.stdout.startswith('issa{sv} 0 "42\\n" "" ')


def test_git_clones_into_a_new_workspace(create):
    task = create()
    assert task.sh("pwd; ls -A") == "/workspace\n"
    assert task.sh("""
        git config --global user.name Tester; git config --global user.email tester@example.test
        git init -q ~/origin; cd ~/origin; echo hello >file; git add file; git commit -qm First
        cd /workspace; git clone -q ~/origin .; git log --format='%an %s'; cat file""") == "Tester First\nhello\n"


def assert_all_recorded(task, executable, path):
    task.record("command-exit", HANDLE=int(task.exec("true").details["handle"]))
    assert count(task, "exec", EXECUTABLE=Path(executable).resolve()) > 0 and count(task, "file", PATH=path) > 0
    assert lost(task) == {}


def test_make_builds_a_c_project(shared):
    shared.call("WriteFile", "c/Makefile", "answer: answer.o half.o\n")
    shared.call("WriteFile", "c/half.c", "int half(void) { return 21; }\n")
    shared.call("WriteFile", "c/answer.c",
                '#include <stdio.h>\nint half(void);\nint main(void) { printf("%d\\n", 2 * half()); }\n')
    assert shared.sh("make -s -j2; ./answer", WorkingDirectory="c") == "42\n"
    assert_all_recorded(shared, "/usr/bin/as", "/workspace/c/half.o")


@pytest.mark.slow
def test_python_makes_a_venv_and_uses_multiprocessing(shared):
    assert shared.sh("""
        python3 -m venv v; test -x v/bin/pip
        v/bin/python -c 'import multiprocessing, sys; print(sys.prefix, multiprocessing.Pool(2).map(abs, [-3]))'
        """) == "/workspace/v [3]\n"
    # pip has installed itself.
    assert_all_recorded(shared, "/usr/bin/python3", "/workspace/v/bin/pip")


@pytest.mark.slow
def test_npm_installs_a_local_package(shared):
    shared.call("WriteFile", "js/package/package.json", '{"name": "answer", "version": "1.0.0"}')
    shared.call("WriteFile", "js/package/index.js", "module.exports = 42")
    shared.call("WriteFile", "js/app/package.json", "{}")
    assert shared.sh("""
        tar czf answer.tgz package; cd app
        npm install --offline ../answer.tgz >&2; npm cache verify --offline >&2
        node -p 'require("answer")'""", WorkingDirectory="js") == "42\n"
    assert_all_recorded(shared, "/usr/bin/node", "/workspace/js/app/node_modules/answer/index.js")


def test_a_server_started_by_one_command_answers_the_next(shared):
    shared.sh("mkdir site; echo hello >site/index.html; python3 -m http.server -d site 8000 &")
    assert shared.sh("curl -fsS --retry 60 --retry-delay 1 --retry-connrefused localhost:8000") == "hello\n"
    # It has logged that request to a stderr whose command is long gone.
    assert shared.sh("curl -fsS localhost:8000") == "hello\n"


@pytest.mark.parametrize("directory", ["/workspace", "$HOME", "/tmp", "/var/tmp"])
def test_a_program_runs_from(shared, directory):
    assert shared.sh(f"cd {directory}; cp /bin/echo t; ./t ran") == "ran\n"


def test_the_user_and_the_host_name_resolve(shared):
    user, entry, address, home = shared.sh(
        "whoami; getent passwd $(id -u); getent hosts $(hostname); touch ~/file; echo $HOME").splitlines()
    assert user == "task"
    assert entry.split(":")[5] == home == "/home/task"
    assert address.split()[1] == shared.id


def test_tar_unpacks_a_tree(shared):
    assert shared.sh("mkdir -p a/b o; touch a/b/f; tar c a | tar x -C o; ls o/a/b") == "f\n"


def test_the_standard_streams_open_by_name(shared):
    outcome = shared.exec("bash", "-ec", "cat /dev/stdin <(echo two) >/dev/stdout; echo three >/dev/stderr",
                          Stdin="one\n")
    assert outcome[:3] == (0, "one\ntwo\n", "three\n")


def test_a_debugger_traces_a_command(shared):
    assert "exit_group(0)" in shared.sh("strace -e exit_group true 2>&1")


def test_tools_that_turn_off_core_dumps_start(shared):
    assert shared.sh("ssh-agent echo agent; echo text | gpg --batch --store >m; gpg --batch -d m") == "agent\ntext\n"


def test_the_hosts_alternatives_and_certificates_are_there(shared):
    script = "awk 'BEGIN { print 1 }'; cksum /etc/ssl/certs/ca-certificates.crt; getent services https"
    assert shared.sh(script) == host("sh", "-ec", script).stdout


@pytest.mark.slow
def test_headless_chromium_prints_a_page():
    result = cordonctl("run", "--cpus", "2", "--", "chromium", "--headless", "--no-sandbox", "--disable-gpu",
                       "--dump-dom", "data:text/html,<script>document.write(6*7)</script>")
    assert "<body>42</body>" in result.stdout
