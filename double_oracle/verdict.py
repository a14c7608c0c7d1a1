"""The answer that a run ends with: each defence's worst case, new attackers included."""

import time
from collections.abc import Mapping, Sequence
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
    """Attackers are trained, chosen and reported on three separate sets of episodes.

    challengers: the new attackers of earlier verdicts, which are tried again.
    """

    experiment: Experiment
    lab: Lab
    population: Population
    challengers: Sequence[Entry]
    last: Epoch

    def verdict(self, reason: StopReason) -> tuple[Verdict, list[Entry]]:
        """The verdict, and its own new attackers."""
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
        passive = self.experiment.game.passive()
        scripts = filter(None, (passive, *self.experiment.game.yardsticks(Side.ATTACKER)))
        known = self.population.plus(self.challengers).joined_by(Side.ATTACKER, scripts)
        attackers = self._with_new(known, defences, responses)[Side.ATTACKER]
        (worst,) = examiner.worst(attackers)

        idle = next((x for x in attackers if x.strategy == passive), None)
        pairs = [(name, x) for name in defences for x in (idle, worst[name]) if x is not None]
        episodes = self.experiment.final_episodes
        shown = examiner.report(pairs, episodes)
        opening, equilibrium = (
            Standing(
                unattacked=shown[name, idle] if idle else None,
                worst_case=shown[name, worst[name]],
                curves=responses[name].curves if responses else {},
                appraisal=self.lab.appraise(defences[name]),
            )
            for name in defences
        )
        exact = isinstance(self.experiment.game, ExactGame)
        verdict = Verdict(
            stop_reason=reason,
            opening=opening,
            equilibrium=equilibrium,
            episodes=None if exact else episodes,
            challenged=exact or bool(responses),
            seconds=time.monotonic() - began,
            finished=time.time(),
        )
        return verdict, attackers[len(known[Side.ATTACKER]) :]

    def _train(self, defences: Mapping[str, Mixture]) -> dict[str, Response]:
        if (oracle := self.experiment.oracles.get(Side.ATTACKER)) is None:
            return {}
        jobs = {
            name: Train(
                name=f"the new attacker against the {name} defence",
                oracle=oracle,
                side=Side.ATTACKER,
                opponent=defence,
                seed=derive(self.experiment.seed, "final", self.last.number, name),
                spiteful=True,
            )
            for name, defence in defences.items()
        }
        return self.lab.train("final: training new attackers", jobs)

    def _with_new(
        self, known: Population, defences: Mapping[str, Mixture], responses: Mapping[str, Response]
    ) -> Population:
        """Adds the trained attackers, their yardsticks, and an exact game's own best ones."""
        found = [
            (f"new-{x.label}-{name}", x) for name in responses for x in responses[name].strategies
        ]
        if isinstance(game := self.experiment.game, ExactGame):
            for name, defence in defences.items():
                best = game.best_response(Side.ATTACKER, defence, spiteful=True)
                found.append((f"exact-{name}", best))
        for name, strategy in found:
            known = known.including(Side.ATTACKER, name, strategy)
        return known
