"""How far one seat's action moves another's policy (Jaques et al. 2019)."""

from typing import Literal

import torch
from torch import Tensor

Divergence = Literal["kl", "js", "pmi"]

_TINY = 1e-30


def influence_on(
    answers: Tensor, own: Tensor, taken: Tensor, answered: Tensor, divergence: Divergence
) -> Tensor:
    """An influencer's influence on a team-mate, in nats: [...], which all arguments broadcast to.

    answers: [its options, ..., the mate's options], the mate's policy after each of its actions.
    own: [its options, ...], its own policy.
    taken, answered: [...], what the two did. Only "pmi" looks at the second.
    """
    marginal = (own[..., None] * answers).sum(dim=0)
    actual = answers.gather(0, taken[..., None].expand_as(marginal)[None])[0]
    if divergence == "pmi":
        at = answered.expand(marginal.shape[:-1])[..., None]
        return _log_ratio(actual, marginal).gather(-1, at)[..., 0]
    if divergence == "kl":
        return _kl(actual, marginal)
    middle = (actual + marginal) / 2
    return (_kl(actual, middle) + _kl(marginal, middle)) / 2


def _kl(p: Tensor, q: Tensor) -> Tensor:
    return (p * _log_ratio(p, q)).sum(dim=-1).clamp(min=0)


def _log_ratio(p: Tensor, q: Tensor) -> Tensor:
    return torch.log(p.clamp(min=_TINY) / q.clamp(min=_TINY))
