"""Applies the defender's orders to a round's updates."""

import numpy as np
import torch
from torch import Tensor

from .geometry import ORDINARY_LENGTH
from .round import Round
from .rules import Rule, Server
from .tactics import Order, Orders


def aggregate(updates: Tensor, orders: Orders, now: Round) -> Tensor:
    """[episodes, clients, parameters] to [episodes, parameters].

    No rule sees an update that is not finite. With none left, the result is zero.
    """
    ordinary = (torch.linalg.vector_norm(updates, dim=2) < ORDINARY_LENGTH).all(dim=1).numpy()
    if ordinary.all() and len(orders.orders) == 1:
        return apply(orders.orders[0], updates, now)
    result = torch.zeros_like(updates[:, 0])
    for order in orders.orders:
        usual = order.only(ordinary[order.rows])
        if len(usual.rows):
            at = torch.from_numpy(usual.rows)
            result[at] = apply(usual, updates.index_select(0, at), now)
        for place in np.flatnonzero(~ordinary[order.rows]):
            row = int(order.rows[place])
            finite = [update for update in updates[row] if update.isfinite().all()]
            if finite:
                result[row] = apply(order.only(np.array([place])), _stacked(finite), now)[0]
    return result


def _stacked(updates: list[Tensor]) -> Tensor:
    """One episode: [1, clients, parameters]. If any is huge, in float64 with no float32 copy."""
    huge = any(not torch.linalg.vector_norm(x) < ORDINARY_LENGTH for x in updates)
    kind = torch.float64 if huge else updates[0].dtype
    stack = updates[0].new_empty(1, len(updates), len(updates[0]), dtype=kind)
    for place, update in enumerate(updates):
        stack[0, place] = update
    return stack


def apply(order: Order, updates: Tensor, now: Round) -> Tensor:
    if not isinstance(order.tactic, Rule):
        raise TypeError(f"The defender played {order.tactic.label}, which is no rule.")
    return order.tactic.aggregate(updates, order.knobs, Server(now, order.rows))
