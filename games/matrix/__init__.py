"""Matrix games, from a generator or a file."""

from .game import Matrix, SampledMatrix
from .sources import Blotto, GameFile, RandomMatrix, RockPaperScissors, Source

__all__ = [
    "Blotto",
    "GameFile",
    "Matrix",
    "RandomMatrix",
    "RockPaperScissors",
    "SampledMatrix",
    "Source",
]
