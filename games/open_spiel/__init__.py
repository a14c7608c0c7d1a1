"""OpenSpiel's two-player, turn-taking games. These modules import without pyspiel."""

from .game import OpenSpiel, SampledOpenSpiel
from .tabular import Tabular, Uniform

__all__ = ["OpenSpiel", "SampledOpenSpiel", "Tabular", "Uniform"]
