"""Bounds a search by counted work, which repeats exactly, and optionally by the clock."""

import math
import time


class Exhausted(Exception):
    """A search has used up its work or its time."""


class Budget:
    """A unit of work is roughly a microsecond. `deadline` is on `time.monotonic`'s clock."""

    def __init__(self, work: float = math.inf, deadline: float = math.inf) -> None:
        self.work, self.deadline = work, deadline

    def spend(self, work: float) -> None:
        self.work -= work
        if self.work < 0 or time.monotonic() > self.deadline:
            raise Exhausted
