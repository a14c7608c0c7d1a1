"""Games small enough for exact payoffs and exact best responses."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from double_oracle.game import Game
from double_oracle.sides import Side
from double_oracle.strategy import Strategy


class ExactGame(Game, ABC):
    """A run computes its payoffs instead of sampling them, and logs the true NashConv.

    Both methods take any strategy of the game, learned ones and mixtures included.
    """

    @abstractmethod
    def expected(self, players: Mapping[Side, Strategy]) -> tuple[float, float]:
        """The defender's and the attacker's expected payoffs."""

    @abstractmethod
    def best_response(self, side: Side, opponent: Strategy, *, spiteful: bool = False) -> Strategy:
        """spiteful: minimise the opponent's payoff instead of maximising one's own."""

    def nash_conv(self, players: Mapping[Side, Strategy]) -> float:
        """The sum of what both sides would gain by their best responses."""
        total = -sum(self.expected(players))
        for side in Side:
            best = self.best_response(side, players[side.other])
            total += self.expected({**players, side: best})[side.player]
        return max(total, 0.0)
