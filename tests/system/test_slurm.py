"""Tasks in the jobs of a real slurmctld and slurmd."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import cordonctl, host, records, wait_until

SPOOL = Path("/var/spool/slurm-test")
DAEMONS = "munge", "slurmctld", "slurmd"
CONFIGURATION = {
    "slurm.conf": f"""
        ClusterName=test
        SlurmctldHost=cordon-vm(127.0.0.1)
        StateSaveLocation={SPOOL}/state
        SlurmdSpoolDir={SPOOL}/node
        MailProg=/bin/true
        MpiDefault=none
        ProctrackType=proctrack/cgroup
        TaskPlugin=task/cgroup
        SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU_Memory
        SchedulerParameters=batch_sched_delay=0,sched_interval=1
        MessageTimeout=60
        BatchStartTimeout=120
        KillWait=5
        SlurmdParameters=config_overrides
        NodeName=cordon-vm NodeAddr=127.0.0.1 CPUs=2 Sockets=1 CoresPerSocket=2 RealMemory=2000
        PartitionName=all Nodes=ALL Default=YES
    """,
    "cgroup.conf": "CgroupPlugin=cgroup/v2\nConstrainCores=yes\nConstrainRAMSpace=yes\n",
}


@pytest.fixture(scope="module")
def sbatch(users):
    """sbatch(script, *options) submits a job of alice's, with one processor and 200M, and gives its ID."""
    for name in "state", "node", "out":
        (SPOOL / name).mkdir(parents=True)
    shutil.chown(SPOOL / "out", "alice")
    for name, text in CONFIGURATION.items():
        Path("/etc/slurm", name).write_text(text)
    # Slurm resolves with AI_ADDRCONFIG, which finds nothing on a host that has only 127.0.0.1.
    host("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
    host("systemctl", "start", *DAEMONS)

    def submit(script, *options):
        return host(*users.alice.prefix, "sbatch", "--parsable", "--mem=200M", f"--chdir={SPOOL}/out", *options,
                    stdin=f"#!/bin/sh\nexec 2>&1\n{script}\n").stdout.strip()

    yield submit
    host("scancel", "--user=alice")
    wait_until(lambda: not list(Path("/sys/fs/cgroup/system.slice").glob("*slurmstepd.scope/job_*")), diagnosis)
    host("systemctl", "stop", *DAEMONS, "*slurmstepd.scope")
    host("ip", "address", "del", "127.0.0.2/8", "dev", "lo")
    shutil.rmtree(SPOOL)


def diagnosis():
    return [host("journalctl", "-n30", "-u", "slurm*", "-u", "cordond").stdout, host("squeue", check=False).stdout,
            *(path.read_text() for path in SPOOL.glob("out/*"))]


def output(name, last):
    path = SPOOL / f"out/slurm-{name}.out"
    wait_until(lambda: path.exists() and re.search(f"{last}|could not start", path.read_text()), diagnosis)
    assert "could not start" not in path.read_text()
    return path.read_text().splitlines()


def is_gone(task):
    return not Path("/run/cordon", task).exists()


def test_an_array_runs_tasks_and_one_is_cancelled(sbatch, users):
    array = sbatch("""echo $SLURM_JOB_ID; export SLURM_JOB_ID=999
        task=$(cordonctl start --cpus 2 --label slurm.job=999)
        echo $task
        cordonctl exec $task -- sh -c 'grep Cpus_allowed_list /proc/self/status; until [ -e end ]; do sleep 1; done'
        echo finished""", "--array=0-1")
    (job0, task0, cpus0), (job1, task1, cpus1) = (output(f"{array}_{index}", "Cpus") for index in (0, 1))
    assert {cpus0.split()[1], cpus1.split()[1]} == {"0", "1"}
    listed = users.alice.cordonctl("list", "--json", "--label", f"slurm.job={job0}").stdout
    assert [json.loads(line)["id"] for line in listed.splitlines()] == [task0]

    host("scancel", f"{array}_0")
    wait_until(lambda: is_gone(task0), diagnosis)
    cordonctl("exec", task1, "--", "touch", "end", check=False)
    output(f"{array}_1", "finished")
    wait_until(lambda: is_gone(task1), diagnosis)
    assert {(record["CORDON_SLURM_JOB"], record["CORDON_LABEL"]) for record in records(task1)} == \
        {(job1, f"slurm.job={job1}")}
    assert records(task1, "exec", ARGV="touch end", HANDLE=2)


def test_a_label_outside_a_job_is_only_a_label(start):
    record, = start("--label", "slurm.job=1").records("start")
    assert record["CORDON_LABEL"] == "slurm.job=1" and "CORDON_SLURM_JOB" not in record


HOLD = "python3 -c 'import time; held = b\"x\" * (120 << 20); print(\"holding\", flush=True); time.sleep({})'"


@pytest.mark.slow
def test_a_jobs_tasks_share_its_memory(sbatch):
    script = f"""one=$(cordonctl start); two=$(cordonctl start)
        {{ cordonctl exec $one -- {HOLD.format(15)}; echo "status $?"; }} |
            {{ read line; cordonctl exec $two -- {HOLD.format(0)} </dev/null; echo "status $?"; cat; }}
        cordonctl stop $one $two; echo finished"""
    outside = subprocess.Popen(["sh", "-c", script], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
    inside = output(sbatch(script), "finished")
    assert "status 137" in inside and any("memory quota" in line for line in inside)
    assert outside.communicate()[0].count("status 0") == 2


@pytest.mark.slow
def test_a_detached_task_ends_on_scancel_without_cordond(sbatch):
    job = sbatch("cordonctl start; echo started; sleep 1000")
    task = output(job, "started")[0]
    host("systemctl", "stop", "cordond")
    assert not is_gone(task)
    host("scancel", job)
    wait_until(lambda: is_gone(task), diagnosis)
    wait_until(lambda: not list(Path("/sys/fs/cgroup/cordon.slice").glob("*/*slurm*")))
    assert host("systemctl", "is-active", "cordond", check=False).stdout == "inactive\n"
    assert len(records(task, "stop")) == 1


@pytest.mark.slow
def test_a_task_ends_at_the_jobs_time_limit(sbatch):
    job = sbatch("srun cordonctl start; echo started; sleep 1000", "--time=10")
    task = output(job, "started")[0]
    host("systemctl", "daemon-reload")
    assert json.loads(cordonctl("status", task, "--json").stdout)["labels"] == {"slurm.job": job}
    host("scontrol", "update", f"JobId={job}", "EndTime=now+3")
    output(job, "TIME LIMIT")
    wait_until(lambda: is_gone(task), diagnosis)
