"""The content of a report about an audit, as blocks."""

from collections.abc import Iterator, Sequence
from functools import partial

from double_oracle.reporting import findings
from double_oracle.reporting.audits import method, tables, warnings
from double_oracle.reporting.audits.results import WORST, AtPoint
from double_oracle.reporting.figures import audit_figures, curves
from double_oracle.reporting.figures.curves import Mark
from double_oracle.reporting.html.page import Block, Chart, Folded, Heading, Paragraph, Sheet
from double_oracle.reporting.html.sections import curve_charts, threat_model
from double_oracle.store.audit_plan import AuditPlan


def audit_blocks(plan: AuditPlan, points: Sequence[AtPoint], baseline: str) -> Iterator[Block]:
    """baseline: the title of the defence with which the others are compared."""
    yield Heading("Answer")
    if plan.quick:
        yield Paragraph(findings.QUICK, "warning")
    yield from _worst_cases(points)
    folded = []
    for at in points:
        end = f"-{plan.points.index(at.point) + 1}" if at.point.values else ""
        yield Sheet(f"attacks{end}", tables.by_attack(at, points))
        yield Sheet(f"parts{end}", tables.in_parts(at))
        folded.append(Sheet(f"all-attacks{end}", tables.all_attacks(at)))
    yield Sheet("differences", tables.differences(points, baseline))
    yield Folded("Every attack", folded)
    yield Folded("Every seed", [Sheet("seeds", tables.worst_attacks(points))])
    yield from (Paragraph(text, "warning") for text in warnings.paragraphs(points))
    if (raised := warnings.table(points)).rows:
        yield Folded("Every warning", [Sheet("warnings", raised)])

    yield Heading("Method")
    yield Paragraph(method.paragraph(plan, points), file="method.tex")
    yield Sheet("defences", tables.defences(points))
    yield Folded(
        "The threat model of each defence", list(threat_model(tables.threat_model(points)))
    )


def _worst_cases(points: Sequence[AtPoint]) -> Iterator[Block]:
    suite, intervals = tables.suites(points), tables.intervals(points)
    if len(points) == 1:
        caption = f"Each defence's means, with 95% intervals {intervals}."
        if points[0].is_exact and len(points[0].point.seeds) == 1:
            caption = "Each defence's exact payoffs."
        yield Chart("answer", caption, partial(audit_figures.worst_cases, points[0], suite))
        return
    marks = []
    for at in points:
        means = {x.title: x.mean(WORST) for x in at.defences} | {curves.FLOOR: at.floor()}
        marks += [Mark(title, at.point, x.estimate) for title, x in means.items() if x]
    settings = points[0].point.values
    numeric = [x for x in settings if curves.is_numeric((at.point for at in points), x)]
    payoff = " or ".join(dict.fromkeys(at.payoff_name for at in points))
    yield from curve_charts(marks, numeric or list(settings), payoff, suite, intervals)
    yield Sheet("worst-cases", tables.by_point(points))
