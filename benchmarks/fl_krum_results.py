"""The results of fl_krum.gin, as Markdown tables.

Usage: python benchmarks/fl_krum_results.py FOLDER [PART...] [--seeds 0 1 2]
       [--settings default non-iid ...] [--workers N]
The parts are runs, learning, tailored and from_scratch.
The other settings take only the first seed. The runs that FOLDER holds are not made again.
"""

import argparse
from pathlib import Path

import torch
from markdown_table import header, row
from mean_field_attack import mean_field
from timed_runs import run_of

from double_oracle.base.luck import Luck, derive
from double_oracle.base.sides import Side
from double_oracle.config import load
from double_oracle.core.mixture import Mixture
from double_oracle.core.simulation import simulate
from double_oracle.games.federated import Always
from double_oracle.games.federated.attacks import LookAhead
from double_oracle.psro.experiment import Experiment
from double_oracle.psro.jobs import Train
from double_oracle.results.statistics import mean_of

DEFENDER, ATTACKER = Side
FRESH = derive(0, "benchmark")
SETTINGS = {
    "default": [],
    "non-iid": ["--config=fl_non_iid.gin"],
    "exactly-2": ["--set=Federated.malicious_per_round=2"],
    "non-iid-exactly-2": ["--config=fl_non_iid.gin", "--set=Federated.malicious_per_round=2"],
    "own": ["--set=Federated.knowledge='own'"],
}


def finished(options, setting, seed):
    """The saved run, and its core-minutes."""
    return run_of(options, ["fl_krum"], seed, *SETTINGS[setting], suffix=f"-{setting}")


def interval(estimate):
    return f"{estimate.mean:.3f} ± {estimate.high - estimate.mean:.3f}"


def held_out(game, defence, attacker, episodes):
    players = {DEFENDER: defence, ATTACKER: attacker}
    return mean_of(simulate(game.held_out(), players, Luck(FRESH, range(episodes))).payoffs[0])


def runs(options):
    figures = "Krum's worst case", "Floor", "Unattacked", "Worst case", "By", "Value"
    header("Setting", "Seed", *figures, "Defence", "Epochs", "Stopped for", "Core-minutes")
    cases = [(x, seed) for x in options.settings for seed in options.seeds]
    for setting, seed in [x for x in cases if x[0] == "default" or x[1] == options.seeds[0]]:
        run, minutes = finished(options, setting, seed)
        record, final = run.record, run.record.final
        members = zip(record.names(DEFENDER), record.recommended(final).weights, strict=True)
        row(
            setting,
            seed,
            f"{final.opening.worst_case.payoff.mean:.3f}",
            interval(final.floor),
            f"{final.recommended.unattacked.payoff.mean:.3f}",
            interval(final.recommended.worst_case.payoff),
            final.recommended.worst_case.attacker.name,
            f"{record.history[-1].value[DEFENDER].mean:.3f}",
            ", ".join(f"{weight:.0%} {name}" for name, weight in members if weight),
            len(record.history),
            final.stop_reason,
            f"{minutes:.0f}",
        )


def learning(options):
    """Each oracle's gains over the previous equilibrium, less those of its best constant action."""
    oracles = {
        "TD3": (ATTACKER, "learner"),
        "DQN": (DEFENDER, "learner"),
        "ScheduleSearch": (DEFENDER, "cheap search"),
    }
    made = [finished(options, "default", seed)[0] for seed in options.seeds]
    header("Oracle", *(f"Seed {seed}" for seed in options.seeds))
    for name, (side, rung) in oracles.items():
        cells = []
        for run in made:
            trials = [x.trials[side] for x in run.record.history if side in x.trials]
            leads = [x.gain.mean - x.yardstick.gain.mean for x in trials if x.rung == rung]
            cells.append(", ".join(f"{x:+z.3f}" for x in leads))
        row(name, *cells)


def tailored(options):
    """The first seed's defence under the attack that was written for it, which needs a schedule."""
    run, _ = finished(options, "default", options.seeds[0])
    weights = run.record.recommended(run.record.final).weights
    defence, game = run.population.strategies(DEFENDER)[weights.argmax()], run.experiment.game
    header(f"Against {defence.describe()}", "Accuracy")
    for attack in (LookAhead().assuming(defence), mean_field(start=defence.switch)):
        row(attack.label, interval(held_out(game, defence, Always(tactic=attack), 32)))


def from_scratch(options):
    """Held-out accuracy of plain Krum under a TD3 attacker that had no constant to start from."""
    experiment = load(Experiment, ["fl_krum.gin"], bindings=["TD3.search = None"])
    game, krum = experiment.game, experiment.game.opening(DEFENDER)[0]
    opponent, accuracies = Mixture.of(DEFENDER, [krum], [1]), []
    for seed in options.seeds:
        job = Train(
            name="", oracle=experiment.attacker, side=ATTACKER, opponent=opponent, seed=seed
        )
        accuracies.append(held_out(game, krum, job.run(game).strategy, 32).mean)
    header("Seed", *options.seeds)
    row("Krum under TD3 from scratch", *(f"{x:.3f}" for x in accuracies))


if __name__ == "__main__":
    parts = {x.__name__: x for x in (runs, learning, tailored, from_scratch)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for part in arguments.parts:
        parts[part](arguments)
