"""Matches a learner with one of a game's controls."""

from abc import ABC
from typing import ClassVar

from double_oracle.control import Control
from double_oracle.errors import UserError
from double_oracle.game import Game
from double_oracle.oracle import Oracle, Request
from double_oracle.sides import Side
from double_oracle.spaces import Box, Space


class ControlOracle(Oracle, ABC):
    """An oracle that plays through any control whose space is one of `SPACES`."""

    SPACES: ClassVar[tuple[type[Space], ...]]

    def supports(self, control: Control) -> bool:
        return isinstance(control.space, self.SPACES)

    def check(self, game: Game, side: Side) -> None:
        self._first_control(game, side)

    def control_for(self, request: Request) -> Control:
        return request.control or self._first_control(request.game, request.side)

    def _first_control(self, game: Game, side: Side) -> Control:
        controls = game.controls(side)
        name = f"{self.kind or type(self).__name__} cannot play the {side} of {game.name}"
        for control in filter(self.supports, controls):
            space = control.space
            if isinstance(space, Box) and (space.low is None or space.high is None):
                raise UserError(f"{name}: its Box of actions needs both low and high.")
            return control
        offered = " and ".join(sorted({type(x.space).__name__ for x in controls})) or "no"
        raise UserError(
            f"{name}: it needs {' or '.join(x.__name__ for x in self.SPACES)} actions, and that "
            f"side's controls offer {offered} actions. Choose another oracle, or add a control."
        )


def scale_of(box: Box) -> tuple[float, float]:
    """The centre and half-width of a box that an oracle has accepted."""
    assert box.low is not None
    assert box.high is not None
    return (box.high + box.low) / 2, (box.high - box.low) / 2
