"""The two kinds of work that a run hands to an executor."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

from double_oracle.devices import check_device
from double_oracle.empirical import Samples
from double_oracle.game import Game
from double_oracle.luck import Luck
from double_oracle.oracle import Oracle, Request, Response, Terms
from double_oracle.sides import Side
from double_oracle.simulation import simulate
from double_oracle.strategy import Strategy


@dataclass(frozen=True, kw_only=True)
class Play:
    """Plays numbered episodes. With the same seed, episode k has the same luck for any players."""

    name: str
    players: Mapping[Side, Strategy]
    seed: int
    episodes: range
    held_out: bool = False
    cores: int = 1
    device: str = "cpu"

    def cut(self, size: int) -> list["Play"]:
        """The same episodes, in jobs of at most `size`."""
        parts = (self.episodes[i : i + size] for i in range(0, len(self.episodes), size))
        return [
            replace(self, name=f"{self.name}, episodes {x[0]} to {x[-1]}", episodes=x)
            for x in parts
        ]

    def run(self, game: Game) -> Samples:
        game = _placed(game, self.device)
        played = game.held_out() if self.held_out else game
        return simulate(played, self.players, Luck(self.seed, self.episodes))


@dataclass(frozen=True, kw_only=True)
class Train(Terms):
    """Asks an oracle for a response."""

    name: str
    oracle: Oracle
    device: str = "cpu"

    @property
    def cores(self) -> int:
        return self.oracle.cores

    def run(self, game: Game) -> Response:
        terms = {field.name: getattr(self, field.name) for field in fields(Terms)}
        request = Request(game=_placed(game, self.device), device=self.device, **terms)
        return self.oracle.respond(request)


def _placed(game: Game, device: str) -> Game:
    """On a cluster, only the worker knows whether it has the device."""
    check_device(device)
    return game.on(device)
