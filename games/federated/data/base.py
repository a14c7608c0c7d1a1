"""What a data set must offer."""

import hashlib
from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor

from double_oracle.settings import Settings


class Examples(NamedTuple):
    """inputs: [..., *input shape], float32. labels: [...], int64."""

    inputs: Tensor
    labels: Tensor

    def take(self, indices: Tensor) -> "Examples":
        """indices: any shape, which becomes the leading shape of the result."""
        inputs = self.inputs.index_select(0, indices.flatten())
        return Examples(inputs.view(*indices.shape, *inputs.shape[1:]), self.labels[indices])


class Data(NamedTuple):
    train: Examples
    test: Examples
    classes: int

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for array in (*self.train, *self.test):
            digest.update(array.contiguous().numpy().data)
        return digest.hexdigest()


class Dataset(Settings, ABC):
    @abstractmethod
    def load(self) -> Data: ...
