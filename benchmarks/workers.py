"""The whole default run on two workers against one, by the clock. The machine must be quiet."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from markdown_table import header, row
from timed_runs import ROOT


def timed(workers):
    with tempfile.TemporaryDirectory() as scratch:
        out, began = Path(scratch, "run"), time.monotonic()
        flags = ["--config=fl_krum", f"--workers={workers}", f"--out={out}"]
        subprocess.run([sys.executable, ROOT / "run_do.py", *flags], stdout=sys.stderr, check=True)
        return time.monotonic() - began, json.loads((out / "summary.json").read_text())["final"]


if __name__ == "__main__":
    (two, answer), (one, same) = timed(2), timed(1)
    assert answer == same
    header("Seconds on one worker", "On two", "Faster by")
    row(f"{one:.0f}", f"{two:.0f}", f"{one / two:.2f}")
