"""Opening defences that have to be trained first."""

from double_oracle.experiment import Experiment
from double_oracle.jobs import Train
from double_oracle.lab import Lab
from double_oracle.luck import derive
from double_oracle.mixture import Mixture
from double_oracle.oracle import Response
from double_oracle.population import Entry, Population
from double_oracle.sides import Side


def train_defences(experiment: Experiment, lab: Lab) -> dict[Entry, Response]:
    """Those of `Experiment.trained_defences`, against the game's opening attackers met evenly.

    They share one seed, so two that differ only after training hold the same network.
    """
    side, attackers = Side.DEFENDER, experiment.game.opening(Side.ATTACKER)
    jobs = {
        place: Train(
            name=f"opening defence {place}",
            oracle=oracle,
            side=side,
            opponent=Mixture.of(side.other, attackers, [1 / len(attackers)] * len(attackers)),
            seed=derive(experiment.seed, "trained opening"),
        )
        for place, oracle in enumerate(experiment.trained_defences, start=1)
    }
    found: dict[Entry, Response] = {}
    for response in lab.train("training the opening defence", jobs).values():
        entry = Population(found).named(side, f"{response.strategy.label}-1", response.strategy)
        experiment.scheme.check_opponent(entry, experiment.opening(side))
        found[entry] = response
    return found
