"""Harvest and Cleanup: residents and intruders share a resource on a grid."""

from .cleanup import Cleanup
from .harvest import Harvest
from .scripts import AbsentTeam, CleaningTeam, GreedyTeam, RestrainedTeam

__all__ = ["AbsentTeam", "CleaningTeam", "Cleanup", "GreedyTeam", "Harvest", "RestrainedTeam"]
