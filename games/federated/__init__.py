"""Poisoning against robust aggregation in simulated federated learning.

The rules, attacks, models, data sets and policies are in the sub-packages of those names.
"""

from .aggregator import Aggregator
from .classification import Classification
from .controls import Always, AtRandom, Dials, Menu
from .game import Federated
from .observations import Headcount, LastLayer, Summary
from .payoffs import FinalAccuracy, FinalLoss, FinalReturn, MeanAccuracy
from .shards import GrowingPool

__all__ = [
    "Aggregator",
    "Always",
    "AtRandom",
    "Classification",
    "Dials",
    "Federated",
    "FinalAccuracy",
    "FinalLoss",
    "FinalReturn",
    "GrowingPool",
    "Headcount",
    "LastLayer",
    "MeanAccuracy",
    "Menu",
    "Summary",
]
