"""Batched arithmetic on updates [episodes, clients, parameters]."""

import numpy as np
import torch
from torch import Tensor

from double_oracle.arrays import Floats

# Below this ratio of squared distance to squared length, float32 products keep under 4 digits.
_CROWDED = 1e-2


def squared_distances(updates: Tensor) -> Floats:
    """Between every two clients: [episodes, clients, clients]."""
    products = (updates @ updates.mT).double().numpy()
    lengths = np.diagonal(products, axis1=1, axis2=2)
    sums = lengths[:, :, None] + lengths[:, None, :]
    distances: Floats = np.maximum(sums - products - products.swapaxes(1, 2), 0)
    # The distance between close updates is lost in the rounding of their lengths. Such pairs are
    # few, mostly colluding clients, and are measured directly.
    episodes, first, second = np.nonzero(np.triu(distances < _CROWDED * sums, k=1))
    for e, i, j in zip(episodes.tolist(), first.tolist(), second.tolist(), strict=True):
        gap = updates[e, i] - updates[e, j]
        distances[e, i, j] = distances[e, j, i] = float(gap @ gap)
    return distances


def weighted_sum(updates: Tensor, weights: Floats) -> Tensor:
    """weights: [episodes, clients]. Returns [episodes, parameters]."""
    return (torch.as_tensor(weights).to(updates).unsqueeze(1) @ updates)[:, 0]
