"""Splits CSV text into cells, at whichever delimiter it uses."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from double_oracle.game_files.faults import MOST_CELLS, Fault, quoted
from double_oracle.game_files.table_payoffs import is_payoff, means_a_payoff

_DECLARED = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)
# Labels and blank margins take cells too.
_MOST_FIELDS = 3 * MOST_CELLS
# The rows and columns that decide the delimiter.
_SAMPLE = 50


class _OpenQuote(Fault):
    pass


class Row(NamedTuple):
    """line: where it starts in the file. Cells are stripped unless they were quoted."""

    line: int
    cells: list[str]


def split(text: str, usual: str) -> tuple[list[Row], str]:
    """The rows and their delimiter, which is `usual` where the file does not show one."""
    if declared := _DECLARED.match(text):
        return list(_rows(text, declared[1], declared.end())), declared[1]
    delimiter = _delimiter(text, "\t;,") or _delimiter(text, "| ") or usual
    # Such a .tsv file may be one column of decimals.
    if (usual, delimiter) == ("\t", ",") and is_payoff(text.rstrip().rpartition("\n")[2]):
        delimiter = usual
    return list(_rows(text, delimiter)), delimiter


def _delimiter(text: str, candidates: str) -> str | None:
    """Of those that set a payoff apart, the first that leaves fewest digits outside payoffs."""
    samples = {x: rows for x in candidates if x in text and (rows := _sample(text, x))}
    stray = {
        x: sum(
            c.isdigit() for row in rows for cell in row.cells if not is_payoff(cell) for c in cell
        )
        for x, rows in samples.items()
    }
    best = min(stray, key=stray.__getitem__, default=None)
    if best in (",", ";") and {",", ";"} <= samples.keys():
        even = len({len(row.cells) for row in samples[";"]}) == 1
        if even or stray[","] == stray[";"]:
            return _comma_or_semicolon(samples[","]) or best
    return best


def _comma_or_semicolon(at_commas: list[Row]) -> str | None:
    """Split at commas, a row of decimal commas leaves pieces that look like pairs: 1,5;2,5."""
    payoffs = [(row.line, cell) for row in at_commas for cell in row.cells if is_payoff(cell)]
    paired = [(line, cell) for line, cell in payoffs if ";" in cell]
    if paired and paired == payoffs:
        line, cell = paired[0]
        raise Fault(
            f"line {line}",
            f"{quoted(cell)} may be one cell with both payoffs, or two cells. "
            'Add a first line "sep=," or "sep=;" to say what separates cells.',
        )
    return ";" if paired else None


def _sample(text: str, delimiter: str) -> list[Row]:
    """The first rows, or none if this cannot be the delimiter."""
    try:
        filled = (row for row in _rows(text, delimiter) if any(row.cells))
        rows = [Row(line, cells[:_SAMPLE]) for line, cells in itertools.islice(filled, _SAMPLE)]
    except _OpenQuote:
        return []
    wide = (row.cells for row in rows if sum(map(bool, row.cells)) > 1)
    return rows if any(means_a_payoff(cell) for cells in wide for cell in cells) else []


def _rows(text: str, delimiter: str, start: int = 0) -> Iterator[Row]:
    # The csv module cannot both allow spaces around quotes and refuse a quote that is left open.
    mark = re.escape(delimiter)
    after = "" if delimiter == " " else " *+"
    in_quotes = f'"((?:[^"]|"")*+)"{after}'
    unquoted = rf'(?!")(\([^()\n]*+\){after}|[^{mark}\n]*+)'
    field = re.compile(rf" *+(?:{in_quotes}|{unquoted})({mark}|\n|\Z)")
    line = text.count("\n", 0, start) + 1
    row = Row(line, [])
    for _ in range(_MOST_FIELDS):
        match = field.match(text, start)
        if match is None:
            raise _OpenQuote(
                f"line {line}, column {len(row.cells) + 1}",
                "this cell opens with a quotation mark, but does not end with one.",
            )
        inside, bare, end = match.groups()
        cell = bare.strip() if inside is None else inside.replace('""', '"')
        row.cells.append(cell if cell.strip() else "")
        start, line = match.end(), line + match[0].count("\n")
        if end != delimiter:
            yield row
            row = Row(line, [])
        if not end:
            return
    raise Fault(f"line {line}", f"the table is over the limit of {MOST_CELLS:,} cells.")
