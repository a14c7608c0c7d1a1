"""Kills a run at random moments, and watches the memory of a long one.

Usage: python benchmarks/faults.py [kills] [memory]
"""

import argparse
import contextlib
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from markdown_table import header, row
from timed_runs import ROOT

sys.path.append(str(ROOT / "tests"))
from toy_runs import timeless

KILLS = 50
# Every response is admitted, so the game grows in every epoch.
GROWING = ["--set=Experiment.patience=None", "--set=Experiment.meta_solver=@Uniform()"]


def start(*flags):
    command = [sys.executable, ROOT / "run_do.py", "--workers=2", *flags]
    return psutil.Popen(command, stdout=subprocess.DEVNULL)


def summary(run):
    return timeless(json.loads((run / "summary.json").read_text()))


def kills(folder):
    """A kill comes at a uniform time, up to about one epoch's work past the imports."""
    flags = ["--config=fl_krum", "--quick", "--epochs=12", *GROWING]
    whole, run, rng = folder / "whole", folder / "killed", random.Random(0)
    first, began = start(*flags, f"--out={whole}"), time.monotonic()
    while not (whole / "record/epoch-0002.pkl").exists():
        assert first.poll() is None
        time.sleep(0.01)
    longest = time.monotonic() - began
    assert first.wait() == 0
    killed = orphans = ended = 0
    epochs = set()
    while killed < KILLS:
        driver = start(f"--resume={run}") if run.exists() else start(*flags, f"--out={run}")
        with contextlib.suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
            assert driver.wait(rng.uniform(0.3, 1.1) * longest) == 0
            assert summary(run) == summary(whole)
            run, ended = folder / f"killed-{killed}", ended + 1
            continue
        children = driver.children(recursive=True)
        driver.kill()
        driver.wait()
        killed, orphans = killed + 1, orphans + survivors(children)
        epochs.add(len([*run.glob("record/epoch-*.pkl")]))
    assert (start(f"--resume={run}") if run.exists() else start(*flags, f"--out={run}")).wait() == 0
    assert summary(run) == summary(whole)
    header("SIGKILLs", "Different epochs hit", "Runs, all with the unbroken result", "Orphans")
    row(killed, len(epochs), ended + 1, orphans)
    assert orphans == 0


def survivors(processes):
    def running(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE
        return False

    deadline = time.monotonic() + 5
    while any(map(running, processes)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return sum(map(running, processes))


def memory(folder):
    run = folder / "long"
    driver = start("--config=attack_graph", "--quick", "--epochs=50", *GROWING, f"--out={run}")
    header("Epoch", "Driver, MB", "Largest worker, MB", "Strategy files, MB")
    for epoch in (5, 10, 20, 30, 40, 50):
        while not (run / f"record/epoch-{epoch:04d}.pkl").exists():
            assert driver.poll() is None
            time.sleep(0.05)
        own, *others = (x.memory_info().rss / 1e6 for x in (driver, *driver.children()))
        files = sum(x.stat().st_size for x in run.glob("strategies/*/*.pkl")) / 1e6
        row(epoch, f"{own:.0f}", f"{max(others):.0f}", f"{files:.1f}")
    assert driver.wait() == 0


if __name__ == "__main__":
    parts = {"kills": kills, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for part in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
