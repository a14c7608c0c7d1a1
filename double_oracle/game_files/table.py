"""Reads a game from CSV or TSV text."""

import numpy as np

from double_oracle.game_files.delimited import Row, split
from double_oracle.game_files.faults import Fault, check_size, quoted
from double_oracle.game_files.labelled import LabelledGame
from double_oracle.game_files.table_labels import find_labels, from_text, is_text, refuse_totals
from double_oracle.game_files.table_payoffs import Cell, means_a_payoff, read_payoffs
from double_oracle.solvers.bimatrix import Bimatrix


def parse_table(text: str, usual_delimiter: str) -> LabelledGame:
    rows, delimiter = split(text, usual_delimiter)
    title, rows = _without_prose(rows)
    grid = _grid(rows)
    header, side = find_labels(grid[0], [row[0] for row in grid])
    body = [row[side:] for row in grid[header:]]
    check_size(grid[0][0].place, len(body), len(body[0]))
    row_labels = [row[0] for row in grid[header:]] if side else []
    column_labels = grid[0][side:] if header else []
    refuse_totals(row_labels)
    refuse_totals(column_labels)
    values, notes = read_payoffs([cell for row in body for cell in row], delimiter)
    payoffs = np.reshape(values, (len(body), len(body[0]), -1))
    return LabelledGame(
        payoffs=Bimatrix(*np.moveaxis(payoffs, 2, 0)),
        rows=tuple(from_text(cell.text) for cell in row_labels),
        columns=tuple(from_text(cell.text) for cell in column_labels),
        title=from_text(title or (grid[0][0].text if header and side else "")),
        notes=(*notes, *_layout_notes(grid, header, side)),
    )


def _without_prose(rows: list[Row]) -> tuple[str, list[Row]]:
    """The first title line, and the rows without blank ones, titles, comments and footnotes."""
    rows = [row for row in rows if any(row.cells) and not _is_comment(row)]
    numeric = [k for k, row in enumerate(rows) if any(map(means_a_payoff, row.cells))]
    if not numeric:
        raise Fault(f"line {rows[-1].line if rows else 1}", "the file holds no payoffs.")
    first, last = numeric[0], numeric[-1]
    width = len(_filled(rows[last]))
    start = 0
    while start < first and _is_title(rows[start], width, next_to_payoffs=start == first - 1):
        start += 1
    # Without a gap, a line of text may be a row that has lost its payoffs.
    spacing = rows[last].line - rows[max(last - 1, start)].line
    after = rows[last + 1 :]
    footnotes = after and after[0].line - rows[last].line > max(spacing, 1)
    end = last + 1 if footnotes and all(len(_filled(row)) == 1 for row in after) else len(rows)
    return (_filled(rows[0])[0] if start else ""), rows[start:end]


def _filled(row: Row) -> list[str]:
    return [cell for cell in row.cells if cell]


def _is_comment(row: Row) -> bool:
    first = _filled(row)[0]
    return first.startswith(("#", "```")) and not any(map(means_a_payoff, row.cells))


def _is_title(row: Row, width: int, *, next_to_payoffs: bool) -> bool:
    filled = len(_filled(row))
    if next_to_payoffs:
        return filled == 1 and bool(row.cells[0])
    return filled == 1 or filled < width - 1 or len(row.cells) < width


def _grid(rows: list[Row]) -> list[list[Cell]]:
    """Rows of one length, without the blank columns around them."""
    used = [[k for k, cell in enumerate(row.cells) if cell] for row in rows]
    start, end = min(row[0] for row in used), max(row[-1] for row in used) + 1
    ends = [row[-1] + 1 for row in used]
    # R writes no corner cell.
    if ends[1:] and set(ends[1:]) == {ends[0] + 1} and used[0][0] == start:
        labels = rows[0].cells[start : ends[0]] + [row.cells[start] for row in rows[1:]]
        if all(map(is_text, labels)):
            rows, ends[0] = [Row(rows[0].line, ["", *rows[0].cells]), *rows[1:]], end
    longest = rows[ends.index(end)].line
    for row, stop in zip(rows, ends, strict=True):
        if stop < end:
            raise Fault(
                f"line {row.line}, column {stop + 1}",
                f"this row ends after column {stop}, but line {longest} goes on to column {end}. "
                "Every row needs a payoff in every column.",
            )
    return [[Cell(row.line, k + 1, row.cells[k]) for k in range(start, end)] for row in rows]


def _layout_notes(grid: list[list[Cell]], header: bool, side: bool) -> list[str]:
    notes = []
    top, corner = [cell.text for cell in grid[0]], grid[0][0]
    if not header and len(top) > 1 and top == [str(k) for k in range(len(top))]:
        notes.append(f"line {corner.line} is read as payoffs, not as column labels.")
    elif (
        not header
        and min(len(grid), len(top)) > 2
        and top[1:] == [str(k) for k in range(len(top) - 1)]
    ):
        notes.append(
            f"line {corner.line} is read as payoffs. If it holds labels, empty its first cell."
        )
    for cell in (grid[0][-1], grid[-1][0]) if header and side else ():
        # These are also the names of real defences, so they cannot be refused as a total is.
        if cell.text.strip().lower() in ("average", "avg", "mean", "median", "min", "max"):
            notes.append(f"{cell.place}: {quoted(cell.text)} is read as a strategy, not a summary.")
    if header != side and min(len(grid), len(top)) > 1:
        read = f"{quoted(corner.text)} is read as a strategy, and its numbers as payoffs"
        notes.append(f"{corner.place}: {read}. If they are labels, empty this cell.")
    lines = [row[0].line for row in grid]
    gaps = [k for k in range(1, len(lines)) if lines[k] > lines[k - 1] + 1]
    if not header and len(lines) > 2 and gaps == [len(lines) / 2]:
        notes.append(
            f"line {lines[gaps[0]]} is read as more rows of one matrix, not as the start of the "
            "column player's. Write two payoffs in one cell, as (3, 1)."
        )
    return notes
