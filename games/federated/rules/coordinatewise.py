"""Rules that treat each coordinate on its own, and the quick sorting that they share."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from double_oracle.base.checking import Natural

from .. import _kernels
from ..geometry import LARGE_BLOCK, array_of, mean_of, suit_kernels
from ..tactics import BatchedSettings
from .base import Rule, Server, by_value, capped_for_clients

# Values per client in a block: enough to hide the cost of a call, and few enough for the cache.
_BLOCK = 1 << 15
# A sorting network's n log² n comparisons lose to torch.sort beyond about this many clients.
# On a GPU each comparison would be a call of its own.
_MOST_FOR_A_NETWORK = 256


class Mean(Rule, kind="Mean"):
    """FedAvg with equal weights: the plain mean of the updates, which is no defence."""

    ISOTROPIC = True

    def aggregate(self, updates: Tensor, knobs: BatchedSettings, server: Server) -> Tensor:
        return mean_of(updates, np.ones(updates.shape[:2], dtype=bool))

    def words(self, knobs: Mapping[str, str]) -> str:
        return "the mean"


class Median(Rule, kind="Median"):
    """The coordinate-wise median (Yin et al. 2018). Of an even count it averages the middle two."""

    def aggregate(self, updates: Tensor, knobs: BatchedSettings, server: Server) -> Tensor:
        return trimmed_mean(updates, (updates.shape[1] - 1) // 2)

    def f_among(self, clients: int) -> int:
        return (clients - 1) // 2

    def words(self, knobs: Mapping[str, str]) -> str:
        return "the median"


class TrimmedMean(Rule, kind="TrimmedMean"):
    """Each coordinate's mean without its `k` lowest and `k` highest values (Yin et al. 2018)."""

    KNOBS = ("k",)
    k: Natural = 2
    label = "trimmed-mean"

    def check(self, clients: int) -> None:
        self.require_clients("k", clients)

    def f_among(self, clients: int) -> int:
        return self.k

    def aggregate(self, updates: Tensor, knobs: BatchedSettings, server: Server) -> Tensor:
        ks = capped_for_clients(knobs["k"], updates.shape[1])
        return by_value(updates, ks, lambda some, k, _: trimmed_mean(some, k))

    def words(self, knobs: Mapping[str, str]) -> str:
        return f"the trimmed mean with k = {knobs['k']}"


class MeanAroundMedian(Rule, kind="MeanAroundMedian"):
    """Each coordinate's mean of the n - f values nearest its median (Xie et al. 2018)."""

    KNOBS = ("f",)
    f: Natural = 2
    label = "mean-around-median"

    def check(self, clients: int) -> None:
        self.require_clients("f", clients)

    def aggregate(self, updates: Tensor, knobs: BatchedSettings, server: Server) -> Tensor:
        fs = capped_for_clients(knobs["f"], updates.shape[1])
        return by_value(updates, fs, lambda some, f, _: mean_around_median(some, f))

    def words(self, knobs: Mapping[str, str]) -> str:
        return f"the mean around the median with f = {knobs['f']}"


def trimmed_mean(updates: Tensor, k: int) -> Tensor:
    """Returns each coordinate's mean over clients, without its k lowest and k highest values."""
    if not suit_kernels(updates) or updates.shape[1] > _MOST_FOR_A_NETWORK:
        return _mean_of_kept(updates, lambda ranked: ranked[k : len(ranked) - k])
    found = updates.new_empty(len(updates), 3 if updates.requires_grad else 1, updates.shape[2])
    _kernels.updates.trimmed_mean(
        array_of(updates), network_for(updates.shape[1]), k, found.numpy()
    )
    return _with_gradient(updates, found)


def mean_around_median(updates: Tensor, dropped: int) -> Tensor:
    """Returns each coordinate's mean without the values farthest from its median.

    Of two values that are equally far, the lower one stays.
    """

    def keep(ranked: Sequence[Tensor]) -> Sequence[Tensor]:
        n, size = len(ranked), len(ranked) - dropped
        median = (ranked[(n - 1) // 2] + ranked[n // 2]) / 2
        # The nearest values are consecutive: slide a window up while that brings a nearer one in.
        window = list(ranked[:size])
        for low in range(dropped):
            slides = (median - ranked[low]).gt_(ranked[low + size] - median)
            # At weights 0 and 1 lerp is exact, and faster than torch.where.
            window[low % size] = window[low % size].lerp(ranked[low + size], slides)
        return window

    return _mean_of_kept(updates, keep)


def _mean_of_kept(updates: Tensor, keep: Callable[[Sequence[Tensor]], Sequence[Tensor]]) -> Tensor:
    """Averages the consecutive values that `keep` picks, in any order, from the sorted ones."""
    width = max(1, (_BLOCK if updates.is_cpu else LARGE_BLOCK) // len(updates))
    blocks = []
    for block in torch.split(updates.detach(), width, dim=2):
        kept = keep(sorted_rows(block))
        found = [functools.reduce(torch.add, kept) / len(kept)]
        if updates.requires_grad:
            found += [functools.reduce(x, kept) for x in (torch.minimum, torch.maximum)]
        blocks.append(torch.stack(found, dim=1))
    return _with_gradient(updates, torch.cat(blocks, dim=2))


def _with_gradient(updates: Tensor, found: Tensor) -> Tensor:
    """Returns the mean. found: [episodes, 3, parameters], it and the lowest and highest kept."""
    if not updates.requires_grad:
        return found[:, 0].contiguous()
    tracked: Tensor = _MeanBetween.apply(updates, found)  # type: ignore[no-untyped-call]
    return tracked


class _MeanBetween(torch.autograd.Function):
    """Attaches the gradient to a given mean of the values in [low, high]. Tied values share it."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, found: Tensor) -> Tensor:
        ctx.save_for_backward(values, found)
        return found[:, 0].clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        values, found = ctx.saved_tensors
        if suit_kernels(values, gradient):
            shares = values.new_empty(values.shape)
            _kernels.updates.share_gradient(*map(array_of, (values, found, gradient, shares)))
            return shares, None
        counted = torch.maximum(values, found[:, 1:2]).clamp_(max=found[:, 2:]).eq_(values)
        return counted * (gradient / counted.sum(dim=1))[:, None], None


def sorted_rows(block: Tensor) -> Sequence[Tensor]:
    """Returns each coordinate's lowest value, its second lowest, and so on."""
    if block.shape[1] > _MOST_FOR_A_NETWORK or not block.is_cpu:
        return block.sort(dim=1).values.unbind(1)
    rows = list(block.transpose(0, 1).clone(memory_format=torch.contiguous_format))
    spare = torch.empty_like(rows[0])
    for low, high in _network(len(rows)):
        torch.minimum(rows[low], rows[high], out=spare)
        torch.maximum(rows[low], rows[high], out=rows[high])
        rows[low], spare = spare, rows[low]
    return rows


@functools.cache
def network_for(n: int) -> np.ndarray:
    """Returns the sorting network for a kernel: [pairs, 2]."""
    return np.array(_network(n), dtype=np.int64).reshape(-1, 2)


@functools.cache
def _network(n: int) -> list[tuple[int, int]]:
    """Returns the pairs that Batcher's merge exchange compares (Knuth, volume 3, 5.2.2M)."""
    powers = [1 << bit for bit in reversed(range((n - 1).bit_length()))]
    pairs = []
    for p in powers:
        for gap, side in [(p, 0), *((q - p, p) for q in powers if q > p)]:
            pairs += [(i, i + gap) for i in range(n - gap) if i & p == side]
    return pairs
