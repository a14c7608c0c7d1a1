"""What can be compared: the clients of a game that has some, and the strategies of any."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from double_oracle.arrays import Floats, Integers
from double_oracle.game import Game
from double_oracle.luck import Luck
from double_oracle.population import Entry
from double_oracle.simulation import Match
from double_oracle.strategy import Strategy


class States(NamedTuple):
    """values: [visits, dimensions]. times: [visits], the steps since each one's episode began."""

    values: np.ndarray
    times: Integers


class Vectors(NamedTuple):
    """Each field is [clients, size]. `first` and `second` differ by noise alone.

    shares: whether each vector is a distribution. note: what a reader must know of that noise.
    """

    values: Floats
    first: Floats
    second: Floats
    shares: bool
    note: str = ""


class WithClients(Game, ABC):
    """A game whose clients learn one policy or model, which is a vector of weights."""

    @abstractmethod
    def client_names(self) -> Sequence[str]: ...

    @abstractmethod
    def policy(self, seed: int, *, trained: bool) -> np.ndarray:
        """The weights at the start or at the end of an episode without attack."""

    @abstractmethod
    def vectors(self, policy: np.ndarray, seed: int, clients: int) -> Mapping[str, Vectors]:
        """By name, whatever sets its first so many clients apart besides their states."""

    @abstractmethod
    def state_names(self) -> Sequence[str]:
        """The dimensions of its clients' states. It has none if they learn from a data set."""

    @abstractmethod
    def walk(self, policy: np.ndarray, client: int, luck: Luck) -> States:
        """One episode of that client's own environment for each stream of `luck`."""


class Walker(ABC):
    name: str

    @abstractmethod
    def walk(self, game: Game, luck: Luck) -> States:
        """The states of one episode for each stream of `luck`."""


@dataclass(frozen=True, kw_only=True)
class ClientWalker(Walker):
    name: str
    client: int
    policy: np.ndarray

    def walk(self, game: Game, luck: Luck) -> States:
        assert isinstance(game, WithClients)
        return game.walk(self.policy, self.client, luck)


@dataclass(frozen=True, kw_only=True)
class StrategyWalker(Walker):
    """Its states are what its seats see on their turns, and its time counts those turns."""

    name: str
    player: Entry
    opponent: Strategy

    @torch.no_grad()
    def walk(self, game: Game, luck: Luck) -> States:
        side, values, times = self.player.side, [], []
        for batch in luck.batches(game.batch_size):
            match = Match(game, {side: self.player.strategy, side.other: self.opponent}, batch)
            turns = torch.zeros(len(batch), game.seats(side).count, dtype=torch.long)
            while match.live.any():
                seen = match.view(side).observation
                deciding = seen.turns & match.live[:, None]
                values.append(seen.features.flatten(2)[deciding])
                times.append(turns[deciding])
                turns += deciding
                match.step()
        return States(torch.cat(values).numpy(), torch.cat(times).numpy())
