"""Each client's own critic, and the advantages that it gives."""

import functools

import torch
from torch import Tensor

from .rollouts import Rollouts

_RIDGE = 1e-4


def advantages_of(rollouts: Rollouts, discount: float, trace: float) -> Tensor:
    """Generalised advantage estimates (Schulman et al. 2016): [learners, horizon, copies]."""
    rewards = rollouts.rewards
    values = fitted_values(rollouts.observations, discounted(rewards, discount))
    surprises = rewards - values
    surprises[:, :-1] += discount * values[:, 1:]
    return discounted(surprises, discount * trace)


def fitted_values(observations: Tensor, returns: Tensor) -> Tensor:
    """A least-squares fit to this batch, after Duan et al. (2016). It is never sent.

    Its features are the observations and their squares, those times the share of the episode that
    is left, and that share's first powers. So it needs no estimate beyond the horizon.
    """
    learners, horizon, copies = returns.shape
    left = (1 - torch.arange(horizon) / horizon)[:, None]
    state = torch.cat([observations, observations * observations], dim=1)
    powers = (left ** torch.arange(4)[:, None, None]).expand(learners, -1, -1, copies)
    features = torch.cat([state, state * left, powers], dim=1).flatten(2)
    products = (features @ features.mT).double()
    diagonal = products.diagonal(dim1=1, dim2=2)
    diagonal += _RIDGE * (diagonal + 1)
    fit = torch.linalg.solve_ex(products, (features @ returns.view(learners, -1, 1)).double())[0]
    values: Tensor = fit.float().mT @ features
    return values.view_as(returns)


def discounted(values: Tensor, factor: float) -> Tensor:
    """Each step's value plus the later ones', over [learners, horizon, copies]."""
    return _powers(values.shape[1], factor) @ values


@functools.lru_cache(maxsize=8)
def _powers(horizon: int, factor: float) -> Tensor:
    times = torch.arange(horizon)
    powers = (factor ** (times - times[:, None]).clamp(min=0).double()).triu()
    # Subnormal numbers are slow.
    return torch.where(powers > 1e-20, powers, 0).float()
