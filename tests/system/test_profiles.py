"""Profiles as an administrator uses them. tests/unit/test-profile.c has the fine points of the format."""

from bus import G, M, refused
from harness import cordonctl


def test_a_drop_in_holds_from_the_next_task_without_a_reload(create, profile):
    before = create()
    profile("\ufeff[Task]\r\n MemoryMax = 200M \r\nEnvironment=\"GREETING=%h $x\"\r\n", "default.conf.d/test.conf")
    after = create()
    assert [task.get("Limits")["memory_max"] for task in (before, after)] == [G, 200 * M]
    assert (after.cgroup / "payload/memory.max").read_text() == f"{200 * M}\n"
    assert after.sh('echo "$GREETING"') == "%h $x\n"


def test_the_administrators_file_replaces_the_shipped_one_and_its_ceiling(create, profile):
    profile("[Task]\nTasksMax=30\n[Ceiling]\nMemoryMax=2G", "default.conf")
    with refused("AboveCeiling", "TasksMax", "30"):
        create(TasksMax=31)
    with refused("AboveCeiling", "MemoryMax", "2G"):
        create(MemoryMax="2049M")
    limits = create(MemoryMax="2G").get("Limits")
    assert (limits["memory_max"], limits["tasks_max"]) == (2 * G, 30)


def test_an_empty_profile_has_finite_limits(create, profile):
    name = profile("")
    task = create(name)
    assert task.get("Profile") == name
    assert task.get("Limits").keys() >= {
        "memory_max", "cpu_quota", "tasks_max", "limit_nofile", "scratch_size", "io_read_bandwidth_max",
        "io_write_bandwidth_max", "io_read_iops_max", "io_write_iops_max", "runtime_max_usec", "idle_timeout_usec",
        "commands_max", "collect_usec"}
    assert max(task.get("Limits").values()) < 2**64 - 1


def test_a_profile_can_lift_the_time_limits(create, profile):
    task = create(profile("[Task]\nRuntimeMaxSec=infinity\nIdleTimeoutSec=infinity\nIOWriteBandwidthMax=infinity"))
    assert task.get("Limits")["runtime_max_usec"] == 2**64 - 1
    assert task.sh("sleep 1; echo alive") == "alive\n"


def test_a_bad_profile_is_refused_with_file_line_and_spelling_and_no_other_is(manager, create, profile):
    name = profile("[Task]\n\nMemroyMax=1G\n")
    with refused("BadProfile", f"/etc/cordon/profiles/{name}.conf:3", "MemroyMax", "MemoryMax"):
        create(name)
    result = cordonctl("run", "--profile", name, "--", "true", check=False)
    assert result.returncode == 125 and f"{name}.conf:3" in result.stderr
    assert manager.run("true").status == 0


def test_a_missing_profile_is_named_with_the_nearest(create):
    with refused("NoSuchProfile", "defualt", "default"):
        create("defualt")
    with refused("NoSuchProfile", "../profiles/default"):
        create("../profiles/default")
