"""Policies and best-response learners. They know no particular game."""

from .constant import Constant, ConstantSearch
from .dqn import DQN
from .td3 import TD3

__all__ = ["DQN", "TD3", "Constant", "ConstantSearch"]
