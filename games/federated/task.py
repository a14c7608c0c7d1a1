"""What the clients learn. Rules and attacks see it only as vectors of weights and updates."""

from abc import ABC, abstractmethod
from typing import Self

from torch import Tensor

from double_oracle.arrays import Integers
from double_oracle.luck import Luck
from double_oracle.settings import Settings


class Federation(ABC):
    """A task with its data dealt out. Throughout, weights are [episodes, parameters].

    rate: the learning rate of every step below.
    last_layer: where the model's output layer lies among the parameters.
    """

    fingerprint: str
    rate: float
    last_layer: slice

    @abstractmethod
    def initial(self, luck: Luck) -> Tensor:
        """Fresh weights."""

    @abstractmethod
    def client_updates(
        self, weights: Tensor, clients: Integers, luck: Luck, *, flipped: bool = False
    ) -> Tensor:
        """What honest `clients` [episodes, n] would send: [episodes, n, parameters].

        flipped: they learn the opposite of what their data say.
        """

    @abstractmethod
    def root_update(self, weights: Tensor, luck: Luck, *, guessed: bool = False) -> Tensor:
        """One step on the server's own data: [episodes, parameters].

        guessed: on as many of the attacker's own examples instead.
        """

    @abstractmethod
    def root_loss(self, weights: Tensor) -> Tensor:
        """The loss on the server's own data: [episodes]."""

    @abstractmethod
    def proxy_update(self, weights: Tensor, luck: Luck) -> Tensor:
        """One step on the malicious clients' pooled data: [episodes, parameters]."""

    @abstractmethod
    def proxy_fit(self, weights: Tensor, luck: Luck) -> tuple[Tensor, Tensor]:
        """The loss and the score on a batch of that pool: [episodes] each."""

    @abstractmethod
    def score(self, weights: Tensor, *, test: bool) -> Tensor:
        """What the defender wants high, on the validation or the test data: [episodes]."""

    @abstractmethod
    def loss(self, weights: Tensor, *, test: bool) -> Tensor:
        """The loss on the same data: [episodes]."""

    def while_attacker_trains(self) -> Self:
        """The federation in which episode numbers count the attacker's training episodes."""
        return self


class Task(Settings, ABC):
    @abstractmethod
    def deal(self, clients: int, malicious: int) -> Federation:
        """Clients are numbered from 0, and the first `malicious` of them are the attacker's."""
