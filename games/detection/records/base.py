"""What a source of records must offer."""

import hashlib
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from double_oracle.arrays import Integers
from double_oracle.settings import Settings

from .schema import Schema, Values

BENIGN = 0


class Records(NamedTuple):
    """values: [rows, columns]. classes: [rows], BENIGN or 1 + the place of the attack's family."""

    values: Values
    classes: Integers


class Traffic(NamedTuple):
    """The three parts share no row, and each holds every class.

    changeable: [families, columns], what a disguise may touch.
    train: what detectors learn from.
    validation: what attackers learn on, and what fills the payoff matrix.
    test: what the final report measures.
    """

    schema: Schema
    changeable: NDArray[np.bool_]
    train: Records
    validation: Records
    test: Records

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for array in (self.changeable, *self.train, *self.validation, *self.test):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


class RecordSource(Settings, ABC):
    @abstractmethod
    def load(self) -> Traffic: ...
