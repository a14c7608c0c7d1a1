"""Equilibria of finite two-player games. Nothing here needs torch."""

from double_oracle.solvers.bimatrix import Bimatrix, Profile
from double_oracle.solvers.nash import Selection, SolverError, solve_nash

__all__ = ["Bimatrix", "Profile", "Selection", "SolverError", "solve_nash"]
