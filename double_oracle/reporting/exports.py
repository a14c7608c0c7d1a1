"""Encodes tables as CSV and as LaTeX."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from double_oracle.game_files.table import as_text
from double_oracle.reporting.formatting import Number, Worded, has_interval, printable
from double_oracle.reporting.table import SUITE, Table
from double_oracle.results.record import Estimate

_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    # At the start of a row these would be read as arguments of the line break before it.
    "[": "{[}",
    "*": "{*}",
} | {c: f"\\{c}" for c in "&%$#_{}"}
# pdflatex knows these only in formulas. The missing capitals look like Latin ones.
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_SIGNS = {"≤": "le", "≥": "ge", "≠": "ne", "≈": "approx", "∞": "infty", "±": "pm", "ℓ": "ell"}  # noqa: RUF001
# pdflatex knows the Latin alphabets, and dashes, quotation marks, the ellipsis and the euro.
_FOREIGN = re.compile(r"[^\0-\u017f\u2013\u2014\u2018\u2019\u201c\u201d\u2026\u20ac]")
# A LaTeX column wraps if one of its cells has more characters than this.
_WIDEST = 40
# Where a heading may take a new line: after a comma, or the dot in a setting's name.
_BREAKS = re.compile(r"(?<=,) |(?<=\w\.)(?=\w)")


def as_csv(rows: Iterable[Iterable[object]]) -> bytes:
    """Returns CSV in which numbers keep every digit and no name reads as a formula or date.

    Text that is not ASCII gets a byte-order mark, without which Excel garbles it.
    """
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)
    content = text.getvalue()
    return content.encode("utf-8" if content.isascii() else "utf-8-sig")


def dicts_as_csv(rows: Iterable[Mapping[str, object]]) -> bytes:
    """Returns CSV with a column for each key that any row has."""
    rows = list(rows)
    header = list(dict.fromkeys(key for row in rows for key in row))
    return as_csv([header, *([row.get(key, "") for key in header] for row in rows)])


def table_as_csv(table: Table) -> bytes:
    """Returns the table as CSV, with three columns for an estimate and a last for the suite."""
    columns: list[Sequence[object]] = []
    for heading, *cells in zip(table.header, *table.rows, strict=True):
        values = [x.value if isinstance(x, Number) else x for x in cells]
        if not any(isinstance(x, Estimate) for x in values):
            columns.append([heading, *values])
            continue
        name = getattr(heading, "original", heading).removesuffix(" [95% interval]")
        columns.append([name, *(getattr(x, "mean", x) for x in values)])
        for end in ("low", "high"):
            columns.append([f"{name}, {end}", *(getattr(x, end, "") for x in values)])
    if table.suite:
        columns.append([SUITE, *(table.suite for _ in table.rows)])
    return as_csv(zip(*columns, strict=True))


def _csv_cell(value: object) -> object:
    if isinstance(value, Number):
        return value.value
    if isinstance(value, Worded):
        return _csv_cell(value.original)
    return as_text(printable(value)) if isinstance(value, str) and value else value


def as_latex(table: Table, remark: str = "") -> bytes:
    """Returns the table as a booktabs tabular, which shrinks if it is wider than the line.

    remark: a line to print under it.
    """

    def column(i: int) -> str:
        long = any(len(row[i]) > _WIDEST for row in table.rows)
        return "r" if i in table.figures else r"p{0.4\linewidth}" if long else "l"

    # Several intervals side by side would be wider than a page.
    stacked = any(sum(map(has_interval, row)) > 2 for row in table.rows)
    header = [
        _stack([*map(latex_text, _BREAKS.split(x) if stacked else [x])], "b") for x in table.header
    ]
    rows = [
        [_stack_interval(x) if stacked and has_interval(x) else _latex_cell(x) for x in row]
        for row in table.rows
    ]
    first, *others = (" & ".join(x) + r" \\" for x in (header, *rows))
    lines = [f"% {printable(x)}" for x in (table.title, table.note) if x]
    lines += [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"]
    lines += [r"\begin{tabular}{" + "".join(map(column, range(len(table.header)))) + "}"]
    lines += [r"\toprule", first, r"\midrule", *others, r"\bottomrule"]
    for text in map(latex_text, filter(None, [table.suite and f"{SUITE}: {table.suite}", remark])):
        lines += [rf"\multicolumn{{{len(table.header)}}}{{l}}{{\footnotesize {text}}} \\"]
    lines += [r"\end{tabular}}", ""]
    return "\n".join(lines).encode()


def _latex_cell(text: str) -> str:
    """Returns a cell in which a margin of error is small, and the best of its kind is bold."""
    if not isinstance(text, Number):
        return latex_text(text)
    mean, sign, margin = latex_text(text).partition(r" \ensuremath{\pm}")
    mean = rf"\textbf{{{mean}}}" if text.best else mean
    return rf"{mean}\,{{\scriptsize{sign.strip()}{margin}}}" if sign else mean


def foreign_to_pdflatex(content: bytes) -> set[str]:
    """Returns the characters of a LaTeX file that pdflatex cannot set."""
    return set(_FOREIGN.findall(content.decode()))


def _stack_interval(text: str) -> str:
    mean, interval = latex_text(text).split(" ", 1)
    return _stack([mean, rf"\scriptsize{interval}"], "t")


def _stack(lines: list[str], level: str) -> str:
    """Puts lines in one cell. `level` aligns its top ("t") or bottom ("b") line with the row."""
    if len(lines) == 1:
        return lines[0]
    return rf"\begin{{tabular}}[{level}]{{@{{}}r@{{}}}}" + r"\\".join(lines) + r"\end{tabular}"


def _letter(letter: str) -> str:
    if letter in _GREEK:
        name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
        return rf"\ensuremath{{\{name.title() if letter.isupper() else name.lower()}}}"
    return (
        rf"\ensuremath{{\{_SIGNS[letter]}}}" if letter in _SIGNS else _ESCAPES.get(letter, letter)
    )


def latex_text(text: str) -> str:
    """Escapes text, so that LaTeX prints it as it is."""
    escaped = "".join(map(_letter, printable(text)))
    if isinstance(text, Number):
        return escaped.replace("-", "$-$").replace("{[}", "[")
    # Two of these in a row would join into a dash or a quotation mark.
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)
