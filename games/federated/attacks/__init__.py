"""What the malicious clients send."""

from .base import Attack
from .bounded import MinMax, MinSum
from .fang import FangKrum, FangMedian
from .intel import Intel, Knowledge
from .label_flip import LabelFlip, NegatedRewards
from .mimic import Mimic
from .noise import GaussianNoise
from .reversal import ExplicitBoosting, Reversal
from .simple import ALIE, IPM, NoAttack, SignFlip
from .trust_aligned import TrustAligned

__all__ = [
    "ALIE",
    "IPM",
    "Attack",
    "ExplicitBoosting",
    "FangKrum",
    "FangMedian",
    "GaussianNoise",
    "Intel",
    "Knowledge",
    "LabelFlip",
    "Mimic",
    "MinMax",
    "MinSum",
    "NegatedRewards",
    "NoAttack",
    "Reversal",
    "SignFlip",
    "TrustAligned",
]
