"""Krum at the reference MNIST size: unattacked, and under the strongest reversals found.

Usage: DOUBLE_ORACLE_DATA=FOLDER python benchmarks/mnist_reference.py [CASE ...]

Learning an attack here would take days. So candidates play on validation data with an MLP, whose
episodes take seconds. The best of each kind then plays the CNN's held-out episode with other luck.
"""

import itertools
import sys
import time

import numpy as np
from markdown_table import header, row

from double_oracle.base.luck import Luck, derive
from double_oracle.base.sides import Side
from double_oracle.config import load
from double_oracle.core.simulation import simulate
from double_oracle.executors.threads import one_thread
from double_oracle.games.federated import Always, FinalLoss
from double_oracle.games.federated.attacks import NoAttack, Reversal
from double_oracle.games.federated.attacks.base import scale
from double_oracle.games.federated.models import Mlp
from double_oracle.psro.experiment import Experiment

GAINS, STEPS = (0.1, 0.3, 1, 3, 9.9), (1, 3, 10, 21)
FINE_GAINS = np.geomspace(0.1, 9.9, 50)


class LargestGain(Reversal):
    """Sees the honest updates, and takes the largest gain at which Krum with f = 2 picks it."""

    def craft(self, context, knobs):
        direction, (honest, _) = super().craft(context, knobs), context.known("all")
        gains = []
        for way, updates, own in zip(direction, honest, context.malicious, strict=True):
            # The malicious rows of `updates` are zero. Each gain gives one matrix of products.
            along, g = (updates @ way).numpy(), FINE_GAINS[:, None, None] * own[:, None]
            products = (updates @ updates.T).numpy() + g * along + (g * along).mT
            products += g * g.mT * float(way @ way)
            squares = np.diagonal(products, axis1=1, axis2=2)
            distances = np.sort(squares[:, :, None] + squares[:, None] - 2 * products, axis=2)
            picked = distances[:, :, : len(own) - 3].sum(axis=2).argmin(axis=1)
            gains.append(FINE_GAINS[own[picked]].max(initial=FINE_GAINS[0]))
        return scale(direction, np.array(gains))

    def words(self, knobs):
        return f"Reversal with steps {knobs['steps']} and the largest gain that Krum picks"


def play(game, attack, purpose):
    players = {Side.DEFENDER: game.opening(Side.DEFENDER)[0], Side.ATTACKER: Always(tactic=attack)}
    return simulate(game, players, Luck(derive(0, purpose), [0]))


def strongest(game, attacks):
    task = game.task.replace(model=Mlp(), learning_rate=0.05)
    game = game.replace(rounds=300, task=task, payoff=FinalLoss())
    header("Candidate", f"Validation loss after {game.rounds} rounds")
    losses = {}
    for attack in attacks:
        losses[attack] = -play(game, attack, "search").payoffs[0, 0]
        row(attack.describe(), f"{losses[attack]:.4f}")
    # The loss is capped. Of the candidates that reach the cap, the last is the strongest.
    return max(reversed(losses), key=losses.get)


def constant(game):
    attacks = (Reversal(gain=g, steps=steps) for g, steps in itertools.product(GAINS, STEPS))
    return strongest(game, attacks)


def searching(game):
    """Three steps already ruin the model, and more would cost the CNN much more time."""
    return strongest(game, [LargestGain(steps=steps) for steps in (1, 3)])


CASES = {"unattacked": lambda game: NoAttack(), "constant": constant, "searching": searching}


def main(cases):
    game = load(Experiment, ["fl_mnist_krum.gin"]).game
    for case in cases or CASES:
        attack, began = CASES[case](game), time.process_time()
        accuracy = play(game.held_out(), attack, "report").measures["accuracy"]
        minutes = (time.process_time() - began) / 60
        header("Attack", "Round 100", "Round 500", "Round 1,000", "Core-minutes")
        row(
            attack.describe(),
            *(f"{accuracy[n - 1]:.3f}" for n in (100, 500, 1000)),
            f"{minutes:.0f}",
        )


if __name__ == "__main__":
    with one_thread():
        main(sys.argv[1:])
