"""Measures saved runs again, on episodes and with responses that they have never seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from double_oracle.arrays import Floats
from double_oracle.deviations import play_deviations
from double_oracle.exact import ExactGame
from double_oracle.experiment import Experiment
from double_oracle.jobs import Train
from double_oracle.lab import Lab
from double_oracle.luck import derive
from double_oracle.mixture import Mixture
from double_oracle.oracle import Response
from double_oracle.population import Entry, Population
from double_oracle.record import Epoch, Estimate, Member, Verdict
from double_oracle.sides import Side
from double_oracle.statistics import mean_of, regret_of
from double_oracle.verdict import Judge


@dataclass(frozen=True, kw_only=True)
class Gain:
    """What one strategy gains over the equilibrium. `new` ones were trained just now."""

    member: Member
    new: bool
    gain: Estimate


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """regret: the sum of both sides' best `gains`."""

    value: Mapping[Side, Estimate]
    gains: Mapping[Side, Sequence[Gain]]
    regret: Estimate
    verdict: Verdict


def evaluate(
    experiment: Experiment,
    lab: Lab,
    population: Population,
    challengers: Sequence[Entry],
    last: Epoch,
) -> Evaluation:
    """The experiment's seed must not be the run's own. Every figure gets `final_episodes`."""
    equilibrium = population.mixtures(last.equilibrium)
    everyone = population
    for side, response in _respond(experiment, lab, equilibrium).items():
        for strategy in response.strategies:
            everyone = everyone.including(side, f"new-{strategy.label}", strategy)
    if isinstance(game := experiment.game, ExactGame):
        for side in Side:
            everyone = everyone.including(
                side, "exact", game.best_response(side, equilibrium[side.other])
            )

    deviations = [(entry.side, entry.strategy) for entry in everyone.entries]
    seed, episodes = derive(experiment.seed, "gains"), experiment.final_episodes
    payoffs, gains = play_deviations(
        lab, "measuring gains", equilibrium, deviations, seed, episodes
    )
    by_side = {side: np.array([gains[side, x] for x in everyone.strategies(side)]) for side in Side}

    def gain(entry: Entry, samples: Floats) -> Gain:
        return Gain(
            member=entry.member, new=entry not in population[entry.side], gain=mean_of(samples)
        )

    judge = Judge(
        experiment=experiment, lab=lab, population=population, challengers=challengers, last=last
    )
    return Evaluation(
        value={side: mean_of(payoffs[side.player]) for side in Side},
        gains={side: list(map(gain, everyone[side], by_side[side])) for side in Side},
        regret=regret_of(list(by_side.values()), max(experiment.resamples, 1000), seed),
        verdict=judge.verdict("epoch_limit")[0],
    )


def _respond(
    experiment: Experiment, lab: Lab, equilibrium: Mapping[Side, Mixture]
) -> dict[Side, Response]:
    jobs = {
        side: Train(
            name=f"the {side}'s new response",
            oracle=oracle,
            side=side,
            opponent=equilibrium[side.other],
            seed=derive(experiment.seed, "respond", side),
        )
        for side, oracle in experiment.oracles.items()
    }
    return lab.train("training new responses", jobs)


def cross_play(
    lab: Lab, equilibria: Sequence[Mapping[Side, Mixture]], seed: int, episodes: int
) -> Floats:
    """Each run's defence against each run's attack: [defences, attacks, 2, samples]."""
    pairings = {
        (i, j): {Side.DEFENDER: defending[Side.DEFENDER], Side.ATTACKER: attacking[Side.ATTACKER]}
        for i, defending in enumerate(equilibria)
        for j, attacking in enumerate(equilibria)
    }
    played = lab.expect("playing the runs against each other", pairings, seed, episodes)
    payoffs = [samples.payoffs for samples in played.values()]
    return np.reshape(payoffs, (len(equilibria), len(equilibria), 2, -1))


def overfitting(payoffs: Floats, side: Side) -> list[Estimate]:
    """For each run, how much more `side` earns against its own run than against the others.

    payoffs: from `cross_play`, for two or more runs.
    """
    own = payoffs[:, :, side.player].swapaxes(0, side.player)
    return [mean_of(row[i] - np.delete(row, i, axis=0).mean(axis=0)) for i, row in enumerate(own)]
