"""The state of a batch of federations at the start of a round."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from double_oracle.arrays import Integers
from double_oracle.luck import Luck

from .task import Federation


@dataclass(frozen=True, kw_only=True)
class Round:
    """weights, last_step: [episodes, parameters]. clients, malicious: [episodes, per round]."""

    federation: Federation
    number: int
    weights: Tensor
    last_step: Tensor
    clients: Integers
    malicious: NDArray[np.bool_]
    luck: Luck

    @functools.cached_property
    def root_update(self) -> Tensor:
        return self.federation.root_update(self.weights, self.luck.fork("root"))
