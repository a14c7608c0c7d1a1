"""The figures about a study."""

import math
import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from double_oracle.base.sides import Side
from double_oracle.reporting.figures import drawing
from double_oracle.reporting.studies.results import Group, figures_of, payoff_names
from double_oracle.results.record import Estimate

_MOST_PANELS = 24


def worst_cases(groups: Sequence[Group]) -> Figure:
    """Draws each point's worst cases and floor. Every group must have a finished run."""
    figure, (axes,) = _rows(groups, panels=1)
    names = _distinct_defences(groups)
    for place, group in enumerate(groups):
        means = group.means()
        shown = [x for x in names if f"{x}_worst_case" in means]
        for row, defence in enumerate(shown):
            y, colour = place + 0.32 * (row - (len(shown) - 1) / 2), drawing.DEFENCES[defence]
            name = names[defence]
            _spread(axes, group, f"{defence}_worst_case", y, colour, f"{name}, worst case")
            if unattacked := means.get(f"{defence}_unattacked"):
                look = {"color": colour, "fillstyle": "none", "markersize": 5}
                axes.plot(unattacked.estimate.mean, y, "D", **look, label=f"{name}, unattacked")  # type: ignore[arg-type]
        if floor := means.get("floor"):
            x, ends = [floor.estimate.mean] * 2, [place - 0.5, place + 0.5]
            axes.plot(x, ends, "--", color=drawing.FLOOR, linewidth=1, label="floor")
    suites = (final.suite for group in groups for final in group.finals)
    suite = drawing.label(" or ".join(dict.fromkeys(suites)), 24)
    axes.set_xlabel(f"held-out {drawing.label(payoff_names(groups), 44)} (suite {suite})")
    entries = {str(x.get_label()): x for x in axes.lines if not str(x.get_label()).startswith("_")}
    columns = 3 if "floor" in entries and max(map(len, entries)) < 30 else 2
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=columns)
    return figure


def stability(groups: Sequence[Group]) -> Figure:
    """Draws both sides' equilibrium payoffs at general-sum points, and any measured gains."""
    gains = any(f"{side}_gain" in group.means() for group in groups for side in Side)
    figure, panels = _rows(groups, panels=2 if gains else 1)
    for place, group in enumerate(groups):
        for side, offset, colour in zip(Side, (-0.16, 0.16), ("C0", "C3"), strict=True):
            _spread(panels[0], group, group.payoff_figure(side), place + offset, colour, side)
            if f"{side}_gain" in group.means():
                _spread(panels[1], group, f"{side}_gain", place + offset, colour, side)
    panels[0].set_xlabel("equilibrium payoff")
    if gains:
        panels[1].axvline(0, color="0.6", linewidth=0.8, zorder=1)
        panels[1].set_xlabel("gain of a new best response")
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles[:2], labels[:2], loc="outside upper center", ncols=2)
    return figure


def value(groups: Sequence[Group]) -> Figure:
    """Draws the defender's value by epoch, with a panel for each point and a line for each run."""
    groups = groups[:_MOST_PANELS]
    columns = min(3, len(groups))
    rows = math.ceil(len(groups) / columns)
    figure = drawing.figure(6.0, 0.5 + 1.7 * rows)
    panels = figure.subplots(rows, columns, squeeze=False, sharey=True).ravel()
    for axes, group in zip(panels, groups, strict=False):
        for record in group.records:
            values = [epoch.value[Side.DEFENDER].mean for epoch in record.history]
            axes.plot(range(1, len(values) + 1), values, ".-", color="C0", alpha=0.6, linewidth=1)
        axes.set(title=_label(group), xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    for axes in panels[len(groups) :]:
        axes.set_visible(False)
    figure.supylabel(textwrap.fill(drawing.label(payoff_names(groups), 56), 30), fontsize="medium")
    return figure


def _distinct_defences(groups: Sequence[Group]) -> dict[str, str]:
    """Returns the defences to draw, with their labels. Any that always coincide become one."""
    equal: dict[tuple[object, ...], list[str]] = {}
    for defence in drawing.DEFENCES:
        names = f"{defence}_worst_case", f"{defence}_unattacked"
        figures = tuple(means.get(x) for means in map(Group.means, groups) for x in names)
        equal.setdefault(figures, []).append(defence)
    return {same[0]: " = ".join(same) for same in equal.values()}


def _rows(groups: Sequence[Group], panels: int) -> tuple[Figure, list[Axes]]:
    """Returns a figure and its panels, which share a labelled row for each point."""
    row = max(0.5, 0.1 + 0.15 * max(len(group.label_lines) for group in groups))
    figure = drawing.figure(6.0, 1.05 + row * min(len(groups), 60))
    axes = list(figure.subplots(1, panels, squeeze=False, sharey=True).ravel())
    axes[0].set_yticks(range(len(groups)), [_label(group) for group in groups])
    axes[0].set_ylim(len(groups) - 0.5, -0.5)
    return figure, axes


def _spread(axes: Axes, group: Group, name: str, y: float, colour: str, entry: str) -> None:
    """Draws the mean and interval of one named result, and a tick for each run that has it."""
    x = group.means()[name].estimate
    axes.plot([x.low, x.high], [y, y], color=colour, linewidth=4, alpha=0.35, solid_capstyle="butt")
    axes.plot(x.mean, y, "o", color=colour, markersize=5, label=entry)
    runs = [found[name] for found in map(figures_of, group.finished) if name in found]
    seeds = [run.mean if isinstance(run, Estimate) else run for run in runs]
    axes.plot(seeds, [y] * len(seeds), "|", color=colour, markersize=6)


def _label(group: Group) -> str:
    return "\n".join(drawing.label(x, 40) for x in group.label_lines)
