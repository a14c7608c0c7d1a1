"""Policies and best-response learners. They know no particular game."""

from .actor_critic import ActorCritic
from .best_response import BestResponse
from .constant import Constant, ConstantSearch
from .dqn import DQN
from .td3 import TD3

__all__ = ["DQN", "TD3", "ActorCritic", "BestResponse", "Constant", "ConstantSearch"]
