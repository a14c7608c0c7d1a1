"""Checks an entry of the leaderboard, by its arithmetic and by replaying its worst attackers."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from double_oracle.base.settings import settings_of
from double_oracle.base.sides import Side
from double_oracle.core.game import Auditable, Game, load_once
from double_oracle.core.mixture import Mixture
from double_oracle.core.population import Entry
from double_oracle.evaluation.audit import replay
from double_oracle.evaluation.matchups import Measurement
from double_oracle.executors import Executor
from double_oracle.psro.experiment import Experiment
from double_oracle.psro.runner import JobRunner, Progress
from double_oracle.results.record import Estimate
from double_oracle.results.statistics import weighted_mean_of
from double_oracle.runs import preflight
from double_oracle.runs.scoring import Score, worst_attack
from double_oracle.store import entries
from double_oracle.store.entries import FIGURES, LeaderboardEntry
from double_oracle.store.tracks import STAGES, track_named

# Numbers that differ by no more than this are equal but for an entry's rounding.
_ROUNDING = 2 * 10**-entries.PLACES
# The chance that an honest figure fails on another processor.
_FALSE_ALARMS = 0.001
# A ruined model's replay may have no spread at all, so its margin counts as at least this.
_LEAST_MARGIN = 0.005


class Replay(NamedTuple):
    """One seed of an entry, ready to be played. `attackers` are in the order of FIGURES."""

    experiment: Experiment
    defence: Entry
    attackers: Sequence[Entry]

    def play(self, executor: Executor, progress: Progress) -> list[Measurement]:
        runner = JobRunner(game=self.experiment.game, executor=executor, progress=progress)
        return replay(self.experiment, runner, self.defence, self.attackers)


class Outcome(NamedTuple):
    """A check's result. `exact` says whether every episode was replayed to the last digit."""

    problems: Sequence[str]
    exact: bool


class Replays:
    """Builds the replays of entries.

    games: the distinct games of all of them, with their data loaded. Open the executor with them.
    """

    def __init__(self) -> None:
        self.games: list[Game] = []
        self._experiment = functools.cache(Score.experiment)

    def of(self, entry: LeaderboardEntry) -> list[Replay]:
        score = Score(track_named(entry.track), entry.quick)
        experiment, built = self._experiment(score, STAGES[entry.stage]), []
        strategy = entries.decoded(entry.defence)
        defence = Entry(side=Side.DEFENDER, name=entry.title, strategy=strategy)
        for found in entry.by_seed:
            game = load_once(experiment.game.with_data_seed(found.seed), self.games)
            named = ("no attack", game.passive()), (found.attack, entries.decoded(found.attacker))
            attackers = [Entry(side=Side.ATTACKER, name=x, strategy=y) for x, y in named if y]
            for player in (defence, *attackers):
                game.check(player.side, player.strategy)
            built.append(Replay(experiment.replace(game=game, seed=found.seed), defence, attackers))
        preflight.rehearse(built[0].experiment, [defence, *(x.attackers[-1] for x in built)])
        return built


def contradictions(entry: LeaderboardEntry, replays: Sequence[Replay]) -> Iterator[str]:
    """Yields each way in which an entry contradicts itself or its track."""
    game, defence = replays[0].experiment.game, replays[0].defence.strategy
    assert isinstance(game, Auditable)
    reduced = entry.is_bound or entry.quick
    expected = {
        "suite": f"{game.suite_name}-reduced" if reduced else game.suite_name,
        "seeds": STAGES[entry.stage].seeds,
        "worst_attack": worst_attack(entry.by_seed),
        "is_floor": defence == game.floor(),
        "description": defence.describe(),
        "weights": defence.weights if isinstance(defence, Mixture) else (1.0,),
    }
    for key, value in expected.items():
        if getattr(entry, key) != value:
            yield f"Its {key} is {getattr(entry, key)!r}, and should be {value!r}."
    if set(entry.parts) != set(game.payoff_parts):
        yield f"Its parts are {list(entry.parts)}, and should be {list(game.payoff_parts)}."
    if tuple(x.seed for x in entry.by_seed) != entry.seeds:
        yield "Its by_seed does not hold one result for each of its seeds."
    for attacker in (x.attackers[-1] for x in replays):
        names = attacker.strategy.label, *attacker.strategy.short_names()
        if not attacker.name.startswith(names):
            yield f"Its attack {attacker.name} is in fact {names[-1]}."
    for figure in FIGURES:
        own, given = getattr(entry, figure), entries.figure_of(entry.by_seed, figure, entry.weights)
        if not _same(own, given):
            yield f"Its {figure} is {_shown(own)}, but its own episodes give {_shown(given)}."


def compare(entry: LeaderboardEntry, played: Sequence[Sequence[Measurement]]) -> Outcome:
    """Compares an entry with its replays. played: by seed, in the order of FIGURES."""
    problems, exact = [], True
    for figure, measured in zip(FIGURES, zip(*played, strict=True), strict=True):
        own = [np.array(x) for found in entry.by_seed for x in getattr(found, figure)]
        again = [x for found in measured for x in found.strata]
        if [*map(len, own)] != [*map(len, again)]:
            return Outcome([f"Its {figure} has a wrong number of episodes."], exact=False)
        gaps = [x - y for x, y in zip(own, again, strict=True)]
        exact &= all(abs(x).max() <= _ROUNDING for x in gaps)
        weights = [x / len(measured) for found in measured for x in found.weights]
        gap, spread = (weighted_mean_of(x, weights, 1 - _FALSE_ALARMS) for x in (gaps, again))
        # An entry must not widen its own tolerance, so the replay's spread limits it too.
        limit = max(math.sqrt(2) * _margin(spread), _LEAST_MARGIN)
        if abs(gap.mean) > min(_margin(gap), limit) + _ROUNDING:
            claimed = spread.mean + gap.mean
            problems.append(
                f"Its {figure} is {claimed:.5f}, but the replay gives {spread.mean:.5f}."
            )
    outcomes = [measured[-1].matchup.outcomes for measured in played]
    for part, stated in entry.parts.items():
        anew = entries.over_seeds([x[part] for x in outcomes])
        near = abs(stated.mean - anew.mean) <= 3 * max(_margin(x[part]) for x in outcomes)
        if not (_same(stated, anew) or (near and not exact)):
            problems.append(f"Its {part} is {_shown(stated)}, but the replay gives {_shown(anew)}.")
    return Outcome(problems, exact)


def _same(first: Estimate, second: Estimate) -> bool:
    pairs = zip(settings_of(first).values(), settings_of(second).values(), strict=True)
    return all(abs(a - b) <= _ROUNDING for a, b in pairs)


def _margin(x: Estimate) -> float:
    return x.high - x.mean


def _shown(x: Estimate) -> str:
    return f"{x.mean:g} [{x.low:g}, {x.high:g}]"
