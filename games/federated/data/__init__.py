"""Labelled data, and the ways to deal it to clients."""

from .base import Data, Dataset, Examples
from .embedded import SmallMnist
from .splits import Iid, Split

__all__ = ["Data", "Dataset", "Examples", "Iid", "SmallMnist", "Split"]
