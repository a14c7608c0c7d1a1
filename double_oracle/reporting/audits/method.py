"""States an audit's threat model and method in one paragraph, as a paper would."""

import re
from collections.abc import Iterator, Sequence

from double_oracle.base.wording import listed
from double_oracle.reporting import caveats, findings
from double_oracle.reporting.audits import tables
from double_oracle.reporting.audits.results import AtPoint
from double_oracle.store.audit_plan import AuditPlan

_NUMBER = re.compile(r"(\d+(?:[.,]\d+)*%?)")
_FORMS = {
    "usual": "scripted ones at their usual strengths",
    "fitted": "fitted to the defence",
    "tuned": "tuned in strength against it",
    "learned": "learned against it",
    "known": "known beforehand",
}


def paragraph(plan: AuditPlan, points: Sequence[AtPoint]) -> str:
    return " ".join([*_assumptions(points), *_method(plan, points)])


def _assumptions(points: Sequence[AtPoint]) -> Iterator[str]:
    """Yields the sentences that hold for every defence. Points that differ in numbers share one."""
    variants: dict[tuple[str, ...], dict[str, list[AtPoint]]] = {}
    for at in points:
        said = [caveats.sentences(f"{x.setting} {x.threat_model.description}") for x in at.audits]
        for text in (x for x in said[0] if all(x in own for own in said)):
            frame = tuple(_NUMBER.split(text)[::2])
            variants.setdefault(frame, {}).setdefault(text, []).append(at)
    for texts in variants.values():
        owners = [at for own in texts.values() for at in own]
        if len(owners) == len(points):
            yield _merged(list(texts))
            continue
        for text, own in texts.items():
            start = text[0].lower() + text[1:] if text[1:2].islower() or text[1] == " " else text
            yield f"With {_shared_label(own, points)}, {start}"


def _merged(texts: Sequence[str]) -> str:
    """Turns "10 of 100" and "20 of 100" into "10 or 20 of 100"."""
    pieces = zip(*map(_NUMBER.split, texts), strict=True)
    return "".join(listed(list(dict.fromkeys(x)), "or") for x in pieces)


def _shared_label(some: Sequence[AtPoint], points: Sequence[AtPoint]) -> str:
    """Names some points by one swept setting if that identifies them, and otherwise in full."""
    for setting in some[0].point.values:
        values = dict.fromkeys(at.point.in_words(setting)[1] for at in some)
        if sum(at.point.in_words(setting)[1] in values for at in points) == len(some):
            return f"{some[0].point.in_words(setting)[0]} = {listed(list(values), 'or')}"
    return " or ".join(at.label for at in some)


def _method(plan: AuditPlan, points: Sequence[AtPoint]) -> Iterator[str]:
    audits = [x for at in points for x in at.audits]
    version = plan.versions.get("double-oracle", "")
    yield (
        f"We searched for each defence's worst case with double-oracle {version} and its attack "
        f"suite {tables.suites(points)}."
    )
    counts = {form: [x.tried.get(form, 0) for x in audits] for form in _FORMS}
    forms = [
        f"{_span(counts[form])} {words}" for form, words in _FORMS.items() if any(counts[form])
    ]
    if forms:
        yield f"The attacks comprised {listed(forms)}."
    if all(len(y) == 1 for x in audits for y in x.strata["worst_case"]):
        yield "Every payoff is computed exactly."
    else:
        data = "the test data" if any(x.raced_held_out for x in audits) else "validation data"
        episodes = _span([x.final_episodes for x in audits])
        yield (
            f"They raced by successive halving on {data}, and the most harmful one then played "
            f"{episodes} new, held-out episodes, which give the worst case."
        )
    if any(x.general_sum for x in audits):
        yield findings.HOSTILE
    if len(seeds := points[0].point.seeds) > 1:
        dealt = ", each of which also deals the data anew" if plan.redealt else ""
        yield f"We repeated this with {len(seeds)} seeds ({listed([*map(str, seeds)])}){dealt}."
    yield f"We report means with Student's 95% intervals {tables.intervals(points)}."
    untried = [
        y
        for y in audits[0].threat_model.not_tried
        if all(y in x.threat_model.not_tried for x in audits)
    ]
    others = f", and we did not try {listed(untried, 'or')}" if untried else ""
    yield f"A stronger attack may exist{others}."


def _span(counts: Sequence[int]) -> str:
    return " to ".join(dict.fromkeys(str(x) for x in (min(counts), max(counts))))
