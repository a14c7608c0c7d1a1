"""Tells a table's labels from its payoffs, and keeps labels from being taken for anything else."""

import re

from double_oracle.game_files.faults import Fault, quoted
from double_oracle.game_files.table_payoffs import Cell, means_a_payoff

# What a spreadsheet would turn into a truth value or a date, although it begins with a letter.
_CONVERTED = re.compile(
    r"true|false|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/., ]*\d[-/., \d]*",
    re.IGNORECASE,
)
_TOTAL = re.compile(r"(grand )?totals?:?|sum", re.IGNORECASE)
_HEADING = re.compile(
    r"strateg(y|ies)|rows?|names?|labels?|id|index|defender|attacker|player ?\w?|.*(/| vs\.? ).*",
    re.IGNORECASE | re.DOTALL,
)


def as_text(label: str) -> str:
    """A leading apostrophe stops a spreadsheet from running or converting a label."""
    plain = label[:1].isalpha() and label == label.strip() and not means_a_payoff(label)
    return (
        label
        if plain and not (_CONVERTED.fullmatch(label) or _TOTAL.fullmatch(label))
        else f"'{label}"
    )


def from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") else cell.strip()


def is_text(cell: str) -> bool:
    return bool(cell) and not means_a_payoff(cell)


def find_labels(top: list[Cell], left: list[Cell]) -> tuple[bool, bool]:
    """Whether the first row, and the first column, hold labels. Both start at the corner."""
    corner, top, left = top[0], top[1:], left[1:]
    if not is_text(corner.text) and corner.text:
        return False, False
    if not top or not left:
        return bool(left), bool(top)
    if "\\" in corner.text or (not corner.text and any(is_text(x.text) for x in top + left)):
        return True, True
    across, down = (all(is_text(cell.text) for cell in cells) for cells in (top, left))
    if across and down:
        return True, True
    if across or down:
        _refuse_numeric_labels(corner, left if across else top, len(top if across else left))
        return across, down
    if not corner.text and _counts(top) and _counts(left) and len(top + left) > 2:
        return True, True
    found = f"{quoted(corner.text)} is not a number" if corner.text else "the cell is empty"
    raise Fault(
        corner.place,
        f"{found}, so the numbers in its row and column may be labels or payoffs. "
        "If they are labels, put a letter in each. If not, put a payoff here.",
    )


def refuse_totals(labels: list[Cell]) -> None:
    for cell in labels[-1:]:
        if _TOTAL.fullmatch(cell.text.strip()):
            problem = "looks like a sum, not a strategy. Delete its cells, or rename it."
            raise Fault(cell.place, f"{quoted(cell.text)} {problem}")


def _refuse_numeric_labels(corner: Cell, cells: list[Cell], others: int) -> None:
    """The corner may name one more strategy, or head a list of labels that are numbers."""
    if not all(means_a_payoff(cell.text) for cell in cells):
        return
    if _HEADING.fullmatch(corner.text) or (min(len(cells), others) > 1 and _counts(cells)):
        raise Fault(
            cells[0].place,
            f"the numbers that follow {quoted(corner.text)} may be labels or payoffs. If they are "
            f"labels, empty the cell in {corner.place}. If not, label both rows and columns.",
        )


def _counts(cells: list[Cell]) -> bool:
    texts = [cell.text.strip() for cell in cells]
    return any(texts == [str(first + k) for k in range(len(texts))] for first in (0, 1))
