"""Poisoning against robust aggregation in simulated federated learning."""

from .attacks import IPM, NoAttack, Reversal
from .classification import Classification
from .controls import Always, Dials, Menu
from .data import SmallMnist
from .game import Federated
from .models import Mlp
from .rules import Clipped, Krum

__all__ = [
    "IPM",
    "Always",
    "Classification",
    "Clipped",
    "Dials",
    "Federated",
    "Krum",
    "Menu",
    "Mlp",
    "NoAttack",
    "Reversal",
    "SmallMnist",
]
