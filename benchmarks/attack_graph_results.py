"""What the learners and the schemes achieve in the attack-graph game.

Usage: python benchmarks/attack_graph_results.py FOLDER [exact] [large] [schemes] [--workers N]
Prints Markdown tables. The runs that FOLDER holds are not made again.
"""

import argparse
import itertools
import sys
from pathlib import Path

import numpy as np
from markdown_table import header, row
from timed_runs import ROOT, run_of, runner_for, shown

from double_oracle.base.luck import derive
from double_oracle.base.sides import Side
from double_oracle.config import load
from double_oracle.core.mixture import Mixture
from double_oracle.executors import open_executor
from double_oracle.games.attack_graph import EmptySet, TargetsOnly, UniformSet
from double_oracle.psro.experiment import Experiment
from double_oracle.psro.jobs import Play, Train
from double_oracle.psro.responses import play_deviations
from double_oracle.results.statistics import mean_of, regret_of

sys.path.append(str(ROOT / "tests"))
from plain_attack_graph import best_attack_value

SEEDS = range(3)
FRESH = derive(0, "benchmark")
# With the epochs that give each about 600,000 training steps, at 40,000 a response.
SCHEMES = {
    "Plain": ([], 8),
    "History-aware": (["history_aware"], 6),
    "Mixed-Oracles": (["mixed_oracles"], 5),
    "Mixed-Opponents": (["mixed_opponents"], 8),
}


def combined(runs, options):
    """By side, the runs' strategies, and a new response to each one's last equilibrium.

    Every earlier equilibrium met such a response within its run, so the last would look too good.
    """
    jobs = {
        (place, side): Train(
            name="",
            oracle=run.experiment.oracles[side],
            side=side,
            opponent=run.population.mixtures(run.record.history[-1].equilibrium)[side.other],
            seed=derive(FRESH, place, side),
        )
        for place, run in enumerate(runs)
        for side in Side
    }
    found = {side: [x for run in runs for x in run.population.strategies(side)] for side in Side}
    with open_executor(game := runs[0].experiment.game, options.workers) as executor:
        for (_, side), response in runner_for(game, executor).train("", jobs).items():
            found[side].append(response.strategy)
    return {side: list(dict.fromkeys(x)) for side, x in found.items()}


def regret_among(deviations, gains):
    by_side = [np.array([gains[x] for x in deviations if x[0] is side]) for side in Side]
    return regret_of(by_side, 1000, FRESH)


def exact(options):
    """The config's DQN attacker against defenders who ignore alerts."""
    experiment = load(Experiment, ["attack_graph"])
    game, half = experiment.game, TargetsOnly(chance=0.5)
    defenders = {EmptySet(): 0, UniformSet(chance=0.25): 0.25, half: half.weights(game.tables) / 2}
    header("Defender", "Exact value", "DQN's share of it, by seed")
    with open_executor(game, options.workers) as executor:
        runner = runner_for(game, executor)
        for script, chances in defenders.items():
            defender = game.scripted(Side.DEFENDER, script)
            terms = {"side": Side.ATTACKER, "opponent": Mixture.of(Side.DEFENDER, [defender], [1])}
            jobs = {x: Train(name="", oracle=experiment.attacker, seed=x, **terms) for x in SEEDS}
            pairs = {
                seed: {Side.DEFENDER: defender, Side.ATTACKER: response.strategy}
                for seed, response in runner.train("", jobs).items()
            }
            value = best_attack_value(game, np.broadcast_to(chances, len(game.graph.nodes)))
            payoffs = runner.expect("", pairs, FRESH, 20_000).values()
            shares = ", ".join(f"{x.payoffs[1].mean() / value:.1%}" for x in payoffs)
            row(script.describe(), f"{value:.1f}", shares)


def large(options):
    """Regret among a run's own strategies, and among those of all three runs on its graph."""
    header(
        *("Graph", "Seed", "First defender's gain", "First attacker's gain"),
        *("Scripted, own", "Final, own", "Scripted, all", "Final, all", "Core-minutes"),
    )
    for name in ("random30", "layered29"):
        runs = [run_of(options, [f"attack_graph_{name}"], seed) for seed in SEEDS]
        strategies = combined([run for run, _ in runs], options)
        everyone = [(side, x) for side in Side for x in strategies[side]]
        with open_executor(game := runs[0][0].experiment.game, options.workers) as executor:
            for seed, (run, minutes) in zip(SEEDS, runs, strict=True):
                gains = [
                    play_deviations(
                        runner_for(game, executor),
                        "",
                        run.population.mixtures(x.equilibrium),
                        everyone,
                        FRESH,
                        1024,
                    )[1]
                    for x in (run.record.history[0], run.record.history[-1])
                ]
                learned = {x: run.population.strategies(x)[len(game.opening(x)) :] for x in Side}
                first = [
                    shown(mean_of(gains[0][side, x[0]])) if x else "none"
                    for side, x in learned.items()
                ]
                own = [(x.side, x.strategy) for x in run.population.entries]
                regrets = [regret_among(keys, x) for keys in (own, everyone) for x in gains]
                row(name, seed, *first, *map(shown, regrets), f"{minutes:.1f}")


def schemes(options):
    """Each epoch's equilibrium in the game that combines the strategies of all twelve runs."""
    runs = {
        name: [
            run_of(
                options,
                ["attack_graph", *overlay],
                seed,
                f"--epochs={epochs}",
                "--set=Experiment.patience=None",
                "--set=DQN.steps=40000",
                "--set=Experiment.suite=None",  # Only the epochs are used.
            )[0]
            for seed in SEEDS
        ]
        for name, (overlay, epochs) in SCHEMES.items()
    }
    every = list(itertools.chain(*runs.values()))
    strategies = combined(every, options)
    histories = {name: [_history(run, strategies) for run in x] for name, x in runs.items()}
    profiles = [profile for x in histories.values() for history in x for _, profile in history]
    played = [np.any([profile[side.player] for profile in profiles], axis=0) for side in Side]
    plays = {
        (i, j): Play(
            name="", players=dict(zip(Side, pair, strict=True)), seed=FRESH, episodes=range(256)
        )
        for (i, j), pair in zip(
            np.ndindex(*map(len, played)), itertools.product(*strategies.values()), strict=True
        )
        if played[0][i] or played[1][j]
    }
    payoffs = np.zeros((2, *map(len, played)))
    with open_executor(game := every[0].experiment.game, options.workers) as executor:
        for (i, j), samples in runner_for(game, executor).play("", plays).items():
            payoffs[:, i, j] = samples.payoffs.mean(axis=1)

    def regret(x, y):
        return (
            (payoffs[0] @ y).max()
            - x @ payoffs[0] @ y
            + (x @ payoffs[1]).max()
            - x @ payoffs[1] @ y
        )

    budgets = (0, 250_000, 500_000)
    header("Scheme", *(f"{x:,} steps" for x in budgets), "At the end", "Thousands of steps by then")
    for name, by_seed in histories.items():
        cells = [
            ", ".join(
                f"{regret(*[x for steps, x in history if steps <= most][-1]):.0f}"
                for history in by_seed
            )
            for most in (*budgets, np.inf)
        ]
        used = ", ".join(f"{history[-1][0] / 1e3:,.0f}" for history in by_seed)
        row(name, *cells, used)
    print(f"\nThe combined game has {len(played[0])} defenders and {len(played[1])} attackers.")


def _history(run, strategies):
    """For each epoch, both sides' training steps so far, and its equilibrium over `strategies`."""
    steps, history = 0, []
    places = {x: [strategies[x].index(y) for y in run.population.strategies(x)] for x in Side}
    for epoch in run.record.history:
        curves = [x for trial in epoch.trials.values() for x in trial.curves.items()]
        steps += sum(curve.steps[-1] for name, curve in curves if name.endswith("training"))
        profile = [
            np.bincount(places[side][: len(x)], x, minlength=len(strategies[side]))
            for side, x in zip(Side, epoch.profile, strict=True)
        ]
        history.append((steps, profile))
    return history


if __name__ == "__main__":
    parts = {x.__name__: x for x in (exact, large, schemes)}
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    for part in [parts[name] for name in arguments.parts or parts]:
        part(arguments)
