"""The contract that every game must keep, as a test."""

import copy
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from double_oracle.control import Control
from double_oracle.errors import UserError
from double_oracle.exact import ExactGame
from double_oracle.executors import pickling
from double_oracle.executors.answers import shared_message
from double_oracle.executors.threads import one_thread
from double_oracle.game import Episodes, Game, Step
from double_oracle.global_random import seeded
from double_oracle.luck import Luck
from double_oracle.random_play import RandomPlay
from double_oracle.sides import Side
from double_oracle.simulation import Match, simulate
from double_oracle.spaces import Box, Discrete, Seats, Subset
from double_oracle.strategy import Action, Observation, Policy, Strategy

_EPISODES = 5
# Batches of other sizes round differently, and a long episode may magnify that.
_COMPARED_STEPS = 10
_SAMPLED = 4000

_Players = Mapping[Side, Strategy]


def check_game(game: Game, *, seed: int = 0, most_steps: int = 10_000) -> None:
    """Plays a few episodes with each opening strategy and control, and raises UserError at the
    first breach. An exception from the game's own code passes as it is.

    most_steps: an episode must end within so many, if the game has no `horizon`.
    """
    _require(isinstance(game, Game), f"Give a Game object, such as MyGame(), not {game!r:.60}.")
    try:
        with one_thread(), torch.no_grad():
            _check(game, seed, game.horizon or most_steps)
    except _Breach as breach:
        raise UserError(f"{game.name} breaks the contract: {breach}") from None


class _Breach(UserError):
    pass


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise _Breach(problem)


def _check(game: Game, seed: int, limit: int) -> None:
    game.load()
    for side in Side:
        _require(isinstance(game.seats(side), Seats), f"seats({side}) must return Seats.")
        opening = game.opening(side)
        _require(
            isinstance(opening, list | tuple)
            and opening
            and all(isinstance(x, Strategy) for x in opening),
            f"opening({side}) must return a list of at least one Strategy.",
        )
        for strategy in opening:
            game.check(side, strategy)
    twin, luck = pickling.loads(shared_message(game)), Luck(seed, range(_EPISODES))
    for players in _pairings(game):
        with seeded(1):
            actions, rewards = _watched(game, players, luck, limit)
        with seeded(2):
            _check_repeats(game, twin, players, luck, actions, rewards)
    if isinstance(game, ExactGame):
        _check_exact(game, seed)


def _pairings(game: Game) -> Iterator[_Players]:
    """Everyone plays once. The last opening strategies are the opponents, as the first may idle."""
    usual = {side: game.opening(side)[-1] for side in Side}
    yield usual
    for side in Side:
        others = [*game.opening(side)[:-1], *game.yardsticks(side)]
        others += filter(None, [game.passive()] * (side is Side.ATTACKER))
        for control in game.controls(side):
            space = control.space
            _require(
                not isinstance(space, Box) or None not in (space.low, space.high),
                f"the {side}'s Box of actions needs both low and high.",
            )
            others.append(_Through(control=control))
        yield from (usual | {side: x} for x in others)


class _Through(Strategy):
    """Random choices, made as a learner makes them."""

    control: Control

    def start(self, luck: Luck) -> Policy:
        control, player = self.control, RandomPlay(space=self.control.space)
        return lambda view: control.apply(player.choose(control.sight(view), luck))


def _watched(
    game: Game, players: _Players, luck: Luck, limit: int
) -> tuple[list[dict[Side, Action]], Tensor]:
    """Checks all that the game shows and gives. Returns the actions, and `_paid` for them."""
    match, played, rewards = Match(game, players, luck), list[dict[Side, Action]](), []
    _require(isinstance(match.episodes, Episodes), "start(luck) must return Episodes.")
    seats, measures = {side: game.seats(side) for side in Side}, None
    while (live := match.live).any():
        _require(len(played) < limit, f"an episode was not done after {limit:,} steps.")
        for side in Side:
            _check_observation(match.episodes.observe(side), side, seats[side], live)
        actions = {side: match.act(side) for side in Side}
        played.append(copy.deepcopy(actions))
        step = match.episodes.step(actions)
        _check_step(step, seats, live)
        measures = set(step.measures) if measures is None else measures
        _require(set(step.measures) == measures, "every step must give the same measures.")
        rewards.append(_paid(step, live))
        match.live = live & ~step.done
    for side in Side:  # A learner looks once more, after the end.
        _check_observation(match.episodes.observe(side), side, seats[side], match.live)
    return played, torch.stack(rewards)


def _paid(step: Step, live: Tensor) -> Tensor:
    """[episodes, both sides' seats]."""
    rewards = torch.cat([step.rewards[side].double() for side in Side], dim=1)
    return torch.where(live[:, None], rewards, 0)


def _check_tensor(value: Any, what: str, axes: Mapping[str, int], kind: str) -> None:
    _require(isinstance(value, Tensor), f"{what} must be a tensor, not {type(value).__name__}.")
    wanted, found = list(axes.values()), list(value.shape)
    _require(
        found == wanted, f"{what} must have the shape [{', '.join(axes)}] = {wanted}, not {found}."
    )
    name = str(value.dtype).removeprefix("torch.")
    _require(name.startswith(kind), f"{what} must have the type {kind}, not {name}.")


def _check_observation(seen: Observation, side: Side, seats: Seats, live: Tensor) -> None:
    _require(isinstance(seen, Observation), f"observe({side}) must return an Observation.")
    axes, box, space = (
        {"episodes": len(live), "seats": seats.count},
        seats.observation,
        seats.action,
    )
    sizes = {f"size {axis}": size for axis, size in enumerate(box.shape, start=1)}
    _check_tensor(seen.features, what := f"the {side}'s features", axes | sizes, "float32")
    _require(seen.features.isfinite().all(), f"{what} must be finite, also after the end.")
    shown = seen.features[live]
    _require(box.low is None or (shown >= box.low).all(), f"{what} fell below {box.low}.")
    _require(box.high is None or (shown <= box.high).all(), f"{what} rose above {box.high}.")
    if seen.acting is not None:
        _check_tensor(seen.acting, f"the {side}'s acting", axes, "bool")
    if seen.visible is not None:
        _check_tensor(seen.visible, f"the {side}'s visible", axes | {"others": seats.count}, "bool")
    if seen.mask is not None and isinstance(space, Discrete | Subset):
        _check_tensor(seen.mask, f"the {side}'s mask", axes | {"size": space.size}, "bool")
        _require(
            isinstance(space, Subset) or seen.mask.any(dim=2)[live[:, None] & seen.turns].all(),
            f"the {side}'s mask leaves an acting seat no legal option.",
        )


def _check_step(step: Step, seats: Mapping[Side, Seats], live: Tensor) -> None:
    _require(isinstance(step, Step), "step(actions) must return a Step.")
    episodes = {"episodes": len(live)}
    for side in Side:
        _require(side in step.rewards, f"a step has no rewards for the {side}.")
        what, rewards = f"the {side}'s rewards", step.rewards[side]
        _check_tensor(rewards, what, episodes | {"seats": seats[side].count}, "float")
        _require(rewards[live].isfinite().all(), f"{what} must be finite.")
    _check_tensor(step.done, "done", episodes, "bool")
    if step.truncated is not None:
        _check_tensor(step.truncated, "truncated", episodes, "bool")
        _require(step.done[live & step.truncated].all(), "a truncated episode must be done too.")
    for name, values in step.measures.items():
        _check_tensor(values, f"the measure {name}", episodes, "")
        _require(values[live].isfinite().all(), f"the measure {name} must be finite.")


def _check_repeats(
    game: Game,
    twin: Game,
    players: _Players,
    luck: Luck,
    actions: list[dict[Side, Action]],
    rewards: Tensor,
) -> None:
    """rewards: [steps, episodes, seats], from the first time."""
    again = functools.partial(_rewards, steps=len(rewards))
    unwatched = again(Match(game, {}, luck), actions)
    _require(
        torch.equal(again(Match(twin, {}, luck), actions), unwatched),
        "the same luck and actions gave other rewards, in a copy such as a worker gets. Draw only "
        "from luck, and keep an episode's state in its Episodes.",
    )
    _require(
        torch.equal(unwatched, rewards),
        "observe changes what happens. It is called only when a strategy looks.",
    )
    names = " or ".join(x.label for x in players.values())
    _require(
        torch.equal(again(Match(game, players, luck)), rewards),
        f"{names} played otherwise on the same luck. A strategy too must draw only from its luck.",
    )
    for row in (0, len(luck) - 1):
        alone = _rewards(Match(game, players, luck[np.array([row])]), steps=_COMPARED_STEPS)
        among = rewards[: len(alone), row : row + 1]
        _require(
            alone.shape == among.shape and torch.allclose(alone, among, rtol=1e-3, atol=1e-5),
            "an episode went otherwise alone than in a batch. Look for a sum over the wrong axis, "
            "or a draw from luck that depends on the other episodes.",
        )


def _rewards(
    match: Match, actions: list[dict[Side, Action]] | None = None, *, steps: int
) -> Tensor:
    rewards: list[Tensor] = []
    while (live := match.live).any() and len(rewards) < steps:
        given = copy.deepcopy(actions[len(rewards)]) if actions else {}
        rewards.append(_paid(match.step(given), live))
    return torch.stack(rewards)


def _check_exact(game: ExactGame, seed: int) -> None:
    opening = {side: game.opening(side)[-1] for side in Side}
    for side in Side:
        players = opening | {side: game.best_response(side, opening[side.other])}
        exact, before = (np.array(game.expected(x)) for x in (players, opening))
        rounding = 1e-6 * max(1, *abs(exact))
        _require(
            exact[side.player] >= before[side.player] - rounding,
            f"the {side}'s best_response earns less than its opening strategy.",
        )
        played = simulate(game, players, Luck(seed, range(_SAMPLED))).payoffs
        margins = 5 * played.std(axis=1) / np.sqrt(_SAMPLED) + rounding
        _require(
            (abs(played.mean(axis=1) - exact) <= margins).all(),
            f"expected gives {exact.tolist()}, but episodes give {played.mean(axis=1).tolist()}.",
        )
