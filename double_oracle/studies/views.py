"""A study's tables and charts."""

import math
from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from double_oracle.record import Estimate
from double_oracle.reporting import drawing, wording
from double_oracle.reporting.tables import Table
from double_oracle.reporting.wording import Digits, Number
from double_oracle.sides import Side
from double_oracle.studies.results import Group, figures_of

_HEADINGS = {
    "opening_unattacked": "Opening, unattacked",
    "opening_worst_case": "Opening, worst case",
    "equilibrium_unattacked": "Equilibrium, unattacked",
    "equilibrium_worst_case": "Equilibrium, worst case",
    "worst_case_gain": "Worst case gained",
}
_LOOKS = {"opening": "C1", "equilibrium": "C0"}
_HEAVIEST = 3
_MOST_PANELS = 24


def label_of(group: Group) -> str:
    return ", ".join(lines_of(group))


def answer(groups: Sequence[Group], figures: Sequence[str] = tuple(_HEADINGS)) -> Table:
    """A row for each point that has a finished run."""
    swept, payoffs = tuple(groups[0].point.values), _payoffs(groups)
    rows: list[tuple[str, ...]] = []
    for group in (x for x in groups if x.finished):
        means, digits = group.means(), Digits.of(group.finished[0], Side.DEFENDER)
        cells = {
            name: digits.estimate(x.estimate) if x.over else digits.number(x.estimate.mean)
            for name, x in means.items()
        }
        values = map(wording.setting, group.point.values.values())
        rows.append((*values, Number.of(len(group.finished)), *(cells.get(x, "") for x in figures)))
    counts = [len(group.finished) for group in groups]
    missing = sum(len(group.records) for group in groups) - sum(counts)
    unchallenged = "; ".join(label_of(group) for group in groups if not group.challenged)
    notes = [
        "Brackets hold 95% intervals over the seeds." * (max(counts) > 1),
        "A lone run's intervals cover only its episodes, not the luck of training." * (1 in counts),
        f"This leaves out {wording.count(missing, 'unfinished run')}." * (missing > 0),
        f"The attacker does not learn ({unchallenged}), so only the known attackers were tried."
        * bool(unchallenged),
        wording.QUICK * groups[0].records[0].quick,
    ]
    return Table(
        title=f"The defender's held-out {payoffs}",
        header=(*swept, "Runs", *(_HEADINGS[x] for x in figures)),
        rows=rows,
        figures=tuple(range(len(swept), len(swept) + 1 + len(figures))),
        note=" ".join(filter(None, notes)),
    ).trimmed()


def by_run(groups: Sequence[Group]) -> Table:
    rows: list[tuple[str, ...]] = []
    for group in groups:
        for seed, record in zip(group.point.seeds, group.records, strict=True):
            found = figures_of(record) if record.verdict else {}
            cells = dict.fromkeys(_HEADINGS, "")
            for name in cells.keys() & found.keys():
                digits, x = Digits.of(record, Side.DEFENDER), found[name]
                cells[name] = digits.estimate(x) if isinstance(x, Estimate) else digits.number(x)
            stop = record.verdict.stop_reason.replace("_", " ") if record.verdict else "unfinished"
            values = map(wording.setting, group.point.values.values())
            epochs = Number.of(len(record.history))
            rows.append((*values, Number.of(seed), *cells.values(), epochs, stop))
    swept = tuple(groups[0].point.values)
    return Table(
        title=f"Each run's held-out {_payoffs(groups)}",
        header=(*swept, "Seed", *_HEADINGS.values(), "Epochs", "Stopped for"),
        rows=rows,
        figures=tuple(range(len(swept), len(swept) + len(_HEADINGS) + 2)),
        note="Brackets hold 95% intervals over that run's episodes.",
    )


def mixtures(groups: Sequence[Group], side: Side) -> Table:
    rows: list[tuple[str, ...]] = []
    for group in groups:
        values = list(map(wording.setting, group.point.values.values()))
        for seed, record in zip(group.point.seeds, group.records, strict=True):
            for epoch in record.history[-1:]:
                weights, members = epoch.equilibrium[side], record.members[side]
                for i in (i for i in wording.heaviest_first(weights)[:_HEAVIEST] if weights[i] > 0):
                    played = wording.percent(weights[i]), members[i].name, members[i].description
                    rows.append((*values, Number.of(seed), *played))
    swept = tuple(groups[0].point.values)
    return Table(
        title=f"What the {side}'s equilibrium plays most",
        header=(*swept, "Seed", "Weight", "Strategy", "What it does"),
        rows=rows,
        figures=(len(swept), len(swept) + 1),
        note=f"Up to {_HEAVIEST} strategies a run. A name means nothing across runs.",
    )


def answer_chart(groups: Sequence[Group]) -> Figure:
    """Means with their intervals, and a dot for each run."""
    groups = [group for group in groups if group.finished]
    row = max(0.5, 0.1 + 0.15 * max(len(lines_of(group)) for group in groups))
    figure = drawing.figure(6.0, 1.05 + row * min(len(groups), 60))
    axes = figure.subplots()
    for place, group in enumerate(groups):
        means = group.means()
        for offset, (defence, colour) in zip((-0.16, 0.16), _LOOKS.items(), strict=True):
            y, name = place + offset, f"{defence}_worst_case"
            x, entry = means[name].estimate, "_" * (place > 0) + defence
            axes.plot(
                [x.low, x.high],
                [y, y],
                color=colour,
                linewidth=4,
                alpha=0.35,
                solid_capstyle="butt",
            )
            axes.plot(x.mean, y, "o", color=colour, markersize=5, label=f"{entry}, worst case")
            runs = [wording.standings(r.verdict)[defence] for r in group.records if r.verdict]
            seeds = [run.worst_case.payoff.mean for run in runs]
            axes.plot(seeds, [y] * len(seeds), "|", color=colour, markersize=6)
            if calm := means.get(f"{defence}_unattacked"):
                look = {"color": colour, "fillstyle": "none", "markersize": 5}
                axes.plot(calm.estimate.mean, y, "D", **look, label=f"{entry}, unattacked")  # type: ignore[arg-type]
    axes.set_yticks(range(len(groups)), [_short(group) for group in groups])
    axes.set_ylim(len(groups) - 0.5, -0.5)
    axes.set_xlabel(f"held-out {drawing.label(_payoffs(groups), 40)}")
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def value_chart(groups: Sequence[Group]) -> Figure:
    """A panel for each of the first points, and a line for each run."""
    groups = groups[:_MOST_PANELS]
    columns = min(3, len(groups))
    rows = math.ceil(len(groups) / columns)
    figure = drawing.figure(6.0, 0.5 + 1.7 * rows)
    panels = figure.subplots(rows, columns, squeeze=False, sharey=True).ravel()
    for axes, group in zip(panels, groups, strict=False):
        for record in group.records:
            values = [epoch.value[Side.DEFENDER].mean for epoch in record.history]
            axes.plot(range(1, len(values) + 1), values, ".-", color="C0", alpha=0.6, linewidth=1)
        axes.set(title=_short(group), xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    for axes in panels[len(groups) :]:
        axes.set_visible(False)
    figure.supylabel(drawing.label(_payoffs(groups), 30), fontsize="medium")
    return figure


def lines_of(group: Group) -> list[str]:
    """A setting goes without its kind, unless another has the same name."""
    if group.caption:
        return list(group.caption)
    values = {name: text for name, text in group.point.values.items() if text}
    short = [name.rpartition(".")[2] for name in values]
    names = short if len(set(short)) == len(short) else values
    return [f"{a} = {b}" for a, b in zip(names, values.values(), strict=True)] or ["all seeds"]


def _short(group: Group) -> str:
    return "\n".join(drawing.label(x, 30) for x in lines_of(group))


def _payoffs(groups: Sequence[Group]) -> str:
    return " or ".join(dict.fromkeys(group.records[0].payoff_name for group in groups))
