"""Matches a learner with one of a game's controls."""

from double_oracle.control import Control
from double_oracle.errors import UserError
from double_oracle.game import Game
from double_oracle.oracle import Oracle
from double_oracle.sides import Side
from double_oracle.spaces import Box, Space


def control_for(oracle: Oracle, spaces: tuple[type[Space], ...], game: Game, side: Side) -> Control:
    """The side's first control whose space is of one of these types."""
    controls = game.controls(side)
    name = f"{oracle.kind or type(oracle).__name__} cannot play the {side} of {game.name}"
    for control in controls:
        space = control.space
        if isinstance(space, spaces):
            if isinstance(space, Box) and (space.low is None or space.high is None):
                raise UserError(f"{name}: its Box of actions needs both low and high.")
            return control
    offered = " and ".join(sorted({type(control.space).__name__ for control in controls})) or "no"
    raise UserError(
        f"{name}: it needs {' or '.join(space.__name__ for space in spaces)} actions, and that "
        f"side's controls offer {offered} actions. Choose another oracle, or add such a control."
    )


def scale_of(box: Box) -> tuple[float, float]:
    """The centre and half-width of a box that `control_for` has accepted."""
    assert box.low is not None
    assert box.high is not None
    return (box.high + box.low) / 2, (box.high - box.low) / 2
