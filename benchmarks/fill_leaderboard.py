"""Fills the leaderboard: every built-in rule, the floor and the equilibrium, on each track.

Usage: python benchmarks/fill_leaderboard.py FOLDER [TRACK...] [--workers N]
What FOLDER holds is not done again. The entries are copied to leaderboard/, and the page is
written anew.
"""

import argparse
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import leaderboard_page
from fl_krum_results import finished
from timed_runs import ROOT, run_of

# By track, the setting of fl_krum.gin that finds its equilibrium. The backdoor has its own config.
RUNS = {
    "iid-sampled": "default",
    "iid-exact": "exactly-2",
    "non-iid-sampled": "non-iid",
    "non-iid-exact": "non-iid-exactly-2",
    "own-knowledge": "own",
    "backdoor": None,
}


def clipped(rule):
    return f"Clipped(norm=0.2, rule={rule})"


RULES = {
    "Floor": "ServerOnly",
    "Server alone, at three times the rate": "ServerRate(rate=3, rule=ServerOnly)",
    "Mean": "Mean",
    "Median": "Median",
    "Trimmed mean": "TrimmedMean",
    "Mean around the median": "MeanAroundMedian",
    "Krum": "Krum",
    "Multi-Krum": "Krum(keep=8)",
    "Bulyan": "Bulyan",
    "Minimum-diameter averaging": "MinimumDiameter",
    "Geometric median": "GeometricMedian",
    "Centered clipping": "CenteredClipping",
    "FLTrust": "FLTrust",
    "DnC": "DnC",
    "SignGuard": "SignGuard",
    "Zeno": "Zeno",
    "Loss-based rejection": "LossRejection",
    "FLDetector": "FLDetector",
    "FLAME": "Flame",
    "Weak differential privacy": "WeakDP",
    "Clipped reputation": clipped("Reputation"),
    "Clipped FoolsGold": clipped("FoolsGold"),
    "Clipped robust learning rate": clipped("RobustLearningRate"),
    "Clipped median": clipped("Median"),
    "Clipped Multi-Krum": clipped("Krum(keep=8)"),
    "Clipped rotated median": clipped("Rotated(rule=Median)"),
    "Adaptive clipping and trimmed mean": "AdaptiveClipping(rule=TrimmedMean)",
    "Nearest-neighbour mixing and trimmed mean": "NearestNeighbourMixing(rule=TrimmedMean)",
    "Bucketing and median": "Bucketing(rule=Median)",
    "Clipped mean with server momentum": f"ServerMomentum(rule={clipped('Mean')})",
    "Clipped mean with pruning": f"Pruned(rule={clipped('Mean')})",
    "Clipped median with fine-tuning": f"FineTuned(rule={clipped('Median')})",
    "Clipped median blended with the root update": f"Blend(rule={clipped('Median')})",
}


def core_minutes():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) / 60


def fill(options, track):
    setting = RUNS[track]
    run, _ = finished(options, setting, 0) if setting else run_of(options, ["fl_backdoor"], 0)
    path, defences = options.folder / track, RULES | {leaderboard_page.OURS: run.path}
    words = [f"--resume={path}"] if path.exists() else [f"--track={track}", f"--out={path}"]
    words += [f"--defence={title}={rule}" for title, rule in defences.items()]
    words += [f"--workers={options.workers}"] if options.workers else []
    before = core_minutes()
    subprocess.run([sys.executable, ROOT / "run_do.py", "score", *words], check=True)
    print(f"{track}: {core_minutes() - before:.0f} core-minutes")
    shutil.rmtree(shipped := ROOT / "leaderboard" / track, ignore_errors=True)
    shutil.copytree(path / "entries", shipped)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("tracks", nargs="*", default=list(RUNS))
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    for name in options.tracks:
        fill(options, name)
    leaderboard_page.write()
