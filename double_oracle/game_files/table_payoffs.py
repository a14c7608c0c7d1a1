"""Reads a table's payoff cells. One notation must fit them all, and no other may compete."""

import contextlib
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import partial
from math import gcd
from typing import NamedTuple

from double_oracle.game_files.faults import Fault, quoted
from double_oracle.game_files.numerals import MINUS_SIGNS, parse_number

Payoffs = tuple[float, ...]

_SPELLING = MINUS_SIGNS | str.maketrans("\xa0\u2009\u202f\u2019", "   '", "\u200b\u200e\ufeff")
_SPELLING |= {0xFEE0 + code: chr(code) for code in range(0x21, 0x7F)}  # Full-width forms.
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}([., '])[0-9]{3}(?:\1[0-9]{3})*+(?![0-9])")
_LEADING_ZERO = re.compile(r"[+-]?0[0-9]")
_MISSING = re.compile(
    r"[+-]?(nan|inf|infinity|∞)|n/?a|<na>|null|#(n/a|[a-z/0]+[!?])|err:\d+|[-?#.]+", re.IGNORECASE
)
_DIGITS_AND_SIGNS = re.compile(r"(?:[-+.,;|/()\[\]%$€£¥~*\s]|\d'?|(?<=[\d.])[eE])++")
_PLAINER = "Write numbers as 1234.5, and two payoffs as (3, 1)."


class Cell(NamedTuple):
    line: int
    column: int
    text: str

    @property
    def place(self) -> str:
        return f"line {self.line}, column {self.column}"


def means_a_payoff(text: str) -> bool:
    """Whether a cell was meant for a payoff, even a bad one. It must never pass for a label."""
    text = _spelt(text)
    return bool(_MISSING.fullmatch(text) or _DIGITS_AND_SIGNS.fullmatch(text))


def is_payoff(text: str) -> bool:
    return any(_leading(read, [_spelt(text)]) for read in _NOTATIONS.values())


def read_payoffs(cells: list[Cell], delimiter: str) -> tuple[list[Payoffs], list[str]]:
    """One number for every cell, or two for every cell; and notes for the user."""
    texts = [_spelt(cell.text) for cell in cells]
    tried = {name: _leading(read, texts) for name, read in _NOTATIONS.items()}
    fitting = {name: values for name, values in tried.items() if len(values) == len(cells)}
    if not fitting:
        name = max(tried, key=lambda name: len(tried[name]))
        raise _misfit(cells[len(tried[name])], name)
    _refuse_slashed_pairs(cells, texts)
    if delimiter == "," and fitting.keys() == {"commas"}:
        _refuse_broken_pairs(cells, texts)
    # Only semicolons or a decimal comma suggest that 1.234 could be a thousand or more.
    if delimiter != ";" and "points" in fitting and not any("," in text for text in texts):
        fitting.pop("commas", None)
    conventional = _conventional(fitting, texts, delimiter)
    values = fitting[conventional or next(iter(fitting))]
    for cell, value, *readings in zip(cells, values, *fitting.values(), strict=True):
        if others := " or ".join(sorted(map(_shown, set(readings) - {value}))):
            if conventional:
                read = f"{quoted(cell.text)} is read as {_shown(value)}, not {others}"
                return values, [f"{cell.place}: {read}, and the other cells likewise."]
            problem = f"may mean {_shown(value)} or {others}"
            raise Fault(cell.place, f"{quoted(cell.text)} {problem}. {_PLAINER}")
    return values, []


def _conventional(
    fitting: dict[str, list[Payoffs]], texts: list[str], delimiter: str
) -> str | None:
    """Whether 3,1 is a decimal or a pair, by the delimiter, unless the cells hint otherwise."""
    if "points" in fitting or not {"commas", "pairs"} <= fitting.keys():
        return None
    # A spreadsheet saves the decimal 5,0 as 5.
    if delimiter == ";" and not any(text.endswith(",0") for text in texts):
        return "commas"
    if delimiter == "," and any(row for row, _ in fitting["pairs"]):
        return "pairs"
    return None


def _refuse_broken_pairs(cells: list[Cell], texts: list[str]) -> None:
    """Among commas, "3,1" beside 2 may be a pair beside one that has lost a payoff."""
    marked = [(cell, text) for cell, text in zip(cells, texts, strict=True) if "," in text]
    if marked and all(_leading(_NOTATIONS["pairs"], [text]) for _, text in marked):
        cell = marked[0][0]
        problem = "may be a decimal, or two payoffs where other cells hold one"
        raise Fault(cell.place, f"{quoted(cell.text)} {problem}. {_PLAINER}")


def _refuse_slashed_pairs(cells: list[Cell], texts: list[str]) -> None:
    """Some textbooks write both payoffs as 3/3, which no one would write for a fraction."""
    if all("/" in text and text.lstrip("+-").replace("/", "", 1).isdigit() for text in texts):
        for cell, text in zip(cells, texts, strict=True):
            p, q = map(int, text.split("/"))
            if q == 1 or gcd(p, q) > 1:
                problem = "may be a fraction or two payoffs"
                raise Fault(cell.place, f"{quoted(cell.text)} {problem}. {_PLAINER}")


def _misfit(cell: Cell, notation: str) -> Fault:
    if not cell.text:
        return Fault(cell.place, "the cell is empty. Every row needs a payoff in every column.")
    problem = "is not a finite number or a pair of them"
    if is_payoff(cell.text):
        problem = f"is unlike the cells before it, which hold {_HOLDING[notation]}"
    elif re.fullmatch(r"[^\s,;|]+", text := _spelt(cell.text)):
        try:
            parse_number(text)
        except ValueError as error:
            problem = str(error)
    return Fault(cell.place, f"{quoted(cell.text)} {problem}. {_PLAINER}")


def _spelt(text: str) -> str:
    return text.translate(_SPELLING).strip()


def _shown(payoffs: Payoffs) -> str:
    numbers = ", ".join(f"{x:.15g}" for x in payoffs)
    return numbers if len(payoffs) == 1 else f"the pair ({numbers})"


def _leading(read: Callable[[str], Payoffs], texts: Iterable[str]) -> list[Payoffs]:
    """The cells' values, up to the first that this notation cannot read."""
    values = []
    with contextlib.suppress(ValueError):
        for text in texts:
            values.append(read(text))
    return values


def _single(text: str, point: str) -> Payoffs:
    if (grouped := _GROUPED.match(text)) and grouped[1] != point:
        text = grouped[0].replace(grouped[1], "") + text[grouped.end() :]
    return (_number(text, point),)


def _pair(text: str, point: str) -> Payoffs:
    if text[:1] + text[-1:] in ("()", "[]"):
        text = text[1:-1].strip()
    separators = (";", "|", ", ", ",") if point == "." else (";", "|", ", ")
    first, second = map(str.strip, text.split(next((x for x in separators if x in text), None), 2))
    # 0,05 and -0,5 are decimals.
    if _LEADING_ZERO.match(second) or (text.startswith("-0,") and text[3:].isdigit()):
        raise ValueError
    if point == ",":
        return _number(first, point), _number(second, point)
    return _single(first, point) + _single(second, point)


def _number(text: str, point: str) -> float:
    if point == "," and "." in text:
        raise ValueError
    digits = text.replace(point, ".").removesuffix("%").rstrip()
    value = parse_number(digits)
    if value and text.endswith("%"):
        # Dividing the float would round twice.
        return float(Decimal(repr(value)).scaleb(-2))
    return value


_NOTATIONS: dict[str, Callable[[str], Payoffs]] = {
    "points": partial(_single, point="."),
    "commas": partial(_single, point=","),
    "pairs": partial(_pair, point="."),
    "pairs with commas": partial(_pair, point=","),
}
_HOLDING = {
    "points": "one number each, without decimal commas",
    "commas": "one number each, with decimal commas",
    "pairs": "two payoffs each",
    "pairs with commas": "two payoffs each, with decimal commas",
}
