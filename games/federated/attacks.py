"""What the malicious clients send."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from double_oracle.arrays import Integers
from double_oracle.checking import Count, Positive
from double_oracle.luck import Luck

from .geometry import weighted_sum
from .round import Round
from .tactics import Knobs, Tactic

Knowledge = Literal["own", "all"]


class Intel:
    """What an attack may use, for those episodes of a round in which it has clients."""

    def __init__(self, round_: Round, updates: Tensor, rows: Integers) -> None:
        self._round, self._updates, self._rows = round_, updates, rows
        self.federation = round_.federation
        self.luck: Luck = round_.luck.fork("attack")[rows]

    @property
    def weights(self) -> Tensor:
        """The global weights: [episodes, parameters]."""
        return self._round.weights[torch.from_numpy(self._rows)]

    def mean(self, knows: Knowledge) -> Tensor:
        """The mean honest update, or that of what its own clients would honestly send."""
        own = self._round.malicious
        known = own if knows == "own" else ~own | own.all(axis=1, keepdims=True)
        shares = known / np.maximum(known.sum(axis=1, keepdims=True), 1)
        return weighted_sum(self._updates, shares)[torch.from_numpy(self._rows)]


class Attack(Tactic, ABC):
    @abstractmethod
    def craft(self, intel: Intel, knobs: Knobs) -> Tensor | None:
        """What every malicious client sends, [episodes, parameters]. None is their honest work."""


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

    def craft(self, intel: Intel, knobs: Knobs) -> Tensor:
        mean = intel.mean(self.knows)
        return mean * torch.as_tensor(-knobs["epsilon"]).to(mean)[:, None]

    def words(self, knobs: Mapping[str, str]) -> str:
        source = "seeing every honest update" if self.knows == "all" else "from its own data"
        return f"IPM with epsilon {knobs['epsilon']}, {source}"


class Reversal(Attack, kind="Reversal"):
    """Trains for `steps` on the attacker's own data, and sends minus `gain` times the change.

    From Li, Sun and Zheng 2022. If training diverges, the last finite step counts.
    """

    KNOBS = ("gain", "steps")
    gain: Positive = 1.0
    steps: Count = 1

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
