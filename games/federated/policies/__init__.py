"""Clients that learn one policy, each in its own variant of an environment."""

from .family import ClientFamily, Worlds
from .mujoco import HalfCheetah, Reacher
from .point_reacher import PointReacher
from .policy_learning import PolicyLearning
from .trust_region import TrustRegion

__all__ = [
    "ClientFamily",
    "HalfCheetah",
    "PointReacher",
    "PolicyLearning",
    "Reacher",
    "TrustRegion",
    "Worlds",
]
