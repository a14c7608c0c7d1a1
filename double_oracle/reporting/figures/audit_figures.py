"""The figure about an audit without a sweep."""

import textwrap

from matplotlib.figure import Figure

from double_oracle.reporting.audits.results import UNATTACKED, USUAL, WORST, AtPoint
from double_oracle.reporting.figures import drawing


def worst_cases(at: AtPoint, suite: str) -> Figure:
    """Draws a row for each defence: unattacked, under its worst usual attack and its worst case."""
    figure = drawing.figure(6.0, 1.0 + 0.36 * min(len(at.defences), 80))
    axes = figure.subplots()
    for column, colour, mark in ((UNATTACKED, "C0", "D"), (USUAL, "C1", "s"), (WORST, "C3", "o")):
        shift = {UNATTACKED: -0.15, USUAL: 0, WORST: 0.15}[column]
        found = {
            y + shift: x.estimate for y, row in enumerate(at.defences) if (x := row.mean(column))
        }
        if found:
            means, margins = zip(*((x.mean, x.high - x.mean) for x in found.values()), strict=True)
            axes.errorbar(
                means, list(found), xerr=margins, fmt=mark, color=colour, ms=4, label=column
            )
    if floor := at.floor():
        axes.axvline(floor.estimate.mean, linestyle="--", color="0.25", linewidth=1, label="Floor")
    titles = [textwrap.fill(drawing.label(x.title, 72), 38) for x in at.defences]
    axes.set_yticks(range(len(titles)), titles)
    axes.set_ylim(len(titles) - 0.5, -0.5)
    axes.set_xlabel(
        f"Held-out {drawing.label(at.payoff_name, 44)} (suite {drawing.label(suite, 24)})"
    )
    figure.legend(loc="outside upper center", ncols=4, handlelength=1.6)
    return figure
