"""Small games whose equilibria are published."""

import json
from pathlib import Path

import numpy as np

from double_oracle.solvers import Bimatrix

HARD_GAMES = {
    game["name"]: Bimatrix(game["A"], game["B"])
    for game in json.loads((Path(__file__).parents[2] / "data/hard_games.json").read_text())
}

ROCK_PAPER_SCISSORS = Bimatrix([[0, -1, 1], [1, 0, -1], [-1, 1, 0]])
INSPECTION = Bimatrix([[2, 0], [0, 1]], [[0, 1], [1, 0]])
PRISONERS_DILEMMA = Bimatrix([[9, 0], [10, 1]], [[9, 10], [0, 1]])
SHAPLEY = Bimatrix([[0, 1, 0], [0, 0, 1], [1, 0, 0]], [[0, 0, 1], [1, 0, 0], [0, 1, 0]])
ONEILL_1987 = Bimatrix([[1, -1, -1, -1], [-1, -1, 1, 1], [-1, 1, -1, 1], [-1, 1, 1, -1]])
HARSANYI_1968 = Bimatrix(
    [[7.6, 6.2, 8.8, 7.4], [8.8, 14.6, 13.6, 19.4], [7, 1, 9.1, 3.1], [8.2, 9.4, 13.9, 15.1]]
)
KREPS_WILSON = Bimatrix([[0, 0], [-1, -1], [-2, 3]], [[0, 0], [2, 0], [-2, -1]])
WINKELS_1979 = Bimatrix(
    [[1, 3], [1, 3], [3, 1], [3, 1], [2.5, 2.5], [2.5, 2.5]],
    [[1, 2], [0, -1], [-2, 2], [4, -1], [-1, 6], [6, -1]],
)


def coordination(size: int) -> Bimatrix:
    """One equilibrium for each non-empty set of strategies: both mix evenly over it."""
    return Bimatrix(np.eye(size), np.eye(size))
