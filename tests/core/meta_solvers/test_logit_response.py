import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit, softmax

from double_oracle.meta_solvers import LogitResponse, logit
from double_oracle.solvers import Bimatrix, SolverError, solve_nash
from double_oracle.solvers.verification import rescaled


def weights(game, temperature):
    return np.concatenate(LogitResponse(temperature=temperature).solve(game, []))


@pytest.mark.parametrize("temperature", [1e9, 1, 0.02, 1e-6])
def test_against_one_strategy_it_is_the_softmax(temperature):
    expected = [1, *softmax(np.array([0, 0.9, 1]) / temperature)]
    assert weights(Bimatrix([[10, 1, 0]]), temperature) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("temperature", [1, 0.02, 1e-4])
def test_unequal_matching_pennies(temperature):
    def column(p):
        return expit((1 - 2 * p) / temperature)

    p = brentq(lambda p: expit((1.25 * column(p) - 0.25) / temperature) - p, 0, 1, xtol=1e-15)
    found = weights(Bimatrix([[4, 0], [0, 1]], [[0, 1], [1, 0]]), temperature)
    assert found == pytest.approx([p, 1 - p, column(p), 1 - column(p)], abs=1e-9)


@pytest.mark.parametrize("edge", [0.3, 1e-2, 1e-4, 1e-6])
def test_the_branch_leads_to_the_risk_dominant_equilibrium(edge):
    stag_hunt = np.array([[1, 0], [0.5, 0.5 + edge]])
    assert weights(Bimatrix(stag_hunt, stag_hunt.T), 1e-3) == pytest.approx([0, 1, 0, 1], abs=1e-9)


@pytest.mark.parametrize("size", [2, 3, 4])
def test_it_goes_straight_through_a_crossing(size):
    # Other branches cross this one at temperature 1 / size.
    for temperature in (1 / size, 0.01):
        found = weights(Bimatrix(np.eye(size), np.eye(size)), temperature)
        assert found == pytest.approx([1 / size] * 2 * size, abs=1e-9)


@pytest.mark.parametrize(
    ("precision", "expected"),
    [
        (12, [0.019312, 0.909785, 0.070903, 0.318202, 0.678554, 0.003244]),
        (13, [0.480063, 0.500656, 0.019282, 0.002291, 0.996635, 0.001075]),
    ],
)
def test_a_branch_that_turns_back(precision, expected):
    # It turns at precisions 12.3 and 9.0. The weights are from Gambit 17's logit_solve_lambda.
    game = Bimatrix([[0, 4, 1], [8, 4, 8], [7, 2, 0]], [[1, 9, 4], [4, 5, 0], [7, 0, 9]])
    assert weights(game, 1 / precision) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_the_fixed_point_holds_at_low_temperature(seed):
    a, b = np.random.default_rng(seed).normal(size=(2, 12, 9))
    game = rescaled(Bimatrix(a.round(), b.round()) if seed % 2 else Bimatrix(a, b))
    x, y = LogitResponse(temperature=1e-5).solve(game, [])
    assert x == pytest.approx(softmax(game.row @ y / 1e-5), abs=1e-8)
    assert y == pytest.approx(softmax(x @ game.column / 1e-5), abs=1e-8)


def test_a_cold_zero_sum_game_gives_its_equilibrium():
    game = Bimatrix(np.random.default_rng(7).normal(size=(8, 10)))
    assert weights(game, 1e-6) == pytest.approx(np.concatenate(solve_nash(game)), abs=1e-3)


@pytest.mark.parametrize(("limit", "value"), [("_MOST_STEPS", 3), ("_TOLERANCE", -1)])
def test_an_unverified_answer_is_never_returned(monkeypatch, limit, value):
    monkeypatch.setattr(logit, limit, value)
    with pytest.raises(SolverError, match=r"Raise LogitResponse\.temperature"):
        weights(Bimatrix([[4, 0], [0, 1]]), 0.02)
