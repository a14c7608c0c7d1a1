"""Giving one honest client too much weight."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ..tactics import Knobs
from .base import Informed
from .intel import Intel, Mask
from .spread import Spread

# Two updates lie equally far from their mean, and rounding must not choose between them.
_TIED = 1 - 1e-4


class Mimic(Informed, kind="Mimic"):
    """Every client sends a copy of one honest update (Karimireddy et al. 2022).

    target: the "outlier", furthest along the direction of greatest variance, or the "first".
    """

    target: Literal["outlier", "first"] = "outlier"

    def craft(self, intel: Intel, knobs: Knobs) -> Tensor:
        updates, mask = intel.known(self.knows)
        if self.target == "outlier":
            mask = _outliers(Spread(updates.clone(), mask))
        return updates[torch.arange(len(updates)), torch.from_numpy(mask.argmax(axis=1))]

    def words(self, knobs: Mapping[str, str]) -> str:
        return f"Mimic of the {self.target}, {self.source}"


def _outliers(spread: Spread) -> Mask:
    # The top eigenvector of the products is proportional to the offsets along that direction.
    _, vectors = np.linalg.eigh(np.nan_to_num(spread.products(), posinf=0, neginf=0))
    reach = np.abs(vectors[:, :, -1]) * spread.mask
    outliers: Mask = spread.mask & (reach >= _TIED * reach.max(axis=1, keepdims=True))
    return outliers
