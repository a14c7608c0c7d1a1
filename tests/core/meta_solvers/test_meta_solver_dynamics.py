import numpy as np
import pytest
from open_spiel.python.algorithms.projected_replicator_dynamics import projected_replicator_dynamics
from scipy.special import expit

from double_oracle.meta_solvers import (
    ProjectedReplicatorDynamics,
    RegretMatching,
    RegularisedReplicatorDynamics,
)
from double_oracle.solvers import Bimatrix
from double_oracle.solvers.verification import rescaled

UNEQUAL_STAKES = Bimatrix([[0, -1, 2], [1, 0, -3], [-2, 3, 0]])
# Each side's first choice earns its whole range more, whatever the other does.
DOMINANT = Bimatrix([[7, 7], [2, 2]], [[1, 0], [1, 0]])


@pytest.mark.parametrize(
    ("shape", "exploration"), [((3, 3), 3e-6), ((5, 5), 0.4), ((8, 8), 0.9), ((3, 6), 0)]
)
@pytest.mark.parametrize("zero_sum", [False, True])
def test_projected_dynamics_agree_with_open_spiel(shape, exploration, zero_sum):
    a, b = np.random.default_rng(1).normal(size=(2, *shape))
    game = rescaled(Bimatrix(a, -a if zero_sum else b))
    ours = ProjectedReplicatorDynamics(steps=600, exploration=exploration).solve(game, [])
    theirs = projected_replicator_dynamics(
        [game.row, game.column], prd_iterations=600, prd_dt=0.2, prd_gamma=exploration / shape[0]
    )
    assert np.concatenate(ours) == pytest.approx(np.concatenate(theirs), abs=1e-10)


def test_a_dominated_strategy_sinks_to_its_sides_floor():
    game = Bimatrix([[1, 1, 1, 1], [0, 0, 0, 0]], [[1, 0, 0, 0], [1, 0, 0, 0]])
    row, column = ProjectedReplicatorDynamics(exploration=0.4).solve(game, [])
    assert [*row, *column] == pytest.approx([0.8, 0.2, 0.7, 0.1, 0.1, 0.1], abs=1e-3)


def test_full_exploration_is_uniform():
    profile = ProjectedReplicatorDynamics(exploration=1, steps=9).solve(UNEQUAL_STAKES, [])
    assert np.concatenate(profile) == pytest.approx([1 / 3] * 6)


@pytest.mark.parametrize("solver", [ProjectedReplicatorDynamics(), RegretMatching()])
def test_the_mean_approaches_a_zero_sum_equilibrium(solver):
    profile = solver.solve(UNEQUAL_STAKES, [])
    assert np.concatenate(profile) == pytest.approx([3 / 6, 2 / 6, 1 / 6] * 2, abs=0.02)


@pytest.mark.parametrize(("threshold", "weight"), [(1, 0.5), (0.4, 0.8), (0.1, 0.95)])
def test_regularised_dynamics_stop_at_the_threshold(threshold, weight):
    profile = RegularisedReplicatorDynamics(threshold=threshold, step_size=0.01).solve(DOMINANT, [])
    assert all(weight <= mixture[0] < weight + 0.002 for mixture in profile)


def test_regularised_dynamics_follow_the_logistic_curve():
    solver = RegularisedReplicatorDynamics(threshold=0, steps=2000, step_size=0.001)
    assert solver.solve(DOMINANT, []).row[0] == pytest.approx(expit(2), abs=1e-4)


def test_circling_dynamics_give_their_least_regret():
    def regret(steps):
        solver = RegularisedReplicatorDynamics(threshold=0, steps=steps)
        return sum(UNEQUAL_STAKES.regrets(solver.solve(UNEQUAL_STAKES, [])))

    assert 0 < regret(1000) <= regret(300) <= regret(100) < regret(1)


def test_regret_matching_by_hand():
    # The row player plays (1/2, 1/2), (1, 0), (1, 0); the column player (1/2, 1/2), (0, 1), (0, 1).
    row, column = RegretMatching(steps=3).solve(Bimatrix([[3, 1], [0, 0]]), [])
    assert [*row, *column] == pytest.approx([5 / 6, 1 / 6, 1 / 6, 5 / 6])


def test_regret_matching_meets_its_bound():
    game = rescaled(Bimatrix(np.random.default_rng(2).normal(size=(9, 16))))
    assert sum(game.regrets(RegretMatching(steps=2500).solve(game, []))) <= (3 + 4) / 50


def test_regret_matching_does_not_follow_rounding_out_of_a_tie():
    game = Bimatrix([np.roll([0.1, 0.7, 0.2, 0.9, 0.35, 0.6, 0.3], k) for k in range(7)])
    assert np.concatenate(RegretMatching(steps=50).solve(game, [])) == pytest.approx([1 / 7] * 14)
