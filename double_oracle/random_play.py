"""Drawing among discrete options, and the strategy that draws evenly."""

import torch
from torch import Tensor

from double_oracle.arrays import Floats
from double_oracle.checking import Count
from double_oracle.luck import Luck
from double_oracle.strategy import Observation, Policy, Strategy


def draw(weights: Tensor, points: Floats) -> Tensor:
    """One option for each of `points` [...], which are uniform. weights: [..., options]."""
    totals = weights.double().cumsum(dim=-1)
    marks = torch.from_numpy(points).to(totals)[..., None] * totals[..., -1:]
    return (totals[..., :-1] <= marks).sum(dim=-1)


class RandomPlay(Strategy, kind="RandomPlay", configurable=False):
    """Every seat takes one of the first `options` actions, evenly among the legal ones."""

    options: Count

    def start(self, luck: Luck) -> Policy:
        def choose(seen: Observation) -> Tensor:
            return draw(self.chances(seen), luck.uniform(seen.features.shape[1]))

        return lambda view: choose(view.observation)

    def chances(self, seen: Observation) -> Tensor:
        legal = torch.ones(*seen.features.shape[:2], self.options)
        if seen.mask is not None:
            legal *= seen.mask[..., : self.options]
        return legal / legal.sum(dim=2, keepdim=True).clamp(min=1)

    @property
    def label(self) -> str:
        return "random" if self.options > 1 else "idle"

    def describe(self) -> str:
        return "Acts at random" if self.options > 1 else "Has no choice"
