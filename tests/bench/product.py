"""cordon, as the user calls it. Only tasks that the benchmark has made are ever stopped."""

import dbus

from measure import PATIENCE, Failure, Launcher, run, wait_for

NO_POOL = ()


class Cordon:
    def __init__(self, setting):
        self.setting = setting
        with setting.as_user():
            self.connection = dbus.SystemBus(private=True)
        self.connection.set_exit_on_disconnect(False)
        setting.callback(self.connection.close)
        self.others = self.tasks()
        setting.callback(self.await_teardown)

    def call(self, method, signature, *arguments, task=None):
        path, interface = (f"/io/cordon1/task/{task}", "Task") if task else ("/io/cordon1", "Manager")
        return self.connection.call_blocking("io.cordon1", path, f"io.cordon1.{interface}", method, signature,
                                             arguments, PATIENCE)

    def ctl(self, *arguments):
        with self.setting.as_user():
            return run("cordonctl", *arguments, cwd="/")

    def tasks(self):
        return {str(row[0]) for row in self.call("ListTasks", "")}

    def await_teardown(self):
        wait_for(lambda: self.tasks() <= self.others, "the benchmark's tasks to be gone")

    def await_pool(self, profile):
        self.await_teardown()

    def start(self, *options):
        """A task that lasts as long as the comparison."""
        task = self.ctl("start", *NO_POOL, *options).strip()
        self.others.add(task)
        self.setting.callback(self.stop, task)
        return task

    def stop(self, task):
        if task in self.others:
            self.others.remove(task)
            self.ctl("stop", task)

    def run_cold(self, name, profile="default", *options):
        launcher = Launcher(name, "cordonctl", "run", "--profile", profile, *NO_POOL, *options, "--",
                            **self.setting.for_user)
        launcher.prepare = self.await_teardown
        return launcher

    def run_warm(self, name, profile="default"):
        launcher = Launcher(name, "cordonctl", "run", "--profile", profile, "--", **self.setting.for_user)
        launcher.prepare = lambda: self.await_pool(profile)
        return launcher

    def exec(self, name, task):
        return Launcher(name, "cordonctl", "exec", task, "--", **self.setting.for_user)

    def bus_run(self, name, profile="default"):
        launcher = BusCall(name, lambda argv: self.call("Run", "sasa{sv}", profile, argv, {}))
        launcher.prepare = lambda: self.await_pool(profile)
        return launcher

    def bus_exec(self, name, task):
        return BusCall(name, lambda argv: self.call("Exec", "asa{sv}", argv, {}, task=task))


class BusCall(Launcher):
    def __init__(self, name, call):
        super().__init__(name)
        self.call = call

    def execute(self, *argv, status=0):
        actual, output, errors, _ = self.call(argv)
        if actual != status:
            raise Failure(f"{self.name} gave {actual}: {errors}")
        return str(output)
