"""How a run turns its request for a response into training jobs."""

from collections.abc import Mapping, Sequence

from double_oracle.game import Game
from double_oracle.jobs import Train
from double_oracle.oracle import Oracle, Response
from double_oracle.population import Entry
from double_oracle.settings import Settings
from double_oracle.sides import Side
from double_oracle.strategy import Strategy


class Scheme(Settings):
    """First the `parts` of both sides' jobs run in parallel, and then each `whole`.

    Only a run's own responses follow it. Those that test an answer are trained afresh.
    """

    HEADING = "schemes"

    def parts(self, job: Train) -> Sequence[Train]:
        return ()

    def whole(self, job: Train, parts: Sequence[Response]) -> Train:
        """The job whose response counts, given the responses to `parts(job)`."""
        return job

    def opening(
        self, game: Game, side: Side, oracle: Oracle | None, seed: int
    ) -> Sequence[Strategy]:
        return game.opening(side)

    def check(self, game: Game, oracles: Mapping[Side, Oracle]) -> None:
        """Raises UserError if it cannot work with these oracles. Is called before any work."""

    def check_opponent(self, entry: Entry, opening: Sequence[Strategy]) -> None:
        """Raises UserError if this saved strategy cannot join its side's opening ones."""


class Afresh(Scheme, kind="Afresh"):
    """Plain double oracle: each response is trained anew, against the opponent's mixture."""
