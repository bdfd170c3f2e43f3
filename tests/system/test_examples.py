"""Each program of examples/, as it is installed."""

import json
import subprocess
from pathlib import Path

import pytest

from harness import PATIENCE, host
from services import running

EXAMPLES = Path("/usr/share/doc/cordon/examples")

# It reads what its last command printed, as a model would.
MODEL = """case $(cat) in
    *'"done 42\\n"'*) ;;
    *'"42\\n"'*) echo 'echo done $(cat answer)' ;;
    'Goal: multiply') echo 'echo $((6 * 7)) | tee answer' ;;
    *) exit 1 ;;
esac"""


def test_the_agent_loop_needs_only_busctl_and_stops_its_task(tmp_path, manager):
    (tmp_path / "busctl").symlink_to("/usr/bin/busctl")
    loop = host(EXAMPLES / "agent-loop", "multiply", "/bin/sh", "-c", "PATH=/bin; " + MODEL, env={"PATH": tmp_path})
    assert [json.loads(line)["data"][:2] for line in loop.stdout.splitlines()[1::2]] == [[0, "42\n"], [0, "done 42\n"]]
    assert manager.ids() == []


@pytest.fixture
def repository(tmp_path):
    (tmp_path / "sum.sh").write_text("echo $(($1 - $2))\n")
    host("git", "init", "-q", tmp_path)
    return tmp_path


def code(repository, agent, answer):
    return host(EXAMPLES / "coding-task", repository, '[ "$(sh sum.sh 2 3)" = 5 ]', "sh", "-c", agent, stdin=answer,
                check=False)


def test_the_coding_task_applies_a_patch_that_is_tested_and_accepted(repository):
    coded = code(repository, r"sed -i 's/-/+/' sum.sh; printf '\033[2Jfixed\n'", "y\n")
    assert coded.returncode == 0, coded.stderr
    assert coded.stdout.startswith("\\x1b[2Jfixed\n") and "\n+echo $(($1 + $2))\n" in coded.stdout
    assert (repository / "sum.sh").read_text() == "echo $(($1 + $2))\n"


@pytest.mark.slow
@pytest.mark.parametrize("sign, answer, words", [("*", "y\n", "exited with status 1"), ("+", "n\n", "not applied")])
def test_the_coding_task_applies_no_other(repository, sign, answer, words):
    coded = code(repository, f"sed -i 's/-/{sign}/' sum.sh", answer)
    assert coded.returncode == 1 and words in coded.stderr
    assert (repository / "sum.sh").read_text() == "echo $(($1 - $2))\n"


def test_the_evaluation_tells_a_wrong_answer_from_a_limit(tmp_path):
    for name, check in {"right one": "true", "wrong": "exit 124", "greedy": "dd if=/dev/zero bs=200M count=1"}.items():
        (tmp_path / "cases" / name).mkdir(parents=True)
        (tmp_path / "cases" / name / "check").write_text(check)
    scores = host(EXAMPLES / "evaluate", tmp_path / "cases", tmp_path / "results", "--memory", "32M").stdout
    assert scores.splitlines() == ["greedy\tlimit: MemoryMax", "right one\tpass", "wrong\tfail", "1 of 3 passed"]


def test_the_approval_bot_approves_denies_and_leaves_the_rest(manager, world, users, tmp_path):
    bot = tmp_path / "bot"
    bot.write_text((EXAMPLES / "approval-bot").read_text().replace(r"api\.example\.org", r"api\.test"))
    url = "https://api.test/repos/acme/app/issues/7"
    with running(manager, "botted", "[Network]\nAsk=* https://api.test/repos/**\n") as task, bot.open() as source, \
            subprocess.Popen([*users.approver.prefix, "python3", "-"], stdin=source, stdout=subprocess.PIPE, text=True,
                             cwd="/") as deciding:
        try:
            command = task.spawn("curl", "-sd", "hello", f"{url}/comments", "--next", "-sX", "DELETE", url,
                                 "--next", "-sd", "{}", f"{url}/lock")
            verbs, requests, _ = zip(*(deciding.stdout.readline().split() for _ in range(3)))
            assert verbs == ("approve", "deny", "leave")
            manager.call("Deny", requests[2], Reason="by a person")
            task.call("Wait", command, WaitSec=PATIENCE // 2)
            output = task.call("ReadOutput", command)[0]
            assert output.startswith("ok") and "agents may not delete" in output and "by a person" in output
            assert [seen.path for seen in world.requests] == ["/repos/acme/app/issues/7/comments"]
        finally:
            for child in Path(f"/proc/{deciding.pid}/task/{deciding.pid}/children").read_text().split():
                host("kill", child)
