"""One verified Nash equilibrium of any finite two-player game."""

from typing import Literal

from double_oracle.solvers.bimatrix import Bimatrix, Profile
from double_oracle.solvers.search import first_equilibrium
from double_oracle.solvers.verification import rescaled

Selection = Literal["first", "total", "defender", "entropy"]


class SolverError(RuntimeError):
    """No method found an equilibrium within its bound on work."""


def solve_nash(game: Bimatrix, selection: Selection = "first") -> Profile:
    """An equilibrium whose regrets are at most 1e-8 of each player's payoff range."""
    if selection != "first":
        raise NotImplementedError(selection)
    profile = first_equilibrium(game, rescaled(game))
    if profile is None:
        raise SolverError("No equilibrium was found within the solver's bound on work.")
    return profile
