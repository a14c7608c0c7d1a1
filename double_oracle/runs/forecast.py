"""Estimates how long a run or an audit will take, before it starts."""

import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from double_oracle.base.luck import Luck
from double_oracle.base.memory import refusal
from double_oracle.base.sides import Side
from double_oracle.core.control import Control
from double_oracle.core.game import Auditable, ExactGame
from double_oracle.core.mixture import Mixture
from double_oracle.core.oracle import Oracle
from double_oracle.core.simulation import Match
from double_oracle.core.strategy import Strategy
from double_oracle.evaluation.attackers import AttackSources
from double_oracle.evaluation.families import family_name
from double_oracle.evaluation.race import Schedule
from double_oracle.evaluation.search import RIVALS_SHARE
from double_oracle.executors.threads import one_thread
from double_oracle.psro.experiment import Experiment, Suite
from double_oracle.psro.schedule import Rung, Tier, ladder
from double_oracle.results.audits import Detail
from double_oracle.results.empirical import Cell, EmpiricalGame, Samples
from double_oracle.results.statistics import bootstrap, has_constant_sum
from double_oracle.runs.capacity import job_needs, warn_of_outsized_counts
from double_oracle.solvers import solve_nash

_PROBE_SECONDS = 0.3
# A step that takes longer than a probe may be compiling, so it is timed again, up to these limits.
_MOST_PROBES, _LONGEST_COMPILATION = 3, 30
# To measure the gains, an epoch plays the equilibrium, and each side's response and its yardstick.
_PLAYS_FOR_GAINS = 1 + 2 * len(Side)
# A fitted attack is slow, so it is timed on few episodes and more of their steps.
_FITTED_PROBE_EPISODES = 4
# Under an escalation, the learners are taken to get one in so many epochs.
_EPOCHS_A_LEARNER = 3
_TIMED_COPIES = 10
# Beyond so many attackers, a race costs nothing beside the payoff matrix.
_MOST_ENTRANTS = 10_000


def forecast(experiment: Experiment, workers: int) -> float | None:
    """Estimates a run's seconds, if every response is admitted and costs what opening ones do.

    Under an escalation, the full suite is taken to run once, for the final evaluation to reuse.
    Returns None if the game does not know the length of its episodes, or if a job is too large to
    be timed here, as one for a cluster or a GPU may be.
    """
    game, turns = experiment.game, experiment.epochs - 1
    warn_of_outsized_counts(experiment)
    if game.horizon is None or refusal(job_needs(experiment)):
        return None
    rungs = [x for side in Side for x in ladder(experiment, side)]
    sizes = {
        side: len(experiment.opening(side)) + turns * (side in experiment.oracles) for side in Side
    }
    sizes[Side.DEFENDER] += len(experiment.trained_defences)
    costs = _Costs(experiment, workers)

    training = {side: costs.training(x, side) for side, x in experiment.oracles.items()}
    first = max((costs.training(x, Side.DEFENDER) for x in experiment.trained_defences), default=0)
    episodes = (
        sizes[Side.DEFENDER] * sizes[Side.ATTACKER] * experiment.cell_episodes
        + _PLAYS_FOR_GAINS * turns * experiment.trial_episodes
    )
    responses = [(training[side], x.cores) for side, x in experiment.oracles.items()]
    searching = turns * costs.together(responses, experiment.candidates)
    if cheap := {x.side: x for x in reversed(rungs) if x.tier is Tier.CHEAP}:
        learning = turns // _EPOCHS_A_LEARNER
        each_cheap = costs.together([costs.cheap(x) for x in cheap.values()])
        searching = searching * learning / max(turns, 1) + each_cheap * (turns - learning)
    # The attackers that a suite adds are mostly fitted, and so dearer in every cell.
    pace = costs.plain.pace
    if any(isinstance(x.search, Suite) for x in rungs):
        pace += (costs.fitted_pace - pace) * turns / sizes[Side.ATTACKER]
    alike = experiment.suite is not None and sizes[Side.DEFENDER] == 1
    final = costs.search(experiment.suite, 1 if alike else 2, sizes[Side.ATTACKER], table=False)
    if not costs.plain.constant_sum and all(map(game.takes_part, Side)):
        final += costs.together(responses)
        episodes += (1 + len(responses)) * experiment.final_episodes
    solving = experiment.epochs * _solving(experiment)
    return pace * episodes * game.horizon / workers + first + searching + solving + final


def forecast_audit(
    experiment: Experiment, workers: int, defences: int, detail: Detail = "table"
) -> float | None:
    """Estimates the seconds for auditing so many defences, if they cost what opening ones do."""
    warn_of_outsized_counts(experiment)
    if experiment.game.horizon is None or refusal(job_needs(experiment, [Side.ATTACKER])):
        return None
    known, suite = len(experiment.game.opening(Side.ATTACKER)), experiment.suite or Suite()
    costs = _Costs(experiment, workers)
    seconds = costs.search(suite, 1, known, table=detail != "brief")
    return defences * (seconds + (costs.families(suite) if detail == "full" else 0))


def _solving(experiment: Experiment) -> float:
    """Returns the seconds for an epoch's meta-solver and bootstrap, timed on a made-up game."""
    game, rng = EmpiricalGame(), np.random.default_rng(0)
    game.grow((2, 2))
    for row, column in np.ndindex(game.shape):
        samples = Samples(payoffs=np.outer([1, -1], rng.random(8)), measures={})
        game.add(Cell(row=row, column=column, samples=samples))
    equilibrium, began = solve_nash(game.means()), time.process_time()
    bootstrap(game, equilibrium, "first", _TIMED_COPIES, seed=0)
    copies = 0 if isinstance(experiment.game, ExactGame) else experiment.resamples
    resampling = (time.process_time() - began) / _TIMED_COPIES * copies
    return resampling + experiment.meta_solver.planned_seconds(game.means())


class _Probe(NamedTuple):
    """The seconds for one step of one episode, and whether the rewards had a constant sum."""

    pace: float
    constant_sum: bool


@dataclass(frozen=True)
class _Costs:
    """Times a few steps of the game, and scales that up to whole jobs."""

    experiment: Experiment
    workers: int

    @functools.cached_property
    def plain(self) -> _Probe:
        """The cost of the last opening strategies, since the first attacker often does nothing."""
        attacker = self.experiment.game.opening(Side.ATTACKER)[-1]
        return self._probe(attacker, self.experiment.cell_episodes)

    def training(self, oracle: Oracle, side: Side, control: Control | None = None) -> float:
        """Returns the seconds for one response, through `control` or through any supported one."""
        game = self.experiment.game
        controls = [control] if control else list(filter(oracle.supports, game.controls(side)))
        fitted = side is Side.ATTACKER and any(x.against(self._defence) != x for x in controls)
        pace = self.fitted_pace if fitted else self.plain.pace
        return pace * oracle.planned_steps(game, controls) + self._learning(oracle, side)

    def cheap(self, rung: Rung) -> tuple[float, int]:
        """Returns the core-seconds and the cores of a cheap search."""
        if isinstance(rung.search, Oracle):
            return self.training(rung.search, rung.side), rung.search.cores
        seconds = self.search(rung.search, 1, 0, table=False, reported=False)
        return seconds * self.workers, self.workers

    def together(self, jobs: Sequence[tuple[float, int]], copies: int = 1) -> float:
        """Returns the seconds for running jobs in parallel. Each is (core-seconds, cores)."""
        total = copies * sum(x for x, _ in jobs)
        return max([total / self.workers, *(x / cores for x, cores in jobs)])

    def search(
        self, suite: Suite | None, defences: int, known: int, *, table: bool, reported: bool = True
    ) -> float:
        """Returns the seconds for one search, if the fitted attackers last longest in the race."""
        experiment, game, plain = self.experiment, self.experiment.game, self.plain.pace
        sources = AttackSources.of(experiment, suite)
        scripts = sources.scripts(self._defence)
        paces = {x.attack: self.fitted_pace if x.form == "fitted" else plain for x in scripts}
        entrants = [*paces.values(), *[plain] * min(known, _MOST_ENTRANTS)]

        jobs, learner = [], experiment.oracles.get(Side.ATTACKER)
        controls = {x.against(self._defence): x for x in game.controls(Side.ATTACKER)}
        for source, (oracle, control) in sources.training(self._defence, scripts).items():
            if source.form == "tuned" and control is not None:
                pace = paces[source.attack]
                jobs.append((pace * oracle.planned_steps(game, [control]), oracle.cores))
                entrants.append(pace)
            elif learner is not None:
                given = controls.get(control, control) if control else None
                jobs.append((self.training(learner, Side.ATTACKER, given), learner.cores))
                entrants += [plain if given == control else self.fitted_pace] * 2

        entrants.sort(reverse=True)
        schedule = Schedule.doubling(experiment, suite) if suite else Schedule.basic(experiment)
        held_out = sum(entrants[:1]) + plain * (1 + table)
        if suite is not None:
            held_out += RIVALS_SHARE * sum(entrants[1 : suite.finalists])
        step = held_out * experiment.final_episodes * reported
        if table:
            step += sum(entrants) * len(schedule.stages[0].episodes)
        for stage in schedule.stages:
            step += sum(entrants) * len(stage.episodes)
            entrants = entrants[: schedule.places(len(entrants))]
        return self.together(jobs * defences) + defences * step * (game.horizon or 0) / self.workers

    def families(self, suite: Suite) -> float:
        """Returns the seconds in which each family but the worst plays the held-out episodes."""
        game, paces = self.experiment.game, {}
        scripts = AttackSources.of(self.experiment, suite).scripts(self._defence)
        for source, script in scripts.items():
            pace = self.fitted_pace if source.form == "fitted" else self.plain.pace
            paces[family_name(game, source, script.usual)] = pace
        steps = self.experiment.final_episodes * (game.horizon or 0)
        return sum(sorted(paces.values())[:-1]) * steps / self.workers

    @functools.cached_property
    def _defence(self) -> Mixture:
        return Mixture.of(Side.DEFENDER, self.experiment.game.opening(Side.DEFENDER)[-1:], [1])

    @functools.cached_property
    def fitted_pace(self) -> float:
        """The mean pace of the first and the last attack that the game fits to a defence."""
        game = self.experiment.game
        fitted = game.fitted_attacks(self._defence.simplest) if isinstance(game, Auditable) else ()
        sample = dict.fromkeys(x.usual for x in (*fitted[:1], *fitted[-1:]))
        paces = [self._probe(x, _FITTED_PROBE_EPISODES).pace for x in sample]
        return sum(paces) / len(paces) if paces else self.plain.pace

    def _learning(self, oracle: Oracle, side: Side) -> float:
        with one_thread():
            return oracle.learning_seconds(self.experiment.game, side)

    def _probe(self, attacker: Strategy, episodes: int) -> _Probe:
        began = time.process_time()
        for _ in range(_MOST_PROBES):
            probe, slowest = self._time_steps(attacker, episodes)
            if slowest < _PROBE_SECONDS or time.process_time() - began > _LONGEST_COMPILATION:
                break
        return probe

    def _time_steps(self, attacker: Strategy, episodes: int) -> tuple[_Probe, float]:
        """Returns a probe, and the seconds of its slowest step."""
        game = self.experiment.game
        luck = Luck(0, range(min(game.batch_size, episodes)))
        players = {Side.DEFENDER: self._defence.simplest, Side.ATTACKER: attacker}
        with one_thread():
            match, times, rewards = Match(game, players, luck), [0.0], []
            while match.live.any() and sum(times) < _PROBE_SECONDS:
                began = time.process_time()
                for side in Side:
                    _ = match.view(side).observation
                rewards.append(match.step().rewards)
                times.append(time.process_time() - began)
        totals = np.array([sum(x[side].sum(dim=1).numpy() for x in rewards) for side in Side])
        # The first step also warms caches, and counts only if it is the only one.
        counted = times[2:] or times[1:]
        pace = sum(counted) / len(counted) / len(luck)
        return _Probe(pace, has_constant_sum([totals])), max(times)
