"""How the training examples are dealt to the clients."""

from abc import ABC, abstractmethod

import numpy as np

from double_oracle.arrays import Integers
from double_oracle.settings import Settings


class Split(Settings, ABC):
    @abstractmethod
    def deal(
        self, labels: Integers, classes: int, clients: int, rng: np.random.Generator
    ) -> list[Integers]:
        """Each client's places in `labels`, which are already shuffled.

        The first clients are the attacker's, so a client's number must say nothing of its data.
        """


class Iid(Split, kind="Iid"):
    def deal(
        self, labels: Integers, classes: int, clients: int, rng: np.random.Generator
    ) -> list[Integers]:
        return np.array_split(np.arange(len(labels)), clients)
