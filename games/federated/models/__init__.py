"""The classifiers that clients train."""

from .base import Model, Network
from .mlp import Mlp

__all__ = ["Mlp", "Model", "Network"]
