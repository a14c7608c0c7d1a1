"""The wall-clock time of an audit of one rule in fl_mixed.gin, on two workers."""

import subprocess
import sys
import tempfile
import time

from markdown_table import header, row
from timed_runs import ROOT


def main():
    header("Rule", "Seconds")
    with tempfile.TemporaryDirectory() as folder:
        for rule in ("Krum", "Median", "FLTrust"):
            flags = "--config=fl_mixed.gin", f"--defence={rule}", f"--out={folder}/{rule}"
            command = [sys.executable, ROOT / "run_do.py", "audit", *flags, "--workers=2"]
            began = time.monotonic()
            subprocess.run(command, stdout=sys.stderr, check=True)
            row(rule, f"{time.monotonic() - began:.0f}")


if __name__ == "__main__":
    main()
