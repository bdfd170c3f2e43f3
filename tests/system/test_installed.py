"""What is installed beside the programs: manual pages, and completion for bash and zsh."""

import re
from pathlib import Path

import pytest

from harness import cordonctl, host
from test_terminal import Terminal

BASH = """. /usr/share/bash-completion/completions/cordonctl
while IFS= read -r COMP_LINE; do
    COMP_POINT=${#COMP_LINE}
    _cordonctl cordonctl "${COMP_LINE##*[ =]}"
    echo "${COMPREPLY[*]}"
done"""


def completions(*lines):
    result = host("bash", "-c", BASH, stdin="".join(f"cordonctl {line}\n" for line in lines))
    return [line.split() for line in result.stdout.splitlines()]


def test_every_program_has_a_manual_page():
    programs = [*Path("/usr/bin").glob("cordon*"), *Path("/usr/libexec/cordon").glob("cordon*")]
    pages = {path.stem: path.read_text().replace("\\-", "-") for path in Path("/usr/share/man").glob("man[18]/cordon*")}
    assert len(programs) > 10
    assert [path.name for path in programs if path.name not in pages.get(path.name, "")] == []


def test_bash_completes_verbs_options_and_names(start):
    start("--name", "finished-by-tab")
    assert completions("ima", "-H there image pr", "run --memo", "exec -t finished", "start --profile=defa",
                       "run -- ls --", "exec x ls --") == \
        [["image"], ["prune"], ["--memory"], ["finished-by-tab"], ["default"], [], []]


@pytest.mark.slow
def test_completion_offers_exactly_what_help_lists():
    verbs = re.findall(r"^  ([a-z]+(?: [a-z]+)?) ", cordonctl("--help").stdout, re.MULTILINE)
    firsts, = completions("")
    seconds = completions(*(f"{first} " for first in firsts if first not in verbs))
    assert set(verbs) == {first for first in firsts if first in verbs} | {
        f"{first} {second}" for first, rest in zip((f for f in firsts if f not in verbs), seconds) for second in rest}
    for verb, offered in zip(verbs, completions(*(f"{verb} --" for verb in verbs)), strict=True):
        assert offered == re.findall(r"^  (?:-., |    )(--[a-z-]+)", cordonctl(*verb.split(), "--help").stdout, re.M)


@pytest.mark.slow
def test_zsh_completes_on_tab():
    shell = Terminal(["zsh", "-f"])
    shell.type("fpath+=/usr/share/zsh/site-functions; autoload compinit; compinit -uD; echo $((6 * 7))ready\n")
    shell.expect("42ready")
    shell.type("cordonctl prof\tsho\tdefa\t--js\t\n")
    shell.expect('"id":"default"')
    shell.type("exit\n")
    assert shell.process.wait(60) == 0
