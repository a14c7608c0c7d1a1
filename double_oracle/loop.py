"""Double oracle (McMahan, Gordon and Blum 2003), one epoch at a time."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from double_oracle.arrays import Floats
from double_oracle.empirical import Cell
from double_oracle.experiment import Experiment
from double_oracle.jobs import Play, Train
from double_oracle.lab import Lab
from double_oracle.luck import derive
from double_oracle.oracle import Response
from double_oracle.population import Entry, Population
from double_oracle.record import Epoch, Estimate, Record, StopReason, Trial, Yardstick
from double_oracle.sides import Side
from double_oracle.solvers import solve_nash
from double_oracle.statistics import mean_of, value_of
from double_oracle.strategy import Strategy


@dataclass(frozen=True, kw_only=True)
class Loop:
    """One epoch, as a pure function of the run so far. It changes nothing that it is given.

    opening: the strategies that epoch 1 adds.
    states: what each oracle returned for itself last time.
    """

    experiment: Experiment
    lab: Lab
    record: Record
    population: Population
    opening: Sequence[Entry]
    states: Mapping[Side, Any]

    @property
    def number(self) -> int:
        return len(self.record.history) + 1

    def epoch(self) -> tuple[Epoch, list[Entry], dict[Side, Any]]:
        """The next epoch, the strategies that it adds, and the oracles' next states."""
        began = time.monotonic()
        targets = self._choose_targets() if self.number > 1 else {}
        responses = self._train(targets) if targets else {}
        trials, added = self._admit(responses) if targets else ({}, list(self.opening))

        grown, game = self.population.plus(added), self.record.game.copy()
        game.grow(grown.shape)
        cells = self._simulate(grown, game.missing())
        for cell in cells:
            game.add(cell)

        experiment = self.experiment
        equilibrium = solve_nash(game.means(), experiment.selection)
        seed = derive(experiment.seed, "bootstrap", self.number)
        epoch = Epoch(
            number=self.number,
            targets=targets,
            trials=trials,
            added={side: tuple(x.member for x in added if x.side is side) for side in Side},
            cells=cells,
            equilibrium=dict(zip(Side, equilibrium, strict=True)),
            value=value_of(game, equilibrium, experiment.selection, experiment.resamples, seed),
            seconds=time.monotonic() - began,
            finished=time.time(),
        )
        return epoch, added, {side: response.state for side, response in responses.items()}

    def _choose_targets(self) -> dict[Side, Floats]:
        equilibria = [epoch.profile for epoch in self.record.history]
        profile = self.experiment.meta_solver.solve(self.record.game.means(), equilibria)
        return dict(zip(Side, profile, strict=True))

    def _train(self, targets: Mapping[Side, Floats]) -> dict[Side, Response]:
        jobs = {
            side: Train(
                name=f"the {side}'s response in epoch {self.number}",
                oracle=oracle,
                side=side,
                opponent=self.population.mixture(side.other, targets[side.other]),
                seed=derive(self.experiment.seed, "train", self.number, side),
                earlier=tuple(
                    self.population.mixture(side.other, epoch.equilibrium[side.other])
                    for epoch in self.record.history[:-1]
                ),
                known=self.population.strategies(side),
                state=self.states.get(side),
            )
            for side, oracle in self.experiment.oracles.items()
        }
        return self.lab.train(f"epoch {self.number}: training responses", jobs)

    def _admit(self, responses: Mapping[Side, Response]) -> tuple[dict[Side, Trial], list[Entry]]:
        """Plays the equilibrium and each deviation from it on the same fresh episodes."""
        equilibrium = self.population.mixtures(self.record.history[-1].equilibrium)
        pairings: dict[tuple[Side, Strategy] | None, dict[Side, Strategy]] = {None: equilibrium}
        for side, response in responses.items():
            for strategy in filter(None, (response.strategy, response.yardstick)):
                pairings[side, strategy] = equilibrium | {side: strategy}
        seed, episodes = (
            derive(self.experiment.seed, "trial", self.number),
            range(self.experiment.trial_episodes),
        )
        plays = {
            key: Play(
                name=f"a trial in epoch {self.number}",
                players=players,
                seed=seed,
                episodes=episodes,
            )
            for key, players in pairings.items()
        }
        samples = self.lab.play(f"epoch {self.number}: measuring gains", plays)

        def gain(side: Side, strategy: Strategy) -> Estimate:
            return mean_of((samples[side, strategy].payoffs - samples[None].payoffs)[side.player])

        trials, added = {}, []
        for side, response in responses.items():
            strategy, simple = response.strategy, response.yardstick
            entry = self.population.named(side, f"{strategy.label}-{self.number}", strategy)
            gained = gain(side, strategy)
            is_new = strategy not in self.population.strategies(side)
            trials[side] = Trial(
                member=entry.member,
                gain=gained,
                admitted=is_new and gained.mean > self.experiment.threshold,
                curves=response.curves,
                yardstick=Yardstick(description=simple.describe(), gain=gain(side, simple))
                if simple
                else None,
            )
            added += [entry] * trials[side].admitted
        return trials, added

    def _simulate(
        self, population: Population, places: Sequence[tuple[int, int]]
    ) -> tuple[Cell, ...]:
        plays = {}
        for row, column in places:
            pair = population[Side.DEFENDER][row], population[Side.ATTACKER][column]
            plays[row, column] = Play(
                name=" against ".join(entry.name for entry in pair),
                players={entry.side: entry.strategy for entry in pair},
                seed=derive(self.experiment.seed, "cells"),
                episodes=range(self.experiment.cell_episodes),
            )
        results = self.lab.play(f"epoch {self.number}: simulating new cells", plays)
        return tuple(Cell(row=i, column=j, samples=samples) for (i, j), samples in results.items())


def stop_reason(experiment: Experiment, history: Sequence[Epoch], since: int) -> StopReason | None:
    """Why the run ends here, if it does. Patience and time count from after epoch `since`."""
    recent, patience = history[since:], experiment.patience
    gained = [
        any(t.admitted for t in epoch.trials.values()) for epoch in recent if epoch.number > 1
    ]
    if patience is not None and len(gained) >= patience and not any(gained[-patience:]):
        return "no_gain"
    if len(history) >= experiment.epochs:
        return "epoch_limit"
    if experiment.time_limit and sum(epoch.seconds for epoch in recent) >= experiment.time_limit:
        return "time_limit"
    return None
