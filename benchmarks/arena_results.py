"""Every rule against its worst attack on the embedded data, and fl_mixed.gin's equilibrium.

Usage: python benchmarks/arena_results.py FOLDER [further flags, such as --quick]
Prints one Markdown table for iid data and one for non-iid. What FOLDER holds is not done again.
"""

import json
import statistics
import subprocess
import sys
from pathlib import Path

from markdown_table import header, row

PROGRAM = [sys.executable, str(Path(__file__).parents[1] / "run_do.py")]
SEEDS = range(3)
SPLITS = {"iid": [], "non-iid": ["--config", "fl_non_iid.gin"]}
RULES = [
    "Mean",
    "Median",
    "TrimmedMean",
    "Krum",
    "Krum(keep=8)",
    "FLTrust",
    "GeometricMedian",
    "CenteredClipping",
    "Bulyan",
    "MeanAroundMedian",
    "MinimumDiameter",
    "DnC",
    "Clipped(norm=0.2, rule=Mean)",
    "Clipped(norm=0.2, rule=Median)",
    "Clipped(norm=0.2, rule=Krum(keep=8))",
    "AdaptiveClipping(rule=TrimmedMean)",
    "NearestNeighbourMixing(rule=TrimmedMean)",
    "Bucketing(rule=Median)",
]


def program(*arguments):
    subprocess.run([*PROGRAM, *map(str, arguments)], stdout=sys.stderr, check=True)


def audits(folder, start):
    """One for each rule, and last one for the equilibrium."""
    run = folder / "run"
    program(*(["--resume", run] if run.exists() else [*start, "--out", run]))
    for number, defence in enumerate([*RULES, run]):
        out = folder / f"audit-{number}"
        if not out.exists():
            program("audit", *start, "--defence", defence, "--out", out)
        yield json.loads((out / "audit.json").read_text())["defences"][0]


def main(folder, flags):
    for split, overlay in SPLITS.items():
        start = ["--config", "fl_mixed.gin", *overlay, *flags]
        by_seed = [
            list(audits(folder / f"{split}-{seed}", [*start, "--seed", seed])) for seed in SEEDS
        ]
        header(
            f"Defence ({split})",
            "Unattacked",
            "Usual attacks",
            "Worst case",
            "By seed",
            "Worst attacks",
        )
        for name, found in zip([*RULES, "Equilibrium"], zip(*by_seed, strict=True), strict=True):
            means = (
                statistics.mean(x[case]["mean"] for x in found)
                for case in ("unattacked", "usual_worst", "worst_case")
            )
            worst = [x["worst_case"] for x in found]
            row(
                name,
                *(f"{mean:.3f}" for mean in means),
                ", ".join(f"{x['mean']:.2f} ± {x['high'] - x['mean']:.2f}" for x in worst),
                ", ".join(dict.fromkeys(x["attacker"]["name"] for x in worst)),
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
