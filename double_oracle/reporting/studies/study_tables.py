"""The tables, the threat models and the warnings of a study, by point of its grid."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from double_oracle.base.sides import Side
from double_oracle.reporting import caveats, findings, formatting, parts, tables
from double_oracle.reporting.formatting import Digits, Number
from double_oracle.reporting.parts import Figures
from double_oracle.reporting.studies.results import (
    Group,
    figures_of,
    has_intervals,
    payoff_names,
    payoff_parts,
)
from double_oracle.reporting.table import SUITE, Table, with_parts
from double_oracle.results.record import Estimate, Record, ThreatModel, floor_attacker

_HEADINGS = {
    "opening_unattacked": "Opening, unattacked",
    "opening_worst_case": "Opening, worst case",
    "equilibrium_unattacked": "Equilibrium, unattacked",
    "equilibrium_worst_case": "Equilibrium, worst case",
    "recommended_unattacked": "Recommended, unattacked",
    "recommended_worst_case": "Recommended, worst case",
    "worst_case_gain": "Worst case gained",
    "floor": "Floor",
}
_HEAVIEST = 3
_MOST_WARNINGS = 6


def answer(groups: Sequence[Group], *, narrow: bool = False) -> Table:
    """Lists each point that has a finished run. A narrow table has only the worst cases."""
    headings = {x: y for x, y in _HEADINGS.items() if x.endswith("worst_case") or not narrow}
    finished = [group for group in groups if group.finished]
    hostile = [group for group in finished if group.general_sum]
    title, notes = f"The defender's held-out {payoff_names(groups)}", []
    if hostile and len(hostile) == len(finished):
        title += " against a purely hostile opponent"
    elif hostile:
        notes.append(f"The opponent is purely hostile at {'; '.join(x.label for x in hostile)}.")
    if hostile:
        notes.append(findings.HOSTILE)
    names, counts = payoff_parts(groups), [len(group.finished) for group in groups]
    intervals = has_intervals(groups)
    if max(counts) > 1 and intervals:
        start = "The intervals are" if names and narrow else "Brackets hold 95% intervals"
        notes.append(f"{start} over the seeds.")
    if 1 in counts and intervals:
        notes.append("A lone run's intervals cover only its episodes, not the luck of training.")
    if missing := sum(len(group.records) for group in groups) - sum(counts):
        notes.append(f"This leaves out {formatting.count(missing, 'unfinished run')}.")
    if idle := "; ".join(group.label for group in groups if not group.challenged):
        notes.append(
            f"The attacker does not learn ({idle}), so only the known attackers were tried."
        )
    if groups[0].records[0].quick:
        notes.append(findings.QUICK)
    if not narrow:
        notes += _floor_notes(groups)
    if names:
        title += ", in the worst case" if narrow else ""
        table, owners = _means_in_parts(groups, title, headings, notes, narrow=narrow)
    else:
        table = replace(_over_seeds(groups, title, headings), note=" ".join(notes))
        owners = finished
    if not narrow:
        table = _with_column(table, "Opponent", [_opponent(group) for group in owners])
    return _with_suites(table, [group.suite for group in owners]).trimmed()


def floors(groups: Sequence[Group]) -> Table:
    """Lists the floors, if the games have any, since a narrow answer has no room for them."""
    notes = _floor_notes(groups)
    title = "The floor" if notes else "The floor, which no attack can lower"
    if payoff_parts(groups):
        return _means_in_parts(groups, title, ["floor"], notes, narrow=True)[0]
    table = _over_seeds(groups, title, {"floor": "Floor"})
    return replace(table, rows=[row for row in table.rows if row[-1]], note=" ".join(notes))


def _floor_notes(groups: Sequence[Group]) -> list[str]:
    attackers = (floor_attacker(x.floor_result) for group in groups for x in group.finals)
    return list(dict.fromkeys(parts.floor_note(x) for x in attackers if x))


def _means_in_parts(
    groups: Sequence[Group],
    title: str,
    results: Collection[str],
    notes: Sequence[str],
    *,
    narrow: bool,
) -> tuple[Table, list[Group]]:
    """Gives each point a row for each of the `results`, and returns each row's point too."""
    names, rows, owners = payoff_parts(groups), [], []
    for group in (x for x in groups if x.finished):
        start = *group.values, Number.of(len(group.finished))
        for words, figures in _in_parts(group, _means(group), results, names):
            rows.append(((*start, words.partition(",")[0] if narrow else words), figures))
            owners.append(group)
    header = *formatting.swept_names(groups[0].point), "Runs", "Defence"
    table = with_parts(title, header, rows, names, narrow=narrow, notes=notes)
    return replace(table, figures=(len(header) - 2, *table.figures)), owners


def parts_by_run(groups: Sequence[Group]) -> Table:
    """Lists each finished run's results with the payoff's parts, if it has any."""
    names, rows, suites = payoff_parts(groups), [], []
    for group, start, record in _runs(groups):
        if record.final and names:
            for words, figures in _in_parts(group, figures_of(record), _HEADINGS, names):
                rows.append(((*start, words), figures))
                suites.append(record.final.suite)
    title = f"The parts of each run's held-out {payoff_names(groups)}"
    header = *formatting.swept_names(groups[0].point), "Seed", "Defence"
    notes = ["Brackets hold 95% intervals over that run's episodes.", *_floor_notes(groups)]
    table = with_parts(title, header, rows, names, narrow=False, notes=notes)
    return _with_suites(replace(table, figures=(len(header) - 2, *table.figures)), suites)


def _in_parts(
    group: Group,
    found: Mapping[str, Estimate | float],
    results: Iterable[str],
    names: Sequence[str],
) -> Iterator[tuple[str, Figures]]:
    """Yields each of the `results` that was found, in words, with its payoff and parts."""
    for result in results:
        if _is_shown(group, found, result):
            measures = {x: found[f"{result}/{x}"] for x in names if f"{result}/{x}" in found}
            yield _HEADINGS[result].lower(), Figures(found[result], measures)


def stability(groups: Sequence[Group]) -> Table:
    """Lists both sides' payoffs and gains at each general-sum point."""
    swept, rows = formatting.swept_names(groups[0].point), list[tuple[str, ...]]()
    notes = ["A gain is what a new best response adds to that side's own payoff."]
    general = [group for group in groups if group.general_sum]
    for group in general:
        means = {name: x.estimate for name, x in group.means().items()}
        for side in Side:
            names = group.payoff_figure(side), f"{side}_gain"
            rows.append((*group.values, side, *_cells(group, group.finished[0], means, names)))
    if any(not final.stability for group in general for final in group.finals):
        notes.append("Runs that were saved without gains give their empirical game's payoffs.")
    interval = " [95% interval]" * has_intervals(general)
    return Table(
        title="Both sides' payoffs in the equilibrium",
        header=(*swept, "Side", f"Payoff{interval}", f"Gain{interval}"),
        rows=rows,
        figures=(len(swept) + 1, len(swept) + 2),
        note=" ".join(notes),
    ).trimmed()


def by_run(groups: Sequence[Group]) -> Table:
    headings = {f"{s}_{x}": f"{s.capitalize()}'s {x}" for x in ("payoff", "gain") for s in Side}
    advised = any(x.recommendation for group in groups for x in group.finals)
    headings |= {x: y for x, y in _HEADINGS.items() if advised or "recommended" not in x}
    rows: list[tuple[str, ...]] = []
    for group, start, record in _runs(groups):
        cells = _cells(group, record, figures_of(record) if record.final else {}, headings)
        stop = record.final.stop_reason.replace("_", " ") if record.final else "unfinished"
        rows.append((*start, *cells, Number.of(len(record.history)), stop, _opponent(group)))
    swept = formatting.swept_names(groups[0].point)
    sampled = any(formatting.has_interval(cell) for row in rows for cell in row)
    notes = ["Brackets hold 95% intervals over that run's episodes."] * sampled
    notes += [findings.HOSTILE] * any(group.general_sum for group in groups)
    table = Table(
        title=f"Each run's held-out {payoff_names(groups)}",
        header=(*swept, "Seed", *headings.values(), "Epochs", "Stopped for", "Opponent"),
        rows=rows,
        figures=tuple(range(len(swept), len(swept) + len(headings) + 2)),
        note=" ".join(notes),
    )
    finals = [record.final for group in groups for record in group.records]
    return _with_suites(table, [x.suite if x else "" for x in finals])


def mixtures(groups: Sequence[Group], side: Side) -> Table:
    rows: list[tuple[str, ...]] = []
    for _, start, record in _runs(groups):
        if record.history:
            rows += [(*start, *row) for row in tables.mixture(record, side, most=_HEAVIEST).rows]
    swept = formatting.swept_names(groups[0].point)
    return Table(
        title=f"What the {side}'s equilibrium plays most",
        header=(*swept, "Seed", "Weight", "Strategy", "What it does"),
        rows=rows,
        figures=(len(swept), len(swept) + 1),
        note=f"Up to {_HEAVIEST} strategies a run. A name means nothing across runs.",
    )


def _runs(groups: Sequence[Group]) -> Iterator[tuple[Group, tuple[str, ...], Record]]:
    """Yields each run's group, the swept values and seed that start its rows, and its record."""
    for group in groups:
        for seed, record in zip(group.seeds, group.records, strict=True):
            yield group, (*group.values, Number.of(seed)), record


def _over_seeds(groups: Sequence[Group], title: str, headings: Mapping[str, str]) -> Table:
    """Lists the means over seeds at each finished point. `headings` is by the result's name."""
    swept = formatting.swept_names(groups[0].point)
    rows: list[tuple[str, ...]] = []
    for group in (x for x in groups if x.finished):
        cells = _cells(group, group.finished[0], _means(group), headings)
        rows.append((*group.values, Number.of(len(group.finished)), *cells))
    return Table(
        title=title,
        header=(*swept, "Runs", *headings.values()),
        rows=rows,
        figures=tuple(range(len(swept), len(swept) + 1 + len(headings))),
    )


def _means(group: Group) -> dict[str, Estimate | float]:
    return {name: x.estimate if x.over else x.estimate.mean for name, x in group.means().items()}


def _is_shown(group: Group, found: Collection[str], name: str) -> bool:
    # Against a purely hostile opponent, the difference does not say which defence is better.
    return name in found and not (name == "worst_case_gain" and group.general_sum)


def _cells(
    group: Group, record: Record, found: Mapping[str, Estimate | float], names: Iterable[str]
) -> Iterator[str]:
    for name in names:
        if not _is_shown(group, found, name):
            yield ""
            continue
        side = Side.ATTACKER if name.startswith(Side.ATTACKER) else Side.DEFENDER
        digits, x = Digits.of(record, side), found[name]
        yield digits.estimate(x) if isinstance(x, Estimate) else digits.number(x)


def _with_suites(table: Table, suites: Sequence[str]) -> Table:
    """Names the suite once if all rows share it, and otherwise in a column. `suites` is by row."""
    if len(distinct := set(suites) - {""}) > 1:
        return _with_column(table, SUITE, suites)
    return replace(table, suite="".join(distinct))


def _with_column(table: Table, heading: str, cells: Sequence[str]) -> Table:
    rows = [(*row, cell) for row, cell in zip(table.rows, cells, strict=True)]
    return replace(table, header=(*table.header, heading), rows=rows)


def _opponent(group: Group) -> str:
    return "purely hostile" if group.general_sum else ""


def threat_model(groups: Sequence[Group]) -> list[str]:
    models: dict[caveats.Subject, list[ThreatModel]] = {}
    for group in groups:
        for final in group.finals:
            for defence, result in final.defences.items():
                own = models.setdefault((group.label, defence), [])
                if result.threat_model:
                    own.append(result.threat_model)
    return caveats.threat_model(models)


def warnings(groups: Sequence[Group], *, rest: str) -> list[str]:
    """Returns a paragraph for each point, defence and kind of warning, up to a limit.

    rest: where the reader finds the warnings beyond the limit, as the subject of a sentence.
    """
    paragraphs = []
    for group in groups:
        point = f"{group.label}, " if group.point.values or group.caption else ""
        for (defence, _), messages in _raised(group).items():
            runs = f"{len(messages)} of {formatting.count(len(group.finished), 'run')}"
            if len(set(messages)) > 1:
                runs += ", such as this one"
            paragraphs.append(f"Warning ({point}{defence}, {runs}): {messages[0]}")
    if (more := len(paragraphs) - _MOST_WARNINGS) > 0:
        paragraphs[_MOST_WARNINGS:] = [f"{rest} lists {formatting.count(more, 'more warning')}."]
    return paragraphs


def warnings_table(groups: Sequence[Group]) -> Table:
    swept = formatting.swept_names(groups[0].point)
    rows: list[tuple[str, ...]] = []
    for _, start, record in _runs(groups):
        if record.final:
            rows += [(*start, *row) for row in caveats.warnings_table(record.final).rows]
    return Table(
        title="Each run's warnings",
        header=(*swept, "Seed", "Defence", "Code", "Warning"),
        rows=rows,
        figures=(len(swept),),
    )


def _raised(group: Group) -> dict[tuple[str, str], list[str]]:
    """Returns one message from each run that raised a warning, by defence and warning code."""
    raised: dict[tuple[str, str], list[str]] = {}
    for final in group.finals:
        for defence, result in final.defences.items():
            for code in dict.fromkeys(x.code for x in result.warnings):
                message = " ".join(x.message for x in result.warnings if x.code == code)
                raised.setdefault((defence, code), []).append(message)
    return raised
