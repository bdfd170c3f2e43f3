"""docs/guide.md works as it is written, for a member of the group cordon."""

import re
from pathlib import Path

from harness import host

GUIDE = Path("/usr/share/doc/cordon/guide.md")


def blocks(language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", GUIDE.read_text(), re.MULTILINE | re.DOTALL))


def test_a_newcomer_follows_the_guide(users, profile):
    profile(blocks("ini"), "ci.conf")
    output = host(*users.alice.prefix, "sh", "-ec",
                  f'cd "$(mktemp -d)"\n{blocks("sh")}\n./hello; rm -r "$PWD"').stdout
    assert output.startswith("42\n") and "\n+int main(void) { return 1; }\n" in output
