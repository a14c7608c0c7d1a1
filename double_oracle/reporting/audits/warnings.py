"""The warnings about an audit: those of its searches, and those that only its table shows."""

from collections.abc import Iterator, Sequence

from double_oracle.reporting import formatting
from double_oracle.reporting.audits.results import UNATTACKED, WORST, AtPoint, Audited
from double_oracle.reporting.audits.tables import digits_for
from double_oracle.reporting.formatting import Number
from double_oracle.reporting.table import Table

# A family must do this much more harm than the worst case, as a share of that harm, to be named.
_NOTABLE = 0.05
_REDUCED = "The attack suite was reduced, so the whole suite may find lower worst cases."
_TWO_SEEDS = (
    "Two seeds give intervals about three times as wide as three do. To add one, resume the audit "
    "with --seeds 3."
)


def paragraphs(points: Sequence[AtPoint]) -> Iterator[str]:
    if any(x.suite.endswith("-reduced") for at in points for x in at.audits):
        yield _REDUCED
    sampled = not all(at.is_exact for at in points)
    if sampled and all(len(x.by_seed) == 2 for at in points for x in at.defences):
        yield _TWO_SEEDS
    if beaten := "; ".join(_beaten(points)):
        yield (
            "Warning: the worst attack is chosen on other episodes, and on the held-out ones "
            f"another did more harm. These worst cases may be too high: {beaten}. A higher "
            "Suite.first_episodes chooses better."
        )
    yield from _of_searches(points)


def _beaten(points: Sequence[AtPoint]) -> Iterator[str]:
    """Names each row in which a family that played all the episodes lies below the worst case."""
    number = digits_for(points).number
    for at in points:
        for row in at.defences:
            clean, worst = row.mean(UNATTACKED), row.mean(WORST)
            if not (clean and worst and (means := _in_full(row))):
                continue
            family, stated = min(means, key=means.__getitem__), worst.estimate.mean
            lower, higher = number(means[family]), number(stated)
            notable = stated - means[family] > _NOTABLE * abs(clean.estimate.mean - stated)
            if notable and lower != higher:
                yield f"{_place(at, row)} ({family} leaves {lower}, not {higher})"


def _in_full(row: Audited) -> dict[str, float]:
    """Returns the mean payoffs under the families that played all the held-out episodes."""
    first = row.first
    return {
        name: mean.estimate.mean
        for name, x in first.families.items()
        if first.episodes[x.attack, x.form] >= first.final_episodes and (mean := row.mean(name))
    }


def _of_searches(points: Sequence[AtPoint]) -> Iterator[str]:
    """Yields a paragraph for each kind of warning, which quotes the first."""
    raised: dict[str, dict[tuple[str, str, int], str]] = {}
    for at in points:
        for row in at.defences:
            for seed, audit in row.by_seed.items():
                for caveat in audit.warnings:
                    own = raised.setdefault(caveat.code, {})
                    own.setdefault((row.title, _place(at, row), seed), caveat.message)
    audits = sum(len(at.audits) for at in points)
    for own in raised.values():
        titles = "; ".join(dict.fromkeys(title for title, *_ in own))
        (_, place, seed), message = next(iter(own.items()))
        if audits == 1:
            yield f"Warning ({titles}): {message}"
        elif len(own) == 1:
            yield f"Warning ({place}, seed {seed}): {message}"
        else:
            share = f"{len(own)} of {audits} audits"
            yield f"Warning in {share} ({titles}). The first is {place}, seed {seed}: {message}"


def _place(at: AtPoint, row: Audited) -> str:
    return f"{row.title} with {at.label}" if at.label else row.title


def table(points: Sequence[AtPoint]) -> Table:
    rows: list[tuple[str, ...]] = [
        (*formatting.swept_values(at.point), Number.of(seed), x.title, caveat.code, caveat.message)
        for at in points
        for x in at.defences
        for seed, audit in x.by_seed.items()
        for caveat in audit.warnings
    ]
    swept = formatting.swept_names(points[0].point)
    header = *swept, "Seed", "Defence", "Code", "Warning"
    return Table(title="Each audit's warnings", header=header, rows=rows, figures=(len(swept),))
