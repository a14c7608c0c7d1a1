"""Formats numbers, durations and names in the same way for every view."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from double_oracle.base.arrays import Floats
from double_oracle.base.sides import Side
from double_oracle.base.wording import capitalised
from double_oracle.results.record import Estimate, Record
from double_oracle.store.study_plan import Point


class Number(str):
    """The rounded text of a number, which keeps the exact value for CSV files.

    best: whether a table marks it as the best of its kind.
    """

    value: float | Estimate
    best = False

    @classmethod
    def of(cls, value: float | Estimate, text: str | None = None) -> Self:
        number = cls(value if text is None else text)
        number.value = value
        return number


class Worded(str):
    """A name in words, which keeps its spelling in code for CSV files."""

    original: str

    @classmethod
    def of(cls, original: str, words: str) -> Self:
        worded = cls(words)
        worded.original = original
        return worded


def has_interval(cell: str) -> bool:
    return isinstance(cell, Number) and " [" in cell


@dataclass(frozen=True)
class Digits:
    """Formats payoffs to one number of decimal places, so that they compare at a glance.

    size: the largest absolute payoff.
    exact: whether payoffs are computed, so that an interval of no width says nothing.
    """

    size: float
    exact: bool = False

    @classmethod
    def of(cls, record: Record, side: Side) -> Self:
        game = record.game.means()
        return cls(float(np.abs((game.row, game.column)[side.player]).max()) or 1.0)

    @classmethod
    def fitting(cls, values: Iterable[float], *, exact: bool = False) -> Self:
        return cls(max(map(abs, values)) or 1.0, exact)

    def number(self, x: float, sign: str = "") -> Number:
        if not 1e-4 <= self.size < 1e7:
            return Number.of(x, f"{x:{sign}z.2e}")
        power = math.floor(math.log10(self.size))
        places = 2 - power if power < 0 else max(0, 3 - power)
        return Number.of(x, f"{x:{sign}z.{places}f}")

    def gain(self, x: float) -> Number:
        text = self.number(x, "+")
        # An exact game admits gains far below the last place, and those must not read as zero.
        return Number.of(x, f"{x:+.1g}") if float(text) == 0 and abs(x) > 1e-9 * self.size else text

    def estimate(self, x: Estimate) -> Number:
        """Formats the mean and its interval, or only the mean if the interval is a point."""
        if self.is_point(x):
            return Number.of(x, self._finer_for(abs(x.mean) * 10).number(x.mean))
        finer = self._finer_for((x.high - x.low) * 1000).number
        return Number.of(x, f"{finer(x.mean)} [{finer(x.low)}, {finer(x.high)}]")

    def brief(self, x: Estimate, sign: str = "") -> Number:
        """Formats the mean and the half width of its interval, which must be symmetric."""
        margin = "" if self.exact and self.is_point(x) else f" ±{self.number(x.high - x.mean)}"
        return Number.of(x, f"{self.number(x.mean, sign)}{margin}")

    def is_point(self, x: Estimate) -> bool:
        """Whether the interval is only as wide as rounding makes it."""
        return x.high - x.low <= 1e-9 * self.size

    def _finer_for(self, size: float) -> "Digits":
        """Returns more places for a small number, which huge payoffs would round away."""
        return Digits(max(size, 1e-4)) if 1e-8 * self.size < size < self.size / 10 else self


def percent(weight: float) -> Number:
    return Number.of(weight, "<0.1%" if 0 < weight < 0.0005 else f"{weight:z.1%}")


def swept_value(text: str) -> str:
    """Returns a --sweep value as a Number if it is one, so that CSV files hold it as one."""
    if re.fullmatch(r"-?(0|[1-9][0-9]*)", text):
        return Number.of(int(text), text)
    real = re.fullmatch(r"-?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=e))(e[-+]?[0-9]+)?", text, re.I)
    if real or text in ("True", "False"):
        return Number.of(float(text) if real else text == "True", text)
    return text


def swept_names(point: Point) -> tuple[str, ...]:
    """Returns the swept settings, as the headings of a table."""
    return tuple(Worded.of(x, capitalised(point.in_words(x)[0])) for x in point.values)


def swept_values(point: Point) -> tuple[str, ...]:
    """Returns the swept values, as the cells of a table."""
    values = ((swept_value(text), point.in_words(x)[1]) for x, text in point.values.items())
    return tuple(x if isinstance(x, Number) else Worded.of(x, words) for x, words in values)


def point_lines(point: Point, but: str = "") -> list[str]:
    """Names each swept setting with its value, except the setting `but`."""
    words = (point.in_words(x) for x, text in point.values.items() if text and x != but)
    return [f"{name} = {value}" for name, value in words]


def point_label(point: Point, but: str = "") -> str:
    return ", ".join(point_lines(point, but))


def weighted(name: str, weight: float) -> str:
    """Returns a strategy's name, followed by its weight if it is in the support."""
    if weight <= 0:
        return name
    roundable = 0.01 <= weight <= 0.99 or weight == 1
    return f"{name} ({weight:.0%})" if roundable else f"{name} ({percent(weight)})"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if not minutes:
        return f"{rest} s"
    if minutes < 10 and rest:
        return f"{minutes} min {rest} s"
    minutes = round(seconds / 60)
    if minutes >= 72 * 60:
        return f"{minutes / (24 * 60):,.0f} days"
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60:02} min"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Returns a user's text on one line, with control characters escaped."""
    text = " ".join(text.split())
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def heaviest_first(weights: Floats) -> list[int]:
    """Returns the indices by falling weight. Ties stay in order of admission."""
    return [int(i) for i in np.argsort(-weights, kind="stable")]
