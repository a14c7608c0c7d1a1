"""What the malicious clients send."""

from .base import Attack, Intel, Knowledge
from .reversal import Reversal
from .simple import IPM, NoAttack

__all__ = ["IPM", "Attack", "Intel", "Knowledge", "NoAttack", "Reversal"]
