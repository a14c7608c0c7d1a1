"""Finds and measures the attacker that leaves a defence the least."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from double_oracle.arrays import Floats
from double_oracle.empirical import average_measures
from double_oracle.experiment import Experiment
from double_oracle.jobs import Play
from double_oracle.lab import Lab
from double_oracle.luck import derive
from double_oracle.mixture import Mixture
from double_oracle.population import Entry
from double_oracle.record import Showing
from double_oracle.sides import Side
from double_oracle.statistics import weighted_mean_of
from double_oracle.strategy import Strategy

# After a short look at every attacker, this many are told apart on further episodes.
_SHORTLIST = 3
_FEWEST = 4
_STAGES = {
    "screen": "trying every attacker",
    "choose": "choosing the worst attackers",
    "report": "measuring held-out episodes",
}

Pair = tuple[str, Entry]


@dataclass(frozen=True, kw_only=True)
class Examiner:
    """Choosing and reporting use separate episodes. `occasion` makes both its own."""

    experiment: Experiment
    lab: Lab
    defences: Mapping[str, Mixture]
    occasion: str | int
    stage: str

    def worst(self, *groups: Sequence[Entry]) -> list[dict[str, Entry]]:
        """For each group of attackers, its worst for each defence."""
        ranked = [dict.fromkeys(self.defences, group) for group in groups]
        payoffs: dict[Pair, Floats] = {}
        sizes = {"screen": self.experiment.cell_episodes, "choose": self.experiment.trial_episodes}
        for purpose, episodes in sizes.items():
            plays = {
                (name, x): self._play(purpose, (name, x), self.defences[name], range(episodes))
                for group in ranked
                for name in group
                for x in group[name]
            }
            for pair, samples in self.lab.play(f"{self.stage}: {_STAGES[purpose]}", plays).items():
                payoffs[pair] = np.append(payoffs.get(pair, []), samples.payoffs[0])
            for group, name in itertools.product(ranked, self.defences):
                order = np.argsort([payoffs[name, x].mean() for x in group[name]], kind="stable")
                group[name] = [group[name][i] for i in order[:_SHORTLIST]]
        return [{name: entries[0] for name, entries in group.items()} for group in ranked]

    def report(self, pairs: Sequence[Pair], episodes: int) -> dict[Pair, Showing]:
        """Each member of a defence plays its own share of the episodes, and at least a few.

        Drawing members instead could miss a rare one that collapses.
        """
        plays = {}
        for pair in pairs:
            defence, numbers = self.defences[pair[0]], range(0)
            for place, (member, weight) in enumerate(
                zip(defence.members, defence.weights, strict=True)
            ):
                share = max(round(weight * episodes), min(_FEWEST, episodes))
                numbers = range(numbers.stop, numbers.stop + share)
                plays[pair, place] = self._play("report", pair, member, numbers)
        samples = self.lab.play(f"{self.stage}: {_STAGES['report']}", plays)

        def showing(pair: Pair) -> Showing:
            weights = self.defences[pair[0]].weights
            parts = [samples[pair, place] for place in range(len(weights))]
            return Showing(
                attacker=pair[1].member,
                payoff=weighted_mean_of([x.payoffs[0] for x in parts], weights),
                measures=average_measures(
                    [(w, x.measures) for w, x in zip(weights, parts, strict=True)]
                ),
            )

        return {pair: showing(pair) for pair in pairs}

    def _play(self, purpose: str, pair: Pair, defender: Strategy, episodes: range) -> Play:
        return Play(
            name=f"the {pair[0]} defence against {pair[1].name}",
            players={Side.DEFENDER: defender, Side.ATTACKER: pair[1].strategy},
            seed=derive(self.experiment.seed, purpose, self.occasion),
            episodes=episodes,
            held_out=purpose == "report" or self.experiment.game.shifted,
        )
