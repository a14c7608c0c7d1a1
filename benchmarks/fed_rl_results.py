"""What federated policy learning achieves, and what heterogeneity costs the defence.

Usage: python benchmarks/fed_rl_results.py FOLDER [learning] [similarity] [memory] [runs] [sweep]
Prints Markdown tables. The sweep draws FOLDER/heterogeneity.png. Runs in FOLDER are not made again.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from markdown_table import header, row
from timed_runs import ROOT, run_of, runner_for, shown

from double_oracle.base.luck import derive
from double_oracle.base.sides import Side
from double_oracle.config import load
from double_oracle.executors import open_executor
from double_oracle.games.federated import Always
from double_oracle.games.federated.rules import FLTrust, Mean
from double_oracle.psro.experiment import Experiment
from double_oracle.psro.jobs import Play
from double_oracle.reporting.figures import drawing
from double_oracle.results.statistics import mean_of

DEFENDER, ATTACKER = Side
FRESH = derive(0, "benchmark")
FAMILIES = {
    "fed_rl": "PointReacher",
    "fed_rl_reacher": "Reacher",
    "fed_rl_halfcheetah": "HalfCheetah",
}


def learning(options):
    """Plain averaging with no attack, on the test starts."""
    header("Family", "Spread", "Return, by seed", "Local KL / target", "Global KL / target")
    for config, spread in [(x, y) for x in options.configs for y in options.learning_spreads]:
        game = load(Experiment, [config], bindings=[f"{FAMILIES[config]}.spread = {spread}"]).game
        game = game.replace(measure_every=game.rounds, count_rejections=False).held_out()
        players = {DEFENDER: Always(tactic=Mean()), ATTACKER: game.passive()}
        plays = {
            x: Play(name="", players=players, seed=x, episodes=range(1)) for x in options.seeds
        }
        with open_executor(game, options.workers) as executor:
            found = [x.measures for x in runner_for(game, executor).play("", plays).values()]
        firsts = (torch.from_numpy(game.policy(x, trained=False))[None] for x in options.seeds)
        untrained = [float(game.federation.score(x, test=True)) for x in firsts]
        learner, late = game.task.learner, slice(game.rounds // 2, None)
        targets = {"local KL": learner.local_target, "global KL": learner.global_target}
        row(
            FAMILIES[config],
            spread,
            ", ".join(
                f"{x:.2f} → {y['return'][-1]:.2f}" for x, y in zip(untrained, found, strict=True)
            ),
            *(", ".join(f"{x[k][late].mean() / y:.1f}" for x in found) for k, y in targets.items()),
        )


def measured(config, *flags):
    """What the command saved about the states, its cosine matrix, and its peak memory in MB."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")
        flags = ["heterogeneity", f"--config={config}", "--workers=1", f"--out={out}", *flags]
        process = subprocess.Popen([sys.executable, ROOT / "run_do.py", *flags], stdout=sys.stderr)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        rows = list(csv.reader((out / "states-cosine.csv").read_text().splitlines()))
        found = json.loads((out / "heterogeneity.json").read_text())["states"]
    return found, np.array([x[1:] for x in rows[1:]], float), usage.ru_maxrss / 1024


def similarity(options):
    header("Family", "Spread", "Flags", "Similarity", "Noise floor", "Heterogeneity")
    cases = [("fed_rl", x, "") for x in (0, 0.25, 0.5, 0.75, 1)]
    cases += [("fed_rl_reacher", x, "--bin-width 2") for x in (0, 0.5, 1)]
    cases += [("fed_rl_halfcheetah", 1, "")]
    cases += [("fed_rl_halfcheetah", x, "--dimensions height pitch") for x in (0, 1)]
    for config, spread, flags in cases:
        setting = f"--set={FAMILIES[config]}.spread={spread}"
        found, matrix, _ = measured(config, setting, *flags.split())
        figures = (f"{found[x]:z.3f}" for x in ("similarity", "noise_floor", "heterogeneity"))
        row(FAMILIES[config], spread, f"`{flags}`" * bool(flags), *figures)
        if (config, spread) == ("fed_rl_reacher", 1):
            cells = np.array([x.split()[-1].split(",") for x in found["names"]], int)
            gaps, reacher = abs(cells[:, None] - cells).max(axis=2), matrix
    header("Reacher's cells apart", *range(1, gaps.max() + 1))
    row("Similarity", *(f"{reacher[gaps == x].mean():.3f}" for x in range(1, gaps.max() + 1)))


def memory(options):
    """Two clients of HalfCheetah on the default grid, where nearly every state is a new bin."""
    header("Steps a rollout", "Peak MB", "Seconds")
    for steps in (10_000, 100_000, 1_000_000):
        began = time.monotonic()
        peak = measured("fed_rl_halfcheetah", f"--steps={steps}", "--clients=2")[2]
        row(f"{steps:,}", f"{peak:.0f}", f"{time.monotonic() - began:.0f}")


def runs(options):
    header(
        *("Seed", "Mean: unattacked", "Mean: worst case", "Equilibrium: unattacked"),
        *("Equilibrium: worst case", "Floor", "It plays", "Core-minutes"),
    )
    for seed in options.seeds:
        run, minutes = run_of(options, ["fed_rl"], seed)
        both = run.record.final.opening, run.record.final.equilibrium
        figures = (shown(y.payoff, 2) for x in both for y in (x.unattacked, x.worst_case))
        row(seed, *figures, shown(run.record.final.floor, 2), defence_of(run), f"{minutes:.1f}")


def defence_of(run):
    weights = run.record.history[-1].equilibrium[DEFENDER]
    members = zip(weights, run.record.members[DEFENDER], strict=True)
    return "; ".join(f"{w:.0%} {x.description}" for w, x in members if w >= 0.005)


def sweep(options):
    """One run of double oracle at each spread, with its equilibrium played on held-out episodes."""
    names = ("Mean, unattacked", "Equilibrium", "Rejected by it", "Rejected by FLTrust, unattacked")
    header("Spread", "Heterogeneity", *names, "Its defence")
    points = []
    for spread in options.spreads:
        setting = f"--set=PointReacher.spread={spread}"
        own = {} if spread == 1 else {"suffix": f"-spread{100 * spread:.0f}"}
        # Only the epochs are used, so a run made for this part needs no suite.
        flags = [setting, "--set=Experiment.suite=None"] * bool(own)
        run, _ = run_of(options, ["fed_rl"], options.seeds[0], *flags, **own)
        game = run.experiment.game.held_out()
        pairings = {
            x: {DEFENDER: Always(tactic=x()), ATTACKER: game.passive()} for x in (Mean, FLTrust)
        }
        pairings[None] = run.population.mixtures(run.record.history[-1].equilibrium)
        with open_executor(game, options.workers) as executor:
            found = runner_for(game, executor).expect("", pairings, FRESH, 128)
        figures = [mean_of(found[x].payoffs[0]) for x in (Mean, None)]
        figures += [mean_of(found[x].outcomes["honest rejected"]) for x in (None, FLTrust)]
        points.append((measured("fed_rl", setting)[0]["heterogeneity"], figures))
        row(spread, f"{points[-1][0]:z.2f}", *(shown(x, 2) for x in figures), defence_of(run))
    with drawing.style():
        draw(points).savefig(options.folder / "heterogeneity.png")


def draw(points):
    figure = drawing.figure(7, 2.7, dpi=130)
    value, rejected = figure.subplots(1, 2)
    lines = [(value, "plain averaging, unattacked", "0.5"), (value, "the game's value", "C0")]
    lines += [(rejected, "in equilibrium", "C0"), (rejected, "by FLTrust, unattacked", "C1")]
    for place, (axes, label, colour) in enumerate(lines):
        found = [(x, y[place].mean, y[place].high - y[place].mean) for x, y in points]
        axes.errorbar(*zip(*found, strict=True), marker="o", ms=4, color=colour, label=label)
    for axes, title in ((value, "Final return"), (rejected, "Share of honest updates rejected")):
        axes.set(title=title, xlabel="measured heterogeneity of the clients' states")
        axes.legend(borderaxespad=1)
    rejected.set_ylim(0, 1)
    return figure


if __name__ == "__main__":
    parts = {x.__name__: x for x in (learning, similarity, memory, runs, sweep)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--configs", nargs="+", default=list(FAMILIES), help="for learning")
    parser.add_argument("--learning-spreads", type=float, nargs="+", default=[1, 0])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--spreads", type=float, nargs="+", default=[0, 0.25, 0.5, 1])
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments)
