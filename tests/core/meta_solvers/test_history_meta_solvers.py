import numpy as np
import pytest

from double_oracle.meta_solvers import Alternating, Nash, SelfPlay, Uniform, WeightedHistory
from double_oracle.solvers import Bimatrix, Profile

GAME = Bimatrix(np.zeros((2, 3)))
EQUILIBRIA = [
    Profile(np.array([1.0]), np.array([1.0])),
    Profile(np.array([0.0, 1.0]), np.array([0.5, 0.5])),
    Profile(np.array([0.25, 0.75]), np.array([0.0, 0.0, 1.0])),
]
CURRENT, EQUAL = [0.25, 0.75, 0, 0, 1], [1 / 2] * 2 + [1 / 3] * 3


@pytest.mark.parametrize(
    ("solver", "expected"),
    [
        (Nash(), CURRENT),
        (Uniform(), EQUAL),
        (SelfPlay(), [0, 1, 0, 0, 1]),
        (WeightedHistory(), np.array([0.41, 1.15, 0.36, 0.2, 1]) / 1.56),
        (WeightedHistory(decay=0), CURRENT),
        (WeightedHistory(decay=1), np.array([1.25, 1.75, 1.5, 0.5, 1]) / 3),
    ],
)
def test_mixtures(solver, expected):
    assert np.concatenate(solver.solve(GAME, EQUILIBRIA)) == pytest.approx(expected)


@pytest.mark.parametrize(("epochs", "expected"), [(1, CURRENT), (2, EQUAL), (3, CURRENT)])
def test_alternating_starts_with_the_equilibrium(epochs, expected):
    profile = Alternating().solve(GAME, EQUILIBRIA[-epochs:])
    assert np.concatenate(profile) == pytest.approx(expected)
