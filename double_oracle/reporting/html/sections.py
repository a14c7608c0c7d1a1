"""The content of a report, as blocks: the sections about a run, a study, or several of them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from double_oracle.base.sides import Side
from double_oracle.reporting import caveats, findings, formatting, tables
from double_oracle.reporting.figures import (
    choice_figures,
    curves,
    drawing,
    run_figures,
    study_figures,
    trade_figure,
)
from double_oracle.reporting.figures.curves import Mark
from double_oracle.reporting.formatting import Digits
from double_oracle.reporting.html.page import (
    Block,
    Chart,
    Folded,
    Heading,
    Listing,
    Paragraph,
    Sheet,
    Still,
)
from double_oracle.reporting.studies import study_tables
from double_oracle.reporting.studies.results import Group, has_intervals, payoff_names
from double_oracle.results.record import FinalEvaluation, Record, floor_attacker

_MOST_STRATEGIES = 12
_MOST_HEAT_MAPS = 12


def run_blocks(record: Record) -> Iterator[Block]:
    yield Heading("Answer")
    if record.quick:
        yield Paragraph(findings.QUICK, "warning")
    if changes := "; ".join(record.code_changes):
        yield Paragraph(f"This run mixes versions of its author's code: {changes}.", "warning")
    if record.final:
        yield from _run_answer(record, record.final)
    else:
        done = formatting.count(len(record.history), "epoch")
        yield Paragraph(f"After {done}, this run has no answer yet. --resume ends it.", "warning")

    yield Heading("Equilibrium")
    yield Paragraph(findings.certainty(record))
    for side in Side:
        support = int((record.history[-1].equilibrium[side] > 0).sum())
        whole = Sheet(f"{side}-equilibrium", tables.mixture(record, side))
        if len(record.members[side]) <= _MOST_STRATEGIES:
            yield whole
            continue
        shown = tables.mixture(record, side, most=min(support, _MOST_STRATEGIES))
        yield Sheet(f"{side}-heaviest", shown)
        yield Folded(f"All of the {side}'s strategies", [whole])
    yield from _choices(record)

    yield Heading("Payoffs")
    yield from _payoffs(record, "")
    for side in Side:
        matrix = Sheet(f"{side}-payoffs", tables.payoff_matrix(record, side))
        yield Folded(f"The {side}'s payoffs as a table", [matrix])

    yield Heading("Convergence")
    yield from _convergence(record)

    yield Heading("Settings")
    yield _settings(record, "config.gin")


def _choices(record: Record) -> Iterator[Block]:
    """Yields a picture of each defence in play whose choices vary."""
    if record.final:
        found, episodes = choice_figures.held_out(record, record.final), "held-out episodes"
    else:
        found, episodes = choice_figures.in_cells(record), "the episodes of the payoff matrix"
    if found:
        yield Heading("The defence's choices")
    for number, (name, panels) in enumerate(found.items(), start=1):
        draw = partial(choice_figures.by_step, panels, enlarged=True)
        yield Chart(f"choices-{number}", f"What {name} plays, in {episodes}.", draw)


def _payoffs(record: Record, prefix: str) -> Iterator[Chart]:
    for side in run_figures.sides_to_draw(record):
        caption = f"The {findings.payoff_label(record, side)}, as means. Darker is higher."
        draw = partial(run_figures.heat_map, record, side, run_figures.ENLARGED)
        yield Chart(f"{prefix}{side}-payoffs", caption, draw)


def threat_model(paragraphs: Sequence[str]) -> Iterator[Block]:
    if paragraphs:
        yield Heading("Threat model")
    yield from map(Paragraph, paragraphs)


def _settings(record: Record, title: str) -> Block:
    if not record.config:
        return Paragraph("The run's config.gin is missing or has been edited.", "warning")
    return Folded(title, [Listing(record.config)])


def _run_answer(record: Record, final: FinalEvaluation) -> Iterator[Block]:
    if advice := findings.recommendation(record, final):
        yield Paragraph(advice, "lead")
        yield Sheet("recommended", tables.recommended(record, final, most=_MOST_STRATEGIES))
    yield from _headline(record, final)
    charts = {
        name: Chart(
            f"measure-{n}",
            f"Through an episode: {name}.",
            partial(run_figures.measure, record, final, name),
        )
        for n, (name, curve) in enumerate(final.opening.worst_case.measures.items(), start=1)
        if len(curve) > 1
    }
    shown = [x for x in final.payoff_parts or list(charts)[:1] if x in charts]
    others = [chart for name, chart in charts.items() if name not in shown]
    yield from _stills(final)
    yield from (charts[name] for name in shown)
    yield from _trade(record, final)
    for name, table in tables.details(record, final).items():
        yield Sheet(name, table)
        if name == "measures" and others:
            yield Folded("The other measures through an episode", others)
    caveat = "" if final.episodes is None else " A stronger attack may exist."
    yield Paragraph(findings.why_it_stopped(record, final) + caveat)
    yield from threat_model(caveats.threat_model_of(final))
    sheets = [
        Sheet("threat-model", caveats.facts_table(final)),
        Sheet("warnings", caveats.warnings_table(final)),
    ]
    if any(sheet.table.rows for sheet in sheets):
        yield Folded("The threat model and any warnings as tables", sheets)


def _stills(final: FinalEvaluation) -> Iterator[Still]:
    defence = "recommended" if final.recommendation else "equilibrium"
    players = f"the {defence} defence against {final.recommended.worst_case.attacker.name}"
    for number, (name, png) in enumerate(final.pictures.items(), start=1):
        yield Still(f"game-{number}", f"The game's own picture, {name}: {players}.", png)


def _trade(record: Record, final: FinalEvaluation) -> Iterator[Block]:
    if trade_figure.has_trade(final):
        caption = (
            f"The trade between {' and '.join(final.payoff_parts)}. Each grey dot is a defender "
            "strategy under its worst attacker in the empirical game, on validation data. The best "
            "are named where there is room. The coloured marks met the final search's attackers."
        )
        yield Chart("trade", caption, partial(trade_figure.trade, record, final, enlarged=True))
    if final.payoff_parts:
        sheet = Sheet("worst-cells", tables.worst_cells(record, final))
        yield Folded("Each defender strategy's parts as a table", [sheet])


def _headline(record: Record, final: FinalEvaluation) -> list[Block]:
    """Returns the blocks that open a run's report: its worst cases, or else both sides' payoffs."""
    warnings = [Paragraph(text, "warning") for text in caveats.warnings_of(final)]
    answer = Sheet("answer", tables.answer(record, final))
    draw = partial(run_figures.answer, record, final)
    if findings.general_sum(record, final):
        caption = "Each side's payoff in the equilibrium, and the gain of any new best response."
        return [
            Paragraph(findings.general_sum_lead(record, final), "lead"),
            Sheet("stability", tables.stability(record, final)),
            Chart("answer", caption, draw),
            answer,
            *warnings,
        ]
    number = Digits.of(record, Side.DEFENDER).estimate
    opening, mixed = (number(x.worst_case.payoff) for x in (final.opening, final.equilibrium))
    lead = (
        f"Under the worst attack that the suite {final.suite} found, the "
        f"{findings.payoff_label(record, Side.DEFENDER)} is {opening} with the opening defence "
        f"({record.names(Side.DEFENDER)[0]}), and {mixed} with the equilibrium defence."
    )
    if final.floor and (attacker := floor_attacker(final.floor_result)):
        lead += f" The floor is {number(final.floor)}, against {attacker.name}."
    elif final.floor:
        lead += f" The floor, which no attack can lower, is {number(final.floor)}."
    caption = "Each defence, unattacked and under its worst attack."
    first = Paragraph(lead, "" if final.recommendation else "lead")
    return [first, *warnings, answer, Chart("answer", caption, draw)]


def _convergence(record: Record) -> Iterator[Block]:
    yield Chart(
        "value", "The equilibrium's value to the defender.", partial(run_figures.value, record)
    )
    caption = "How far each epoch's equilibrium is from a true one."
    if record.history[-1].nash_conv is None:
        caption = "Each equilibrium's regret among the strategies that its epoch knew."
    yield Chart("regret", caption, partial(run_figures.regret, record))
    for side in Side:
        caption = f"The {side}'s equilibrium, epoch by epoch."
        yield Chart(f"{side}-weights", caption, partial(run_figures.weights, record, side))
    if any(epoch.trials for epoch in record.history):
        caption = "What each response gained. Both should fall to zero."
        yield Chart("gains", caption, partial(run_figures.gains, record))
        yield Folded("Every response", [Sheet("responses", tables.responses(record))])
    yield Folded("Every epoch", [Sheet("epochs", tables.epochs(record))])


def study_blocks(groups: Sequence[Group]) -> Iterator[Block]:
    yield Heading("Answer")
    yield from _study_curves([x for x in groups if x.finished and not x.general_sum])
    yield from _study_answer(groups)
    runs = {"runs": study_tables.by_run(groups), "runs-parts": study_tables.parts_by_run(groups)}
    yield Folded("Every run", [Sheet(name, table) for name, table in runs.items()])
    if warnings := study_tables.warnings(groups, rest="The table below"):
        yield from (Paragraph(text, "warning") for text in warnings)
        sheet = Sheet("warnings", study_tables.warnings_table(groups))
        yield Folded("Every run's warnings", [sheet])
    yield from threat_model(study_tables.threat_model(groups))

    yield Heading("Equilibrium")
    for side in Side:
        yield Sheet(f"{side}-equilibria", study_tables.mixtures(groups, side))

    yield Heading("Payoffs")
    shown = [group for group in groups if group.records[0].history][:_MOST_HEAT_MAPS]
    yield Paragraph(
        f"The first seed of {len(shown)} of the grid's {formatting.count(len(groups), 'point')}. "
        "For any other run's, give its folder to report."
    )
    for number, group in enumerate(shown, start=1):
        for chart in _payoffs(group.records[0], f"point-{number}-"):
            yield chart._replace(caption=f"{group.label}. {chart.caption}")

    yield Heading("Convergence")
    caption = "The equilibrium's value to the defender, with a line for each seed."
    yield Chart("value", caption, partial(study_figures.value, groups))

    yield Heading("Settings")
    yield Paragraph(f"The seeds are {', '.join(map(str, groups[0].point.seeds))}.")
    for group in groups:
        yield _settings(group.records[0], f"config.gin: {group.label}")


def curve_charts(
    marks: Sequence[Mark], settings: Sequence[str], payoff_name: str, suite: str, intervals: str
) -> Iterator[Chart]:
    """Yields the charts of worst cases against each of these swept settings."""
    digits = Digits.fitting([0, *(x.value.mean for x in marks)])
    has_bands = not all(digits.is_point(x.value) for x in marks)
    found = [chart for setting in settings for chart in curves.charts(marks, setting)]
    for number, chart in enumerate(found, start=1):
        name = marks[0].point.in_words(chart.setting)[0]
        context = f", with {chart.context}" if chart.context else ""
        bands = f" Bands are 95% intervals {intervals}." if has_bands else ""
        caption = f"Worst cases by {name}{context}.{bands}"
        draw = partial(curves.draw, chart, payoff_name, suite)
        yield Chart(f"curve-{number}" if len(found) > 1 else "curve", caption, draw)


def _study_curves(groups: Sequence[Group]) -> Iterator[Chart]:
    if not groups:
        return
    names = {f"{x}_worst_case": x.capitalize() for x in drawing.DEFENCES} | {"floor": curves.FLOOR}
    marks = [
        Mark(words, group.point, means[name].estimate)
        for group, means in zip(groups, map(Group.means, groups), strict=True)
        for name, words in names.items()
        if name in means
    ]
    points = [group.point for group in groups]
    numeric = [x for x in points[0].values if curves.is_numeric(points, x)]
    suite = " or ".join(dict.fromkeys(group.suite for group in groups))
    lone = any(len(group.finished) == 1 for group in groups)
    intervals = "over the seeds, or over a lone run's episodes" if lone else "over the seeds"
    yield from curve_charts(marks, numeric, payoff_names(groups), suite, intervals)


def overview(sources: Mapping[str, Sequence[Group]]) -> Iterator[Block]:
    """Compares runs and studies like the points of a grid, in one table for each payoff name."""
    by_payoff: dict[tuple[str, bool], list[Group]] = {}
    for name, groups in sources.items():
        for group in groups:
            lines = group.label_lines if group.point.values else []
            point = group.point.replace(values={"Source": name, "Point": ", ".join(lines)})
            first = group.records[0]
            by_payoff.setdefault((first.payoff_name, first.quick), []).append(
                Group(point, group.records, [name, *lines])
            )
    yield Heading("The answers side by side", level=1)
    for number, groups in enumerate(by_payoff.values(), start=1):
        yield from _study_answer(groups, f"-{number}" if number > 1 else "")


def _study_answer(groups: Sequence[Group], suffix: str = "") -> Iterator[Block]:
    if groups[0].records[0].quick:
        yield Paragraph(findings.QUICK, "warning")
    if not any(group.finished for group in groups):
        yield Paragraph("No run has its answer yet. --resume ends them.", "warning")
        return
    bars = " bars their 95% intervals," * has_intervals(groups)
    caption = f"Dots are means,{bars} and ticks single runs."
    opposed = [group for group in groups if group.finished and not group.general_sum]
    if general := [group for group in groups if group.general_sum]:
        yield Sheet(f"stability{suffix}", study_tables.stability(groups))
        name = "stability" if opposed else "answer"
        yield Chart(f"{name}{suffix}", caption, partial(study_figures.stability, general))
    yield Sheet(f"answer{suffix}", study_tables.answer(groups))
    if opposed:
        yield Chart(f"answer{suffix}", caption, partial(study_figures.worst_cases, opposed))
    yield Paragraph("Each worst case is the worst that its run found. A stronger attack may exist.")
