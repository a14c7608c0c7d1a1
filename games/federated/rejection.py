"""Finds what a rule left out, by asking it again. So it works for any rule, the user's too."""

import numpy as np
import torch
from torch import Tensor

from double_oracle.arrays import Floats

from .round import Round
from .server import apply
from .tactics import Order, Orders

# A share of the update's own size, and the share of that nudge below which nothing came through.
_NUDGE = 1e-5
_NOTHING = 1e-3


def rejected(updates: Tensor, orders: Orders, now: Round) -> Floats:
    """For each update, the share of the result's coordinates that do not move when it is nudged:
    [episodes, clients]. That is 0 or 1 for a rule that selects, and between for one that trims."""
    finite = updates.isfinite().all(dim=2).numpy()
    shares = np.ones(finite.shape)
    for order in orders.orders:
        for pattern in np.unique(finite[order.rows], axis=0):
            alike = order.only((finite[order.rows] == pattern).all(axis=1))
            if pattern.any():
                at = np.ix_(alike.rows, pattern)
                shares[at] = _unmoved(torch.from_numpy(updates.numpy()[at]).double(), alike, now)
    return shares


def _unmoved(updates: Tensor, order: Order, now: Round) -> Floats:
    result, shares = apply(order, updates, now), np.empty(updates.shape[:2])
    sizes = updates.square().mean(dim=2, keepdim=True).sqrt()
    nudges = _NUDGE * torch.where(sizes > 0, sizes, _NUDGE)
    for slot in range(updates.shape[1]):
        nudged = updates.clone()
        nudged[:, slot] += nudges[:, slot]
        moves = (apply(order, nudged, now) - result).abs()
        shares[:, slot] = (moves <= _NOTHING * nudges[:, slot]).double().mean(dim=1)
    return shares
