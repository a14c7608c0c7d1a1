"""The answer that a run ends with: each defence's worst case, new attackers included."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from double_oracle.exact import ExactGame
from double_oracle.examiner import Examiner
from double_oracle.experiment import Experiment
from double_oracle.jobs import Train
from double_oracle.lab import Lab
from double_oracle.luck import derive
from double_oracle.mixture import Mixture
from double_oracle.oracle import Response
from double_oracle.population import Entry, Population
from double_oracle.record import Epoch, Standing, StopReason, Verdict
from double_oracle.sides import Side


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
        examiner = Examiner(
            experiment=self.experiment,
            lab=self.lab,
            defences=defences,
            occasion=self.last.number,
            stage="final",
        )
        (worst,) = examiner.worst(self._attackers(defences, responses))

        strategy = self.experiment.game.passive()
        passive = (
            Entry(side=Side.ATTACKER, name=strategy.label, strategy=strategy) if strategy else None
        )
        pairs = [(name, x) for name in defences for x in (passive, worst[name]) if x is not None]
        episodes = self.experiment.final_episodes
        shown = examiner.report(pairs, episodes)
        opening, equilibrium = (
            Standing(
                unattacked=shown[name, passive] if passive else None,
                worst_case=shown[name, worst[name]],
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
