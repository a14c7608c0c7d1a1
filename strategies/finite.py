"""Stops a learner before a broken reward can decide which policy it keeps."""

from torch import Tensor

from double_oracle.errors import UserError
from double_oracle.oracle import Request


def check_finite(rewards: Tensor, request: Request) -> None:
    """rewards: or sums of them, of any shape."""
    if not rewards.isfinite().all():
        raise UserError(
            f"{request.game.name} gave a reward that is not finite, while the {request.side} "
            "trained. Correct the game's rewards."
        )
