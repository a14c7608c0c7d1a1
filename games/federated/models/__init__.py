"""The classifiers that clients train."""

from .base import Model, Network
from .convolutional import Cnn, ResNet18
from .mlp import Mlp
from .module import TorchModel

__all__ = ["Cnn", "Mlp", "Model", "Network", "ResNet18", "TorchModel"]
