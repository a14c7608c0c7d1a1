"""States an audit's threat model and method in one paragraph, as a paper would."""

import re
from collections.abc import Iterator, Sequence

from double_oracle.base.wording import listed
from double_oracle.reporting import caveats
from double_oracle.reporting.audits import tables
from double_oracle.reporting.audits.results import AtPoint
from double_oracle.store.audit_plan import AuditPlan

_NUMBER = re.compile(r"((?:(?<!\w)-)?\d+(?:[.,]\d+)*(?:e[-+]?\d+)?%?)")
# The setting in brackets with which a threat model explains why something was not tried.
_SETTING = re.compile(r" \((?:not in )?(?:Experiment|Suite)\.[^)]*\)")
_FORMS = {
    "usual": "scripted at their usual strengths",
    "fitted": "fitted to the defence",
    "tuned": "tuned in strength against it",
    "learned": "learned against it",
    "known": "known beforehand",
}


def paragraph(plan: AuditPlan, points: Sequence[AtPoint]) -> str:
    return " ".join([*_assumptions(points), *_method(plan, points)])


def threat_model(points: Sequence[AtPoint]) -> str:
    """Returns the paragraph without its method."""
    return " ".join([*_assumptions(points), *_untried(points)])


def _assumptions(points: Sequence[AtPoint]) -> Iterator[str]:
    """Yields the sentences that hold for every defence, and then those that hold for some."""
    titles = list(dict.fromkeys(x.title for at in points for x in at.defences))
    owners: dict[str, list[str]] = {}
    for title in titles:
        for text in _sentences(points, title):
            owners.setdefault(text, []).append(title)
    for text, own in sorted(owners.items(), key=lambda x: x[1] != titles):
        yield text if own == titles else f"For {listed(own)}, {_continued(text)}"


def _sentences(points: Sequence[AtPoint], title: str) -> Iterator[str]:
    """Yields the sentences about one defence. Points that differ only in numbers share one."""
    audits = [(at, x.first) for at in points for x in at.defences if x.title == title]
    variants: dict[tuple[str, ...], dict[str, list[AtPoint]]] = {}
    for at, audit in audits:
        for text in dict.fromkeys(
            caveats.sentences(f"{audit.setting} {audit.threat_model.description}")
        ):
            frame = tuple(_NUMBER.split(text)[::2])
            variants.setdefault(frame, {}).setdefault(text, []).append(at)
    for texts in variants.values():
        if sum(map(len, texts.values())) == len(audits):
            yield _merged(list(texts))
            continue
        for text, own in texts.items():
            yield (
                text
                if len(own) == len(audits)
                else f"With {_shared_label(own, points)}, {_continued(text)}"
            )


def _continued(text: str) -> str:
    """Returns a sentence as the second half of another. An acronym keeps its capital."""
    return text if text[1:2].isupper() else text[0].lower() + text[1:]


def _merged(texts: Sequence[str]) -> str:
    """Turns "10 of 100" and "20 of 100" into "10 or 20 of 100". All lists have the same order."""
    pieces = zip(*map(_NUMBER.split, texts), strict=True)
    return "".join(listed([*x] if len(set(x)) > 1 else [x[0]], "or") for x in pieces)


def _shared_label(some: Sequence[AtPoint], points: Sequence[AtPoint]) -> str:
    """Names some points by one swept setting if that identifies them, and otherwise in full."""
    for setting in some[0].point.values:
        values = dict.fromkeys(at.point.in_words(setting)[1] for at in some)
        if sum(at.point.in_words(setting)[1] in values for at in points) == len(some):
            return f"{some[0].point.in_words(setting)[0]} = {listed(list(values), 'or')}"
    return " or ".join(at.label for at in some)


def _method(plan: AuditPlan, points: Sequence[AtPoint]) -> Iterator[str]:
    audits = [x for at in points for x in at.audits]
    slots = (x for own in plan.slots.values() for x in own if x.done)
    version = listed(sorted({x.version for x in slots}))
    yield (
        f"We searched for each defence's worst case with double-oracle {version} and its attack "
        f"suite {tables.suites(points)}."
    )
    if not all(at.ranks for at in points):
        yield tables.HOSTILE
    if all(at.is_exact for at in points):
        yield "It has an exact best response and computes all payoffs, so each figure is exact."
        return
    counts = {form: [x.tried.get(form, 0) for x in audits] for form in _FORMS}
    if forms := [f"{words} ({_span(counts[x])})" for x, words in _FORMS.items() if any(counts[x])]:
        yield f"The attacks were {listed(forms, 'or')}."
    data = f" on {audits[0].raced_on} data" if audits[0].raced_on else ""
    yield (
        f"They raced by successive halving{data}, and the most harmful one then played "
        f"{_span([x.final_episodes for x in audits])} new, held-out episodes, "
        "which give the worst case."
    )
    if len(seeds := points[0].point.seeds) > 1:
        dealt = ", each of which also deals the data anew" if plan.redealt else ""
        yield f"We repeated this with {len(seeds)} seeds ({listed([*map(str, seeds)])}){dealt}."
    yield f"We report means with Student's 95% intervals {tables.intervals(points)}."
    yield "A stronger attack may exist."
    yield from _untried(points)


def _untried(points: Sequence[AtPoint]) -> Iterator[str]:
    """Yields a sentence about what no audit tried, and others about what only some did not."""
    every = [x.threat_model.not_tried for at in points for x in at.audits]
    shared = [x for x in every[0] if all(x in own for own in every)]
    if untried := [_SETTING.sub("", x) for x in shared]:
        yield f"We did not try {listed(untried, 'or') if len(untried) < 3 else '; '.join(untried)}."
    audits = [(x.title, y) for at in points for x in at.defences for y in x.by_seed.values()]
    owners: dict[str, list[str]] = {}
    for title, audit in audits:
        own = (x.partition(" (")[0] for x in audit.threat_model.not_tried if x not in shared)
        for text in dict.fromkeys(own):
            owners.setdefault(text, []).append(title)
    for text, titles in owners.items():
        which = "the" if len(titles) == sum(x in titles for x, _ in audits) else "some"
        yield f"In {which} audits of {listed(list(dict.fromkeys(titles)))}, we left out {text}."


def _span(counts: Sequence[int]) -> str:
    return " to ".join(dict.fromkeys(str(x) for x in (min(counts), max(counts))))
