"""Poisoning against robust aggregation in simulated federated learning.

The rules, attacks, models and data sets are in the sub-packages of those names.
"""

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
