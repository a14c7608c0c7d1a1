"""What an attack must offer, and what it may use."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from double_oracle.arrays import Integers
from double_oracle.luck import Luck

from ..geometry import weighted_sum
from ..round import Round
from ..tactics import Knobs, Tactic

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
        """What the malicious clients send. None is their honest work.

        [episodes, parameters] if all send the same. Otherwise [episodes, clients, parameters],
        of which only the malicious clients' places are read.
        """

    @property
    def knowledge(self) -> Knowledge:
        """The most that it uses: its "own" clients' data, or "all" updates or the server's data."""
        return "own"

    def strengths(self) -> Mapping[str, tuple[float, float]]:
        """The knobs that an audit tunes, with their ranges."""
        return {}
