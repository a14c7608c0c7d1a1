"""Minimax mixtures of a constant-sum game, from one linear program and its dual."""

import time

import numpy as np

from double_oracle.solvers.bimatrix import Bimatrix, Profile
from double_oracle.solvers.verification import verified


def minimax(unit: Bimatrix, deadline: float) -> Profile | None:
    """An equilibrium of a rescaled constant-sum game, or None if HiGHS misses the tolerance."""
    # Importing SciPy's optimisers takes longer than most solves, and `--help` must not wait.
    from scipy.optimize import linprog

    rows, columns = unit.shape
    # With positive payoffs the origin is feasible and the value is 1 / sum(y).
    result = linprog(
        -np.ones(columns),
        A_ub=unit.row + 1,
        b_ub=np.ones(rows),
        method="highs-ds",
        options={
            "presolve": False,
            "primal_feasibility_tolerance": 1e-10,
            "dual_feasibility_tolerance": 1e-10,
            "maxiter": 1000 + 50 * (rows + columns),
            "time_limit": max(deadline - time.monotonic(), 0.0),
        },
    )
    if result.status != 0 or result.x is None:
        return None
    return verified(unit, -result.ineqlin.marginals, result.x)
