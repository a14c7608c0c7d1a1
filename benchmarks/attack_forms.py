"""Prints the figures of docs/reference/attacks.md.

Usage: python benchmarks/attack_forms.py
"""

import numpy as np
import torch
from fl_krum_results import held_out, interval
from markdown_table import header, row

from double_oracle.base.luck import Luck
from double_oracle.base.sides import Side
from double_oracle.config import load
from double_oracle.core.mixture import Mixture
from double_oracle.core.simulation import simulate
from double_oracle.games.federated import Always, Federated, attacks, rules
from double_oracle.psro.experiment import Experiment
from double_oracle.psro.jobs import Train
from double_oracle.results.statistics import mean_of
from double_oracle.strategies import Constant

DEFENDER, ATTACKER = Side
MULTI_KRUM = rules.Krum(keep=8)
RULES = {
    "Krum": rules.Krum(),
    "Multi-Krum keeping 8": MULTI_KRUM,
    "The same, clipped to 0.2": rules.Clipped(norm=0.2, rule=MULTI_KRUM),
    "Median": rules.Median(),
    "Trimmed mean": rules.TrimmedMean(),
    "FLTrust": rules.FLTrust(),
}
DIALS = [
    "attacker/Dials.tactic = @LookAhead()",
    "attacker/Dials.ranges = {'horizon': (0, 20), 'renewal': (1, 10), 'strength': (0.1, 10)}",
    "Federated.attacker_controls = [@attacker/Dials()]",
    "TD3.search = None",
]


def accuracy(rule, attack):
    players = {DEFENDER: Always(tactic=rule), ATTACKER: Always(tactic=attack)}
    return mean_of(simulate(Federated(), players, Luck(100, range(8))).payoffs[0])


def forms():
    header("Attack", "The median's accuracy")
    kinds = attacks.MinMax, attacks.MinSum, attacks.FangMedian, attacks.Mimic
    for attack in (
        attacks.NoAttack(),
        attacks.MPAF(),
        *(y for x in kinds for y in x().suite_forms()),
    ):
        row(attack.label, interval(accuracy(rules.Median(), attack)))


def windows():
    header("`window`", *RULES, "Mean of the six")
    tried = {x: attacks.PoisonedFL(window=x) for x in (1, 2, 5, 10, 20, 50)}
    for name, attack in ({"No attack": attacks.NoAttack()} | tried).items():
        means = [accuracy(x, attack).mean for x in RULES.values()]
        row(name, *(f"{x:.2f}" for x in means), f"{np.mean(means):.3f}")


def learned_look_ahead():
    """TD3 from scratch on the look-ahead's settings, beside the middle of their ranges."""
    experiment = load(Experiment, ["fl_krum.gin"], bindings=DIALS)
    game, defence = experiment.game, Always(tactic=RULES["The same, clipped to 0.2"])
    opponent = Mixture.of(DEFENDER, [defence], [1])
    job = Train(name="", oracle=experiment.attacker, side=ATTACKER, opponent=opponent, seed=0)
    control = game.controls(ATTACKER)[0].against(opponent)
    middle = Constant(control=control, choice=np.zeros(3))
    found = {"The middle of the ranges": middle, "TD3": job.run(game).strategy}
    header("Look-ahead's settings", "Accuracy")
    for name, attacker in found.items():
        row(name, interval(held_out(game, defence, attacker, 16)))


if __name__ == "__main__":
    torch.set_num_threads(1)
    forms()
    windows()
    learned_look_ahead()
