"""Meta-solvers: which mixture the next response is trained against. Nothing here needs torch."""

from double_oracle.meta_solvers.base import MetaSolver, Nash

__all__ = ["MetaSolver", "Nash"]
