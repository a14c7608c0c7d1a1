import itertools
import time

import numpy as np
import pytest
from core.solvers import textbook_games as textbook
from core.solvers.awkward_games import awkward_game, exact_regret
from scipy.optimize import linprog

from double_oracle.solvers import Bimatrix, solve_nash

# The diagonal cells are equilibria, and so is a mixture over each set of them.
MEETING = Bimatrix(np.diag([1, 5, 4]), np.diag([1, 1, 4]))


@pytest.mark.parametrize(
    ("selection", "payoffs"), [("first", (1, 1)), ("defender", (5, 1)), ("total", (4, 4))]
)
def test_selection_by_payoff(selection, payoffs):
    assert MEETING.payoffs(solve_nash(MEETING, selection)) == payoffs


def test_the_total_is_in_the_games_own_units():
    game = Bimatrix(MEETING.row * 100, MEETING.column)
    assert game.payoffs(solve_nash(game, "total")) == (500, 1)


def test_the_best_equilibrium_may_be_mixed():
    row, column = np.zeros((2, 3, 3))
    row[0, 0] = column[0, 0] = 1
    row[1:, 1:], column[1:, 1:] = textbook.INSPECTION.row + 5, textbook.INSPECTION.column + 5
    x, y = solve_nash(Bimatrix(row, column), "defender")
    np.testing.assert_allclose([x, y], [[0, 1 / 2, 1 / 2], [0, 1 / 3, 2 / 3]])


def test_entropy_in_a_general_sum_game():
    np.testing.assert_allclose(
        solve_nash(textbook.coordination(4), "entropy"), np.full((2, 4), 0.25)
    )


@pytest.mark.parametrize(
    ("payoffs", "row", "column"),
    [
        (np.zeros((2, 3)), [1 / 2] * 2, [1 / 3] * 3),
        # Copies share their original's weight.
        (textbook.ROCK_PAPER_SCISSORS.row[[0, 0, 1, 2]], [1 / 6, 1 / 6, 1 / 3, 1 / 3], [1 / 3] * 3),
        # The second row punishes more than 1/4 on the second column.
        ([[0, 0], [-1, 3]], [1, 0], [3 / 4, 1 / 4]),
        # The second row is a best response to the first column, but no minimax mixture holds it.
        ([[0, 0], [0, -1]], [1, 0], [1 / 2, 1 / 2]),
    ],
)
def test_entropy_in_a_zero_sum_game(payoffs, row, column):
    x, y = solve_nash(Bimatrix(payoffs), "entropy")
    np.testing.assert_allclose(x, row, rtol=1e-9)
    np.testing.assert_allclose(y, column, rtol=1e-9)


def test_no_minimax_mixture_has_more_entropy():
    rng = np.random.default_rng(0)
    for _ in range(60):
        game = Bimatrix(rng.integers(-1, 2, rng.integers(2, 9, size=2)))
        x, y = solve_nash(game, "entropy")
        # Entropy is concave, so at its maximum no feasible direction climbs. Its slope at a
        # weight of 0 is infinite, for which the floor stands in.
        slope = -np.log(np.maximum(x, 1e-100))
        best = linprog(
            -slope,
            A_ub=-game.row.T,
            b_ub=np.full(len(y), -(x @ game.row @ y)),
            A_eq=np.ones((1, len(x))),
            b_eq=[1],
        )
        assert -best.fun == pytest.approx(slope @ x, abs=1e-6)


@pytest.mark.parametrize("selection", ["total", "defender", "entropy"])
def test_selection_in_awkward_games(selection):
    for seed in range(56):
        _, game = awkward_game(seed, most=6)
        assert exact_regret(game, solve_nash(game, selection)) <= 1e-8, seed


def test_a_large_game_is_sampled():
    game = Bimatrix(np.diag(np.arange(1, 31)), np.eye(30))
    assert game.payoffs(solve_nash(game, "defender")) == (30, 1)


def test_selection_ignores_the_clock(monkeypatch):
    monkeypatch.setattr(time, "monotonic", itertools.count(step=1e6).__next__)
    assert MEETING.payoffs(solve_nash(MEETING, "total")) == (4, 4)
