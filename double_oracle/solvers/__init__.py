"""Equilibria of finite two-player games. Nothing here needs torch."""

from double_oracle.solvers.bimatrix import Bimatrix, Profile
from double_oracle.solvers.enumeration import Enumeration, enumerate_equilibria
from double_oracle.solvers.nash import Selection, SolverError, solve_nash
from double_oracle.solvers.verification import is_equilibrium

__all__ = [
    "Bimatrix",
    "Enumeration",
    "Profile",
    "Selection",
    "SolverError",
    "enumerate_equilibria",
    "is_equilibrium",
    "solve_nash",
]
