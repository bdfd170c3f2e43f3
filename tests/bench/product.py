"""cordon, as the user calls it. Only tasks that the benchmark has made are ever stopped."""

import time

import dbus
import dbus.lowlevel

from measure import PATIENCE, Failure, Launcher, run, wait_for
from peers import need


def compose(method, signature="", *arguments, task=None):
    path, interface = (f"/io/cordon1/task/{task}", "Task") if task else ("/io/cordon1", "Manager")
    message = dbus.lowlevel.MethodCallMessage("io.cordon1", path, f"io.cordon1.{interface}", method)
    if signature:
        message.append(*arguments, signature=signature)
    return message


def rows(connection, method):
    return connection.send_message_with_reply_and_block(compose(method), PATIENCE).get_args_list()[0]


def connect(setting):
    connection = dbus.SystemBus(private=True)
    connection.set_exit_on_disconnect(False)
    setting.callback(connection.close)
    return connection


class Cordon:
    def __init__(self, setting):
        self.setting = setting
        # As for the peers, the search of the PATH is no part of a sample.
        self.program = need("cordonctl", "cordon")
        # Between samples we look as root, or each would find polkit's answer fresh.
        self.roots = connect(setting)
        with setting.as_user():
            self.users = connect(setting)
        self.others = self.tasks()
        setting.callback(self.await_teardown)

    def ctl(self, *arguments):
        with self.setting.as_user():
            return run("cordonctl", *arguments, cwd="/")

    def tasks(self):
        return {str(row[0]) for row in rows(self.roots, "ListTasks") if row[3] == self.setting.user.pw_name}

    def await_teardown(self):
        wait_for(lambda: self.tasks() <= self.others, "the benchmark's tasks to be gone")

    def start(self, *options):
        """A task that lasts as long as the comparison."""
        task = self.ctl("start", "--no-pool", *options).strip()
        self.others.add(task)
        self.setting.callback(self.stop, task)
        return task

    def stop(self, task):
        if task in self.others:
            self.others.remove(task)
            self.ctl("stop", task)

    def run_cold(self, name, profile="default", *options):
        launcher = Launcher(name, self.program, "run", "--profile", profile, "--no-pool", *options, "--",
                            **self.setting.for_user)
        launcher.conclude = self.await_teardown
        return launcher

    def run_warm(self, name, profile="default"):
        return Pool(self, profile).serve(Launcher(name, self.program, "run", "--profile", profile, "--",
                                                  **self.setting.for_user))

    def exec(self, name, task):
        return Launcher(name, self.program, "exec", task, "--", **self.setting.for_user)

    def bus_run(self, name, profile="default"):
        return Pool(self, profile).serve(
            BusCall(name, self.users, lambda argv: compose("Run", "sasa{sv}", profile, argv, {})))

    def bus_exec(self, name, task):
        return BusCall(name, self.users, lambda argv: compose("Exec", "asa{sv}", argv, {}, task=task))


class Pool:
    """Is full before each sample, and must have given a task to it."""

    def __init__(self, cordon, profile):
        self.cordon, self.profile, self.before = cordon, profile, set()

    def serve(self, launcher):
        launcher.prepare, launcher.conclude = self.await_full, self.check_used
        return launcher

    def look(self):
        """Gives its size, and the tasks that are ready."""
        pools = [(size, ready) for _, uid, profile, _, _, size, _, ready in rows(self.cordon.roots, "ListPools")
                 if (uid, profile) == (self.cordon.setting.user.pw_uid, self.profile)]
        return sum(size for size, _ in pools), {task for _, ready in pools for task in ready}

    def await_full(self):
        def is_full():
            size, self.before = self.look()
            if size == 0:
                raise Failure(f"the profile {self.profile} keeps no pool")
            return len(self.before) >= size

        # A pool fills after its first use.
        if self.look()[0] == 0:
            self.cordon.ctl("run", "--profile", self.profile, "true")
        wait_for(is_full, f"the pool of {self.profile} to fill")
        self.cordon.await_teardown()

    def check_used(self):
        if self.before <= self.look()[1]:
            raise Failure(f"the pool of {self.profile} was ready, and was not used")
        self.await_full()


class BusCall(Launcher):
    """Python's making of the message and its reading of the answer are no part of a sample."""

    def __init__(self, name, connection, message_for):
        super().__init__(name)
        self.connection, self.message_for, self.seconds = connection, message_for, 0

    def execute(self, *argv, status=0):
        message, began = self.message_for(argv), time.monotonic()
        reply = self.connection.send_message_with_reply_and_block(message, PATIENCE)
        self.seconds = time.monotonic() - began
        actual, output, errors, _ = reply.get_args_list()
        if actual != status:
            raise Failure(f"{self.name} gave {actual}: {errors}")
        return str(output)

    def sample(self):
        super().sample()
        return 1000 * self.seconds
