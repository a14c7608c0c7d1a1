"""What the clients learn. Rules and attacks see it only as vectors of weights and updates."""

from abc import ABC, abstractmethod

from torch import Tensor

from double_oracle.arrays import Integers
from double_oracle.luck import Luck
from double_oracle.settings import Settings


class Federation(ABC):
    """A task with its data dealt out. Throughout, weights are [episodes, parameters]."""

    fingerprint: str

    @abstractmethod
    def initial(self, luck: Luck) -> Tensor:
        """Fresh weights."""

    @abstractmethod
    def client_updates(self, weights: Tensor, clients: Integers, luck: Luck) -> Tensor:
        """What honest `clients` [episodes, n] would send: [episodes, n, parameters]."""

    @abstractmethod
    def root_update(self, weights: Tensor) -> Tensor:
        """One step on the server's own data: [episodes, parameters]."""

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


class Task(Settings, ABC):
    @abstractmethod
    def deal(self, clients: int, malicious: int) -> Federation:
        """Clients are numbered from 0, and the first `malicious` of them are the attacker's."""
