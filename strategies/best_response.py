"""The oracle for games that can compute their own best responses."""

from double_oracle.errors import UserError
from double_oracle.exact import ExactGame
from double_oracle.game import Game
from double_oracle.oracle import Oracle, Request, Response
from double_oracle.sides import Side


class BestResponse(Oracle, kind="BestResponse"):
    """An exact game's own best response."""

    def check(self, game: Game, side: Side) -> None:
        if not isinstance(game, ExactGame):
            raise UserError(
                f"BestResponse cannot play the {side} of {game.name}, which has no exact "
                "responses. Choose a learner, such as DQN or TD3."
            )

    def respond(self, request: Request) -> Response:
        game = request.game
        assert isinstance(game, ExactGame)
        best = game.best_response(request.side, request.opponent, spiteful=request.spiteful)
        return Response(strategy=best, curves={})
