"""Finds one equilibrium, trying the cheapest method first."""

import math
from collections.abc import Iterator

import numpy as np

from double_oracle.solvers.bimatrix import Bimatrix, Profile
from double_oracle.solvers.budget import Budget
from double_oracle.solvers.lemke_howson import exact_equilibria, float_equilibria, restarts
from double_oracle.solvers.linear_program import minimax
from double_oracle.solvers.verification import is_constant_sum, verified

# The most work for each kind of pivoting, in Budget's units.
_MOST_WORK = 60e6


def first_equilibrium(game: Bimatrix, unit: Bimatrix, deadline: float = math.inf) -> Profile | None:
    """An equilibrium, or None if every method runs out of work. `unit` is the game rescaled."""
    profile = next(pure_equilibria(game, unit), None)
    if profile is None and is_constant_sum(unit):
        profile = minimax(unit, deadline)
    if profile is None:
        # Exact pivots are cheap in a small game, so floating point gets less time to lose there.
        budget = Budget(min(_MOST_WORK, 1e4 + 30 * min(unit.shape) * unit.row.size), deadline)
        profile = next(float_equilibria(unit, restarts(unit), budget), None)
    return profile or next(
        exact_equilibria(unit, restarts(unit), Budget(_MOST_WORK, deadline)), None
    )


def pure_equilibria(game: Bimatrix, unit: Bimatrix) -> Iterator[Profile]:
    """Every pure equilibrium, row by row."""
    # The game's own payoffs are compared, since rescaling could round a preference to a tie.
    best_rows = game.row == game.row.max(axis=0)
    best_columns = game.column == game.column.max(axis=1, keepdims=True)
    for row, column in np.argwhere(best_rows & best_columns):
        x, y = np.zeros(game.shape[0]), np.zeros(game.shape[1])
        x[row] = y[column] = 1.0
        if profile := verified(unit, x, y):
            yield profile
