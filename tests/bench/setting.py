"""What every comparison is given: who calls, how often, and a directory to work in."""

import contextlib
import os
import pwd
from pathlib import Path


class Setting(contextlib.ExitStack):
    """What a comparison enters into it is undone when that comparison ends."""

    def __init__(self, user, directory, rounds, srt):
        super().__init__()
        self.user, self.directory, self.chosen_rounds, self.srt = pwd.getpwnam(user), Path(directory), rounds, srt
        self.groups = os.getgrouplist(user, self.user.pw_gid)
        self.home = self.directory / "home"
        self.home.mkdir()
        self.directory.chmod(0o755)
        os.chown(self.home, self.user.pw_uid, self.user.pw_gid)

    def rounds(self, usual):
        return self.chosen_rounds or usual

    @contextlib.contextmanager
    def as_user(self):
        """Root stays in the saved ID alone, which exec() drops. So no setpriv or sudo adds to anybody's time."""
        groups = os.getgroups()
        os.setgroups(self.groups)
        os.setresgid(self.user.pw_gid, self.user.pw_gid, 0)
        os.setresuid(self.user.pw_uid, self.user.pw_uid, 0)
        try:
            yield
        finally:
            os.setresuid(0, 0, 0)
            os.setresgid(0, 0, 0)
            os.setgroups(groups)

    @property
    def for_user(self):
        """The arguments of a Launcher that the user calls."""
        return {"context": self.as_user, "cwd": self.home,
                "env": {"PATH": os.environ["PATH"], "HOME": str(self.home), "TMPDIR": str(self.home)}}
