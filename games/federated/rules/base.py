"""What an aggregation rule must offer, and what it may use."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from double_oracle.arrays import Integers
from double_oracle.luck import Luck

from ..round import Round
from ..tactics import Knobs, Tactic


class Server:
    """What the server knows besides the updates, for some episodes of a round."""

    def __init__(self, round_: Round, rows: Integers) -> None:
        self._round, self._rows = round_, rows

    @property
    def luck(self) -> Luck:
        """The same streams at every call, so fork them by the rule's name."""
        return self._round.luck.fork("server")[self._rows]

    @property
    def root_update(self) -> Tensor:
        """One step on the root set: [episodes, parameters]."""
        return self._round.root_update[torch.from_numpy(self._rows)]

    @property
    def last_step(self) -> Tensor:
        """What the previous round added to the weights; 0 in the first: [episodes, parameters]."""
        return self._round.last_step[torch.from_numpy(self._rows)]


class Rule(Tactic, ABC):
    @abstractmethod
    def aggregate(self, updates: Tensor, knobs: Knobs, server: Server) -> Tensor:
        """[episodes, clients, parameters] to [episodes, parameters], leaving `updates` as it is.

        Every update is finite, and huge ones come as float64. Since others were dropped, there
        may be fewer clients than the rule was checked for, though at least one.
        """

    def check(self, clients: int) -> None:
        """Refuses settings that are impossible with so many clients a round."""
