"""Scenarios that start Ray or fill a disk. `sealed.run_sealed` runs each in its own namespaces."""

import contextlib
import io
import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest
from toy_jobs import Call, die, echo, failures_spare_other_runs, results_of
from toy_runs import timeless
from unrendered import unrendered

from double_oracle.base.errors import UserError
from double_oracle.cli import main
from double_oracle.executors import JobError, open_executor

ROOT = Path(__file__).parents[1]
RAY = str(Path(sys.executable).with_name("ray"))
HEAD = "127.0.0.2:6379"
USERS_CODE = """
import os, pathlib, time
import neighbour
from double_oracle.games.federated import custom

@custom.rule
def own_rule(updates):
    signals = pathlib.Path({signals!r})
    if "VICTIM" in os.environ and (signals / "armed").exists():
        (signals / "in a job").touch()
        time.sleep(600)
    return neighbour.middle(updates)
"""


def summary(path):
    return timeless(json.loads((path / "summary.json").read_text()))


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, "the process ended too soon"
        time.sleep(0.02)


def start_node(folder, number, hidden, *flags, **variables):
    """Starts a Ray node that cannot see the folders `hidden`. Killing the result kills the node."""
    command = [RAY, "start", "--block", f"--node-ip-address=127.0.0.{number}", *flags]
    command += [f"--min-worker-port={number}0000", f"--max-worker-port={number}0999"]
    command += ["--object-store-memory=200000000"]
    hide = "".join(f"mount -t tmpfs none {x} && " for x in hidden) + 'exec "$@"'
    sealed = ["unshare", "--pid", "--mount-proc", "--kill-child", "sh", "-c", hide, "sh"]
    quick = {"RAY_health_check_period_ms": "1000", "RAY_health_check_initial_delay_ms": "1000"}
    variables = os.environ | quick | variables | {"PYTHONUNBUFFERED": "1"}
    with (log := folder / f"node{number}").open("w") as output:
        node = subprocess.Popen([*sealed, *command], env=variables, cwd="/", stdout=output)
    wait_for(lambda: "Ray runtime started" in log.read_text(), node)
    return node


def three_nodes(folder):
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(16))
    (private := folder / "private").mkdir()
    (private / "mine.py").write_text(USERS_CODE.format(signals=str(folder)))
    (private / "neighbour.py").write_text("def middle(x):\n    return x.median(dim=0).values\n")
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(1500, 8))
    labels = inputs[:, :3].argmax(axis=1)
    parts = {"x_train": inputs[:1200], "y_train": labels[:1200]}
    np.savez(private / "data.npz", **parts, x_test=inputs[1200:], y_test=labels[1200:])
    flags = ["--config=fl_krum", "--quick", f"--import={private / 'mine.py'}"]
    settings = ["Classification.data=@Npz()", f"Npz.path='{private / 'data.npz'}'"]
    settings += ["Federated.defences=[@own_rule()]", "Experiment.candidates=2"]
    settings += ["Federated.rounds=3", "TD3.steps=24", "DQN.steps=24", "ConstantSearch.points=2"]
    flags += [f"--set={x}" for x in settings]

    assert main([*flags, "--workers=2", f"--out={private / 'pool'}"]) == 0
    head = "--head", "--port=6379", "--num-cpus=0", "--include-dashboard=false"
    start_node(folder, 2, [private], *head)
    worker = [private, "/dev/shm"], f"--address={HEAD}", "--num-cpus=1"
    start_node(folder, 3, *worker)
    victim = start_node(folder, 4, *worker, VICTIM="1")

    program = [sys.executable, ROOT / "run_do.py", *flags, f"--cluster={HEAD}"]
    driver = subprocess.Popen([*program, f"--out={private / 'hit'}"])
    wait_for((private / "hit/record/epoch-0001.pkl").exists, driver)
    (folder / "armed").touch()
    wait_for((folder / "in a job").exists, driver)
    victim.kill()
    assert driver.wait() == 0
    assert summary(private / "hit") == summary(private / "pool")


def private_cluster(folder):
    def handler(*_):
        pass

    def stumble(_):
        raise KeyError("no such arm")

    def refuse(_):
        raise UserError("It is too large.")

    def once(name, act):
        def job(shared):
            if not (folder / name).exists():
                (folder / name).touch()
                act()
            return shared["name"]

        return Call(job)

    signal.signal(signal.SIGTERM, handler)
    weights = np.arange(100_000.0)
    with open_executor(
        {"name": "game", 0: "for share()"}, 2, cluster="local", job_timeout=8
    ) as executor:
        assert (executor.workers, signal.getsignal(signal.SIGTERM)) == (2, handler)
        assert results_of(executor, [echo(n) for n in range(50)]) == list(range(50))
        assert results_of(executor, [Call(lambda _: 1, cores=64)]) == [1]

        import ray

        assert [x["NodeManagerAddress"] for x in ray.nodes()] == ["127.0.0.1"]
        puts, put = [], ray.put
        ray.put = lambda value: puts.append(len(value)) or put(value)
        for _ in range(2):
            doubling = [Call(lambda _: np.add(weights, weights, out=weights).sum())] * 3
            assert results_of(executor, doubling) == [2 * weights.sum()] * 3
        assert puts == [weights.nbytes], puts

        assert results_of(executor, [Call(lambda _: os.environ["HOME"])]) == [os.environ["HOME"]]
        with (
            mock.patch("double_oracle.__version__", "0"),
            pytest.raises(UserError, match="every node"),
        ):
            results_of(executor, [echo(0)])
        with pytest.raises(JobError, match=r"(?s)'train' failed.*in stumble.*no such arm"):
            results_of(executor, [echo(0), Call(stumble, name="train")])
        with pytest.raises(UserError, match=r"^It is too large\.$"):
            results_of(executor, [Call(refuse)])
        with pytest.raises(UserError, match=r"sys.exit\(\) was called.*sealed_scenarios.py, line"):
            results_of(executor, [Call(lambda _: sys.exit())])
        faults = [once("died", die), once("hung", lambda: sum(range(10**15)))]
        assert results_of(executor, faults) == ["game", "game"]
        failures_spare_other_runs(executor)
    with pytest.raises(RuntimeError, match="closed"):
        results_of(executor, [echo(0)])
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    with pytest.raises(UserError, match="no node of the cluster has a GPU"):
        open_executor(None, 1, cluster="local", device="cuda")


def study(folder):
    flags = ["--config=attack_graph", "--quick", "--seeds=2", "--sweep=AttackGraph.steps=3,5"]
    for name, where in {"pool": "--workers=1", "ray": "--cluster=local"}.items():
        assert main([*flags, where, f"--out={folder / name}"]) == 0
    assert (folder / "ray/results.csv").read_text() == (folder / "pool/results.csv").read_text()


def audit(folder):
    rule = ROOT / "tests/data/format-1/users_rule.py"
    flags = ["audit", "--config=fl_mixed", "--quick", f"--import={rule}", "--seeds=2"]
    flags += ["--defence=without_longest", "--defence=Median", "--sweep=Federated.malicious=10,20"]
    settings = "rounds=2", "audit_attacks=[@LookAhead()]", "attacks=[@IPM()]"
    flags += ["--set=Experiment.attacker=None", *(f"--set=Federated.{x}" for x in settings)]
    for name, where in {"pool": "--workers=1", "ray": "--cluster=local"}.items():
        assert main([*flags, where, f"--out={folder / name}"]) == 0
    assert (folder / "ray/by-seed.csv").read_text() == (folder / "pool/by-seed.csv").read_text()


def a3c_and_sigterm(folder):
    run = folder / "run"
    program = [sys.executable, ROOT / "run_do.py", "--cluster=local", "--workers=2"]
    driver = subprocess.Popen([*program, "--config=gate", f"--out={run}"])
    wait_for((run / "record/epoch-0001.pkl").exists, driver)
    driver.terminate()
    assert driver.wait(60) == 143
    assert not psutil.wait_procs([x for x in psutil.process_iter() if "ray" in x.name()], 20)[1]
    assert subprocess.run([*program, f"--resume={run}"]).returncode == 0
    assert summary(run)["history"][1]["responses"]["defender"]["admitted"]


@unrendered()
def full_disk(folder):
    """Each attempt has a little more room than the last, so the disk fills at many points."""
    flags = ["--config=blotto", "--epochs=3", "--workers=1"]
    assert main([*flags, f"--out={folder / 'whole'}"]) == 0
    (disk := folder / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "none", disk], check=True)
    run, room, stops = disk / "run", 8, set()
    while True:
        subprocess.run(["mount", "-o", f"remount,size={room}k", disk], check=True)
        start = [f"--resume={run}", "--workers=1"] if run.exists() else [*flags, f"--out={run}"]
        with contextlib.redirect_stderr(io.StringIO()) as errors:
            status = main(start)
        if status == 0:
            break
        assert status == 2
        assert "No space left on device" in errors.getvalue()
        assert ("--resume" in errors.getvalue()) or start[0] != flags[0] or not run.exists()
        assert not [*disk.rglob("*.part")]
        if (run / "summary.json").exists():
            done = summary(run)["history"]
            assert done == summary(folder / "whole")["history"][: len(done)]
            stops.add(len(done))
        room = max(int(1.25 * room), room + 4, shutil.disk_usage(disk).used // 1024 + 4)
    assert stops >= {1, 2, 3}
    assert summary(run) == summary(folder / "whole")
