"""Prints two tables of docs/reference/rules.md: some rules' unattacked accuracy, and their cost."""

import time

import torch

from double_oracle.base.luck import Luck
from double_oracle.base.sides import Side
from double_oracle.core.simulation import simulate
from double_oracle.games.federated import Federated, rules

EPISODES = 4
RULES = (
    rules.Mean(),
    rules.Krum(),
    rules.Zeno(),
    rules.LossRejection(),
    rules.Reputation(),
    rules.FoolsGold(),
    rules.FLDetector(),
    rules.SignGuard(),
    rules.WeakDP(),
    rules.RobustLearningRate(),
    rules.Flame(),
    rules.Pruned(rule=rules.Mean()),
    rules.FineTuned(rule=rules.Mean()),
)
VALIDATION_EPISODES = 16
SWEEPS = (
    (rules.WeakDP(), "noise", (0, 0.005, 0.01, 0.025)),
    (rules.RobustLearningRate(), "theta", (0, 2, 4, 5)),
    (rules.Flame(), "noise", (0.001, 0.01)),
    (rules.Pruned(rule=rules.Mean()), "share", (0.1, 0.25, 0.5)),
    (rules.FineTuned(rule=rules.Mean()), "steps", (5, 20, 100)),
)


def accuracy(game: Federated, rule: rules.Rule, episodes: int) -> float:
    players = {Side.DEFENDER: game.defence(rule), Side.ATTACKER: game.passive()}
    return float(simulate(game, players, Luck(0, range(episodes))).payoffs[0].mean())


def main() -> None:
    torch.set_num_threads(1)
    game = Federated(measure_every=100)
    print("| Setting | Unattacked accuracy at each value |\n|---|---|")
    for rule, knob, values in SWEEPS:
        found = {x: accuracy(game, rule.with_knobs({knob: x}), VALIDATION_EPISODES) for x in values}
        cells = ", ".join(f"{y:.3f} at {x}" for x, y in found.items())
        print(f"| `{rule.kind}.{knob}` | {cells} |")
    print("\n| Rule | ms a round |\n|---|---|")
    for rule in RULES:
        accuracy(game, rule, 1)  # Loading a rule's kernels is no part of a round.
        start = time.process_time()
        accuracy(game, rule, EPISODES)
        milliseconds = 1e3 * (time.process_time() - start) / (EPISODES * game.rounds)
        print(f"| `{rule.kind}` | {milliseconds:.1f} |")


if __name__ == "__main__":
    main()
