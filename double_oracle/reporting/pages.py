"""The Text tab: the equilibrium, the responses, the verdict and the config, as Markdown."""

import re

from double_oracle.record import Record, Verdict
from double_oracle.reporting import tables, wording
from double_oracle.reporting.wording import Digits
from double_oracle.sides import Side


def mixture(record: Record, side: Side) -> str:
    value = Digits.of(record, side).estimate(record.history[-1].value[side])
    note = f"The {wording.payoff_label(record, side)} in this equilibrium is {value}."
    return f"{_table(tables.mixture(record, side))}\n\n{_escape(note)}"


def responses(record: Record) -> str:
    both = tables.responses(record), tables.against_scripts(record, most=len(record.history))
    return "\n\n".join(_table(table) for table in both if table.rows)


def verdict(record: Record, verdict: Verdict) -> str:
    words = wording.why_it_stopped(record, verdict), wording.certainty(record)
    details = tables.worst_attacks, tables.last_measures, tables.appraised
    shown = tables.answer(record, verdict), *(table(verdict) for table in details)
    return "\n\n".join([*map(_escape, words), *(_table(x) for x in shown if x.rows)])


def config(record: Record) -> str:
    """An indented block, because no text within one can end it."""
    lines = record.config.encode(errors="backslashreplace").decode().splitlines()
    return "\n".join(f"    {line}" for line in lines)


def _table(table: tables.Table) -> str:
    table = table.trimmed()
    lines = [list(map(_escape, row)) for row in (table.header, *table.rows)]
    lines.insert(1, ["---"] * len(table.header))
    grid = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    return f"### {_escape(table.title)}\n\n{grid}\n\n{_escape(table.note)}".rstrip()


def _escape(text: str) -> str:
    """Character references work in every context, which backslashes do not."""
    return re.sub(
        r"[\\`*_|#<>&]|\](?=[(\[:])", lambda c: f"&#{ord(c[0])};", wording.printable(text)
    )
