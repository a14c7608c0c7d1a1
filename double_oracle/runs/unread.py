"""Says which settings of an experiment each command leaves unread, and why.

The loader names every binding of the user's that reaches only such settings.
"""

import itertools
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from double_oracle.base.settings import Settings, hints_of, parts_of, settings_of
from double_oracle.base.sides import Side
from double_oracle.config.unused import Unread
from double_oracle.core.control import Control
from double_oracle.core.game import Auditable, ExactGame, Game
from double_oracle.psro.experiment import Experiment, Suite
from double_oracle.psro.jobs import Scheme
from double_oracle.runs.preflight import spare_controls

_EPISODES = ("cell_episodes", "trial_episodes", "final_episodes")
# What the search for a worst case reads.
_SEARCH = ("game", "seed", "attacker", "suite", "tuner", *_EPISODES)


def in_run(experiment: Experiment, *, seeds_listed: bool = False) -> Iterator[Unread]:
    if seeds_listed:
        yield Unread(experiment, "seed", "--seeds lists the seeds")
    if experiment.recommend != "best":
        yield Unread(experiment, "extra_searches", "Experiment.recommend is not 'best'")
    for side in Side:
        if experiment.escalation and side not in experiment.oracles:
            yield Unread(experiment.escalation, side, f"the {side} has no oracle")
    suites = [x for x in parts_of(experiment) if isinstance(x, Suite)]
    yield from _in_any_command(experiment, suites, Side)


def in_audit(
    experiment: Experiment, *, named: Sequence[str], seeds_listed: bool = False
) -> Iterator[Unread]:
    """named: the texts given to --defence."""
    if seeds_listed:
        yield Unread(experiment, "seed", "--seeds lists the seeds")
    game, suite = experiment.game, experiment.suite or Suite()
    controls = game.configured_controls(Side.DEFENDER)
    if named:
        why = "audit plays only what --defence names. A rule takes its settings as in 'Krum(f=3)'"
        yield Unread(experiment, "trained_defences", why)
        yield from _holding(game, (*_opening(game, Side.DEFENDER), *controls), why)
        # An attacker may assume the config's rule, which is still not the audited one of its kind.
        rules = itertools.filterfalse(os.path.exists, named)
        words = {word for rule in rules for word in re.findall(r"\w+", rule)}
        for part in parts_of((*game.opening(Side.DEFENDER), *controls)):
            for name in hints_of(type(part)).keys() - words if part.kind in words else ():
                yield Unread(part, name, why, replaced=True, on=f"the audited {part.kind}")
    elif not experiment.trained_defences:
        yield from _holding(game, controls, "audit trains no defender")
    why = "audit only searches for attacks on given defences"
    yield from _besides(experiment, (*_SEARCH, "trained_defences"), why)
    if "learned" not in suite.forms:
        yield Unread(experiment, "attacker", "Suite.forms lacks 'learned'")
    yield from _in_any_command(experiment, [suite], [Side.ATTACKER])


def read_by_audit(experiment: Experiment) -> tuple[object, ...]:
    return tuple(getattr(experiment, x) for x in (*_SEARCH, "trained_defences"))


def in_respond(experiment: Experiment, side: Side, *, against: bool) -> Iterator[Unread]:
    """against: whether --against gives the opponents."""
    game, read = experiment.game, ["game", "seed", "scheme", "final_episodes", side]
    why = f"respond --side {side} only trains and measures the {side}'s response"
    # Such a scheme makes the opening opponents from their side's oracle and controls.
    if type(experiment.scheme).opening is not Scheme.opening:
        read += [side.other, "trained_defences"]
    elif side is Side.ATTACKER and experiment.trained_defences and not against:
        read += ["trained_defences"]
    else:
        idle = (*_opening(game, side), *game.configured_controls(side.other))
        if against:
            yield from _holding(game, _opening(game, side.other), "--against gives the opponents")
        yield from _holding(game, idle, why)
    yield from _besides(experiment, read, why)
    yield from _in_any_command(experiment, [], [side])


def in_evaluate(experiment: Experiment, *, recommended: bool) -> Iterator[Unread]:
    """recommended: whether the run has already chosen the defence that it recommends."""
    read = [*_SEARCH, "defender"]
    if not recommended:
        read += ["recommend", *["threshold", "extra_searches"] * (experiment.recommend == "best")]
    if experiment.resamples < 1000:
        yield Unread(experiment, "resamples", "evaluate draws at least 1,000 resamples")
    why = "evaluate only trains new responses, and measures the run's saved strategies"
    yield from _besides(experiment, (*read, "resamples"), why)
    yield from _in_any_command(experiment, [experiment.suite] if experiment.suite else [], [])


def in_heterogeneity(experiment: Experiment, *, trained: bool) -> Iterator[Unread]:
    """trained: whether the policy is trained, which the first opening defence does."""
    game, why = experiment.game, "heterogeneity only compares the game's clients"
    yield from _besides(experiment, ("game", "seed"), why)
    idle = [*_opening(game, Side.ATTACKER), *(x for y in Side for x in game.configured_controls(y))]
    yield from _holding(game, idle if trained else [*idle, *_opening(game, Side.DEFENDER)], why)


def _in_any_command(
    experiment: Experiment, suites: Collection[Suite], sides: Iterable[Side]
) -> Iterator[Unread]:
    """Yields what the experiment itself leaves unread, where these suites and sides train."""
    game = experiment.game
    for side in Side:
        if not game.takes_part(side):
            yield Unread(experiment, side, f"the {side} takes no part in this game")
    if not isinstance(game, Auditable):
        yield Unread(experiment, "tuner", "this game has no scripted attacks to tune")
    elif not any("tuned" in x.forms for x in suites):
        yield Unread(experiment, "tuner", "there is no Suite whose forms include 'tuned'")
    if isinstance(game, ExactGame):
        why = "this game's payoffs are computed, not sampled"
        yield from (Unread(experiment, x, why) for x in _EPISODES)
    for control in (x for x in parts_of(game) if isinstance(x, Control)):
        why = f"the {control.kind} that holds the object chooses that setting itself"
        yield from (Unread(*x, why, replaced=True) for x in control.chosen_settings())
    # A spare control's own settings get the fuller advice of `warn_of_unused_controls`.
    for side, control, why in spare_controls(experiment, sides):
        for part in list(parts_of(control))[1:]:
            yield from _besides(part, (), f"the {side}'s {control.kind} is not used: {why}")


def _besides(owner: Settings, read: Collection[str], why: str) -> Iterator[Unread]:
    return (Unread(owner, name, why) for name in hints_of(type(owner)) if name not in read)


def _holding(game: Game, idle: Iterable[Settings], why: str) -> Iterator[Unread]:
    """Yields the game's lists that hold nothing but these very objects."""
    ids = set(map(id, idle))
    for name, value in settings_of(game).items():
        if isinstance(value, tuple) and value and all(id(x) in ids for x in value):
            yield Unread(game, name, why)


def _opening(game: Game, side: Side) -> list[Settings]:
    """Returns a side's opening strategies with their parts, such as the rules that they play.

    It leaves out the defences where a fitted attacker may assume one, and so reads it in any case.
    """
    if side is Side.DEFENDER and isinstance(game, Auditable):
        attackers = (*game.opening(Side.ATTACKER), *game.yardsticks(Side.ATTACKER))
        if any(game.traits(x).fitted for x in attackers):
            return []
    return list(parts_of(tuple(game.opening(side))))
