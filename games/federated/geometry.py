"""Batched arithmetic on updates [episodes, clients, parameters]."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from double_oracle.arrays import Floats

# Longer updates could overflow float32 in their squared distances.
ORDINARY_LENGTH = 1e15
# Below this ratio of squared distance to squared length, float32 products keep under 4 digits.
_CROWDED = 1e-2
# Coordinates. A block of ten clients fits the cache, and a large model is never copied whole.
_BLOCK = 8192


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


def blocks(updates: Tensor) -> Iterator[tuple[int, slice, Tensor]]:
    """Each episode's number, some coordinates, and those of its updates: [clients, coordinates].

    They come as float64, in which no square of a float32 number overflows or vanishes.
    """
    for episode, rows in enumerate(updates):
        for start in range(0, rows.shape[1], _BLOCK):
            span = slice(start, start + _BLOCK)
            yield episode, span, rows[:, span].double()


def inner_products(updates: Tensor) -> Floats:
    """Between every two clients, in float64 throughout: [episodes, clients, clients]."""
    products = np.zeros((*updates.shape[:2], updates.shape[1]))
    for episode, _, block in blocks(updates):
        products[episode] += (block @ block.T).numpy()
    return products


def lengths_of(updates: Tensor, origin: Tensor | None = None) -> Floats:
    """From zero or from `origin` [episodes, parameters], in float64: [episodes, clients]."""
    squares = np.zeros(updates.shape[:2])
    for episode, span, block in blocks(updates):
        gaps = block if origin is None else block - origin[episode, span].double()
        squares[episode] += torch.linalg.vector_norm(gaps, dim=1).numpy() ** 2
    return np.sqrt(squares)


def mix(updates: Tensor, weights: Floats) -> Tensor:
    """Weighted sums: weights [episodes, ..., clients] give [episodes, ..., parameters].

    Unlike `weighted_sum` it goes by episode, so even its rounding is the same in every batch.
    """
    episodes, n, parameters = updates.shape
    factors = torch.as_tensor(weights).to(updates).reshape(episodes, -1, n)
    sums = updates.new_empty(episodes, factors.shape[1], parameters)
    for left, right, out in zip(factors, updates, sums, strict=True):
        # Written in place, the product's rounding would depend on how `out` is aligned.
        out.copy_(left @ right)
    return sums.view(*weights.shape[:-1], parameters)


def mean_of(updates: Tensor, chosen: NDArray[np.bool_]) -> Tensor:
    """chosen: [episodes, ..., clients], with at least one client in each row."""
    return mix(updates, chosen / chosen.sum(axis=-1, keepdims=True))
