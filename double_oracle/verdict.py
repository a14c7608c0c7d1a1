"""The answer that a run ends with: each defence's worst case, new attackers included."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from double_oracle.arrays import Floats
from double_oracle.empirical import Samples
from double_oracle.exact import ExactGame
from double_oracle.experiment import Experiment
from double_oracle.jobs import Play, Train
from double_oracle.lab import Lab
from double_oracle.luck import derive
from double_oracle.mixture import Mixture
from double_oracle.oracle import Response
from double_oracle.population import Entry, Population
from double_oracle.record import Epoch, Showing, Standing, StopReason, Verdict
from double_oracle.sides import Side
from double_oracle.statistics import mean_of

# After a short look at every attacker, this many are told apart on further episodes.
_SHORTLIST = 3
_STAGES = {
    "screen": "trying every attacker",
    "choose": "choosing the worst attackers",
    "report": "measuring held-out episodes",
}


@dataclass(frozen=True, kw_only=True)
class Judge:
    """Attackers are trained, chosen and reported on three separate sets of episodes."""

    experiment: Experiment
    lab: Lab
    population: Population
    last: Epoch

    def verdict(self, reason: StopReason) -> Verdict:
        began = time.monotonic()
        defences = {
            "opening": self.population.mixture(Side.DEFENDER, [1.0]),
            "equilibrium": self.population.mixture(
                Side.DEFENDER, self.last.equilibrium[Side.DEFENDER]
            ),
        }
        responses = self._train(defences)
        worst = self._choose(defences, self._attackers(defences, responses))

        strategy = self.experiment.game.passive()
        passive = (
            Entry(side=Side.ATTACKER, name=strategy.label, strategy=strategy) if strategy else None
        )
        pairs = [(name, x) for name in defences for x in (passive, worst[name]) if x is not None]
        episodes = self.experiment.final_episodes
        held_out = self._play("report", defences, pairs, episodes)

        def showing(name: str, attacker: Entry) -> Showing:
            samples = held_out[name, attacker]
            payoff = mean_of(samples.payoffs[0])
            return Showing(attacker=attacker.member, payoff=payoff, measures=samples.measures)

        opening, equilibrium = (
            Standing(
                unattacked=showing(name, passive) if passive else None,
                worst_case=showing(name, worst[name]),
                curves=responses[name].curves if responses else {},
            )
            for name in defences
        )
        return Verdict(
            stop_reason=reason,
            opening=opening,
            equilibrium=equilibrium,
            episodes=None if isinstance(self.experiment.game, ExactGame) else episodes,
            seconds=time.monotonic() - began,
            finished=time.time(),
        )

    def _train(self, defences: Mapping[str, Mixture]) -> dict[str, Response]:
        if self.experiment.attacker is None:
            return {}
        jobs = {
            name: Train(
                name=f"the new attacker against the {name} defence",
                oracle=self.experiment.attacker,
                side=Side.ATTACKER,
                opponent=defence,
                seed=derive(self.experiment.seed, "final", self.last.number, name),
                spiteful=True,
            )
            for name, defence in defences.items()
        }
        return self.lab.train("final: training new attackers", jobs)

    def _attackers(
        self, defences: Mapping[str, Mixture], responses: Mapping[str, Response]
    ) -> list[Entry]:
        """The known ones, the passive one, the new ones with their yardsticks, and exact ones."""
        known, game = self.population, self.experiment.game
        passive = game.passive()
        found = [(passive.label, passive)] if passive else []
        for name, response in responses.items():
            found += [(f"new-{x.label}-{name}", x) for x in response.strategies]
        if isinstance(game, ExactGame):
            for name, defence in defences.items():
                found.append(
                    (f"exact-{name}", game.best_response(Side.ATTACKER, defence, spiteful=True))
                )
        for name, strategy in found:
            known = known.including(Side.ATTACKER, name, strategy)
        return known[Side.ATTACKER]

    def _choose(self, defences: Mapping[str, Mixture], attackers: list[Entry]) -> dict[str, Entry]:
        """The attacker that leaves each defence the least."""
        ranked = dict.fromkeys(defences, attackers)
        payoffs: dict[tuple[str, Entry], Floats] = {}
        sizes = {"screen": self.experiment.cell_episodes, "choose": self.experiment.trial_episodes}
        for purpose, episodes in sizes.items():
            pairs = [(name, attacker) for name in defences for attacker in ranked[name]]
            for pair, samples in self._play(purpose, defences, pairs, episodes).items():
                payoffs[pair] = np.append(payoffs.get(pair, []), samples.payoffs[0])
            for name, entries in ranked.items():
                order = np.argsort([payoffs[name, x].mean() for x in entries], kind="stable")
                ranked[name] = [entries[i] for i in order[:_SHORTLIST]]
        return {name: entries[0] for name, entries in ranked.items()}

    def _play(
        self,
        purpose: str,
        defences: Mapping[str, Mixture],
        pairs: Sequence[tuple[str, Entry]],
        episodes: int,
    ) -> dict[tuple[str, Entry], Samples]:
        plays = {
            (name, attacker): Play(
                name=f"the {name} defence against {attacker.name}",
                players={Side.DEFENDER: defences[name], Side.ATTACKER: attacker.strategy},
                seed=derive(self.experiment.seed, purpose, self.last.number),
                episodes=range(episodes),
                held_out=purpose == "report",
            )
            for name, attacker in pairs
        }
        return self.lab.play(f"final: {_STAGES[purpose]}", plays)
