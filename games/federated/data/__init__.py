"""Labelled data, and the ways to deal it to clients."""

from .base import Data, Dataset, Examples
from .cifar import Cifar10
from .embedded import SmallMnist
from .mnist import EmnistBalanced, FashionMnist, Mnist
from .npz import Npz
from .splits import Bias, Dirichlet, Iid, Split

__all__ = [
    "Bias",
    "Cifar10",
    "Data",
    "Dataset",
    "Dirichlet",
    "EmnistBalanced",
    "Examples",
    "FashionMnist",
    "Iid",
    "Mnist",
    "Npz",
    "SmallMnist",
    "Split",
]
