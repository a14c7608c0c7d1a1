"""Attacks that train on the attacker's own data."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from double_oracle.checking import Count, Positive

from ..tactics import Knobs
from .base import Attack, Intel


class Reversal(Attack, kind="Reversal"):
    """Trains for `steps` on the attacker's own data, and sends minus `gain` times the change.

    From Li, Sun and Zheng 2022. If training diverges, the last finite step counts.
    """

    KNOBS = ("gain", "steps")
    gain: Positive = 1.0
    steps: Count = 1

    def strengths(self) -> Mapping[str, tuple[float, float]]:
        return {"gain": (0.1, 10), "steps": (1, 5)}

    def craft(self, intel: Intel, knobs: Knobs) -> Tensor:
        start = intel.weights
        change = torch.zeros_like(start)
        training = np.arange(len(start))
        for step in range(int(knobs["steps"].max())):
            training = training[knobs["steps"][training] > step]
            if not len(training):
                break
            at, luck = torch.from_numpy(training), intel.luck.fork(step)[training]
            so_far = change[at]
            further = so_far + intel.federation.proxy_update(start[at] + so_far, luck)
            finite = further.sum(dim=1).isfinite()
            change[at] = further if finite.all() else torch.where(finite[:, None], further, so_far)
            training = training[finite.numpy()]
        return change * torch.as_tensor(-knobs["gain"]).to(change)[:, None]

    def words(self, knobs: Mapping[str, str]) -> str:
        return f"Reversal with gain {knobs['gain']} and steps {knobs['steps']}"
