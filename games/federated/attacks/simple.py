"""Attacks that need no training and no search."""

from collections.abc import Mapping

import torch
from torch import Tensor

from double_oracle.checking import Positive

from ..tactics import Knobs
from .base import Attack, Intel, Knowledge


class NoAttack(Attack, kind="NoAttack"):
    def craft(self, intel: Intel, knobs: Knobs) -> None:
        return None

    @property
    def label(self) -> str:
        return "no-attack"

    def words(self, knobs: Mapping[str, str]) -> str:
        return "No attack"


class IPM(Attack, kind="IPM"):
    """Inner-product manipulation: minus `epsilon` times the mean honest update (Xie et al. 2019).

    knows: "all" sees every honest update; "own" estimates their mean from its own clients.
    """

    KNOBS = ("epsilon",)
    epsilon: Positive = 0.5
    knows: Knowledge = "all"

    @property
    def knowledge(self) -> Knowledge:
        return self.knows

    def strengths(self) -> Mapping[str, tuple[float, float]]:
        return {"epsilon": (0.1, 100)}

    def craft(self, intel: Intel, knobs: Knobs) -> Tensor:
        mean = intel.mean(self.knows)
        return mean * torch.as_tensor(-knobs["epsilon"]).to(mean)[:, None]

    def words(self, knobs: Mapping[str, str]) -> str:
        source = "seeing every honest update" if self.knows == "all" else "from its own data"
        return f"IPM with epsilon {knobs['epsilon']}, {source}"
