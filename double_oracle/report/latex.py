"""A table as a LaTeX tabular, with booktabs rules."""

import re

from double_oracle.reporting.tables import Table
from double_oracle.reporting.wording import Number, printable

_SPELT = {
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
# A column with a longer cell wraps.
_WIDEST = 40


def as_latex(table: Table) -> bytes:
    def column(i: int) -> str:
        long = any(len(row[i]) > _WIDEST for row in table.rows)
        return "r" if i in table.figures else r"p{0.4\linewidth}" if long else "l"

    header, *rows = (" & ".join(map(_cell, x)) + r" \\" for x in (table.header, *table.rows))
    lines = [f"% {printable(x)}" for x in (table.title, table.note) if x]
    lines += [r"\begin{tabular}{" + "".join(map(column, range(len(table.header)))) + "}"]
    lines += [r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join(lines).encode()


def _cell(text: str) -> str:
    escaped = "".join(_SPELT.get(c, c) for c in printable(text))
    if isinstance(text, Number):
        return escaped.replace("-", "$-$").replace("{[}", "[")
    # Two of these in a row would join into a dash or a quotation mark.
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)
