"""OpenSpiel's two-player, turn-taking games. These modules import without pyspiel."""

from .game import OpenSpiel, SampledOpenSpiel

__all__ = ["OpenSpiel", "SampledOpenSpiel"]
