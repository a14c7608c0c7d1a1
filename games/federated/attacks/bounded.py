"""Attacks that go as far from the mean as honest updates do (Shejwalkar and Houmansadr 2021)."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from double_oracle.arrays import Floats
from double_oracle.checking import Positive

from ..tactics import Knobs
from .base import Informed, scale
from .intel import Intel
from .spread import Spread


class Bounded(Informed, ABC):
    """The honest mean plus `gain` times the longest step that a bound allows.

    against: the step is opposite the honest "deviation", the "mean", or the mean's "sign".
    """

    KNOBS = ("gain",)
    gain: Positive = 1.0
    against: Literal["deviation", "mean", "sign"] = "deviation"

    def strengths(self) -> Mapping[str, tuple[float, float]]:
        return {"gain": (0.1, 10)}

    def craft(self, intel: Intel, knobs: Knobs) -> Tensor:
        spread = Spread(*intel.known(self.knows))
        if self.against == "deviation":
            direction = spread.deviation()
        else:
            direction = spread.mean.sign() if self.against == "sign" else spread.mean.clone()
        length = direction.square().sum(dim=1).double().sqrt().cpu().numpy()
        scale(direction, -1 / np.where(length > 0, length, np.inf))
        with np.errstate(invalid="ignore", over="ignore"):
            return spread.mean + scale(direction, knobs["gain"] * self.reach(spread, direction))

    @abstractmethod
    def reach(self, spread: Spread, direction: Tensor) -> Floats:
        """The longest step [episodes] along the unit `direction` [episodes, parameters]."""

    def _settings(self, knobs: Mapping[str, str]) -> str:
        return f"against the {self.against} with gain {knobs['gain']}, {self.source}"


class MinMax(Bounded, kind="MinMax"):
    """Is no further from any honest update than two of them are from each other."""

    def reach(self, spread: Spread, direction: Tensor) -> Floats:
        products = spread.products()
        squares = np.diagonal(products, axis1=1, axis2=2)
        # An unknown update stands at the mean. That is within the others' hull, so it neither
        # widens the diameter nor shortens the step.
        diameter = (squares[:, :, None] + squares[:, None, :] - 2 * products).max(axis=(1, 2))
        along = (direction[:, None] @ spread.offsets.mT)[:, 0].double().cpu().numpy()
        # For each offset, the larger root g of |g direction - offset|^2 = diameter.
        roots = along + np.sqrt(np.maximum(along**2 + diameter[:, None] - squares, 0))
        reach: Floats = np.maximum(roots.min(axis=1), 0)
        return reach

    @property
    def label(self) -> str:
        return "min-max"

    def words(self, knobs: Mapping[str, str]) -> str:
        return f"Min-Max {self._settings(knobs)}"


class MinSum(Bounded, kind="MinSum"):
    """Its squared distances to the honest updates sum to no more than those of one of them."""

    def reach(self, spread: Spread, direction: Tensor) -> Floats:
        # That sum depends only on the distance from the mean, so the longest offset sets the bound.
        squares = torch.stack([x.square().sum(dim=1) for x in spread.offsets.unbind(dim=1)])
        return squares.amax(dim=0).double().sqrt().cpu().numpy()

    @property
    def label(self) -> str:
        return "min-sum"

    def words(self, knobs: Mapping[str, str]) -> str:
        return f"Min-Sum {self._settings(knobs)}"
