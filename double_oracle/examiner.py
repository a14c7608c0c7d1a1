"""Finds and measures the attacker that leaves a defence the least."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from double_oracle.arrays import Floats
from double_oracle.empirical import Samples
from double_oracle.experiment import Experiment
from double_oracle.jobs import Play
from double_oracle.lab import Lab
from double_oracle.luck import derive
from double_oracle.mixture import Mixture
from double_oracle.population import Entry
from double_oracle.record import Showing
from double_oracle.sides import Side
from double_oracle.statistics import mean_of

# After a short look at every attacker, this many are told apart on further episodes.
_SHORTLIST = 3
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
            pairs = [(name, x) for group in ranked for name in group for x in group[name]]
            for pair, samples in self._play(purpose, pairs, episodes).items():
                payoffs[pair] = np.append(payoffs.get(pair, []), samples.payoffs[0])
            for group, name in itertools.product(ranked, self.defences):
                order = np.argsort([payoffs[name, x].mean() for x in group[name]], kind="stable")
                group[name] = [group[name][i] for i in order[:_SHORTLIST]]
        return [{name: entries[0] for name, entries in group.items()} for group in ranked]

    def report(self, pairs: Iterable[Pair], episodes: int) -> dict[Pair, Showing]:
        return {
            pair: Showing(
                attacker=pair[1].member, payoff=mean_of(x.payoffs[0]), measures=x.measures
            )
            for pair, x in self._play("report", pairs, episodes).items()
        }

    def _play(self, purpose: str, pairs: Iterable[Pair], episodes: int) -> dict[Pair, Samples]:
        plays = {
            (name, attacker): Play(
                name=f"the {name} defence against {attacker.name}",
                players={Side.DEFENDER: self.defences[name], Side.ATTACKER: attacker.strategy},
                seed=derive(self.experiment.seed, purpose, self.occasion),
                episodes=range(episodes),
                held_out=purpose == "report",
            )
            for name, attacker in pairs
        }
        return self.lab.play(f"{self.stage}: {_STAGES[purpose]}", plays)
