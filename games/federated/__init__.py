"""Poisoning against robust aggregation in simulated federated learning.

The rules, attacks, models and data sets are in the sub-packages of those names.
"""

# Helpers still import these from here.
from .attacks import IPM, NoAttack, Reversal  # noqa
from .classification import Classification
from .controls import Always, AtRandom, Dials, Menu
from .game import Federated
from .models import Mlp  # noqa
from .observations import LastLayer, Summary
from .payoffs import FinalAccuracy, FinalLoss, MeanAccuracy
from .rules import Clipped, Krum  # noqa
from .shards import GrowingPool

__all__ = [
    "Always",
    "AtRandom",
    "Classification",
    "Dials",
    "Federated",
    "FinalAccuracy",
    "FinalLoss",
    "GrowingPool",
    "LastLayer",
    "MeanAccuracy",
    "Menu",
    "Summary",
]
