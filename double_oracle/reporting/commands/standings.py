"""Ranks the entries of a track, as a table and in words."""

from collections.abc import Sequence

import numpy as np

from double_oracle.base.wording import capitalised
from double_oracle.reporting.formatting import Digits, Number
from double_oracle.reporting.table import Table
from double_oracle.results.record import Estimate
from double_oracle.results.statistics import mean_of
from double_oracle.store.entries import LeaderboardEntry

BOUNDS = (
    "≤ marks a defence that fell well below the floor in a heat. It met a reduced suite with one "
    "seed, so the whole suite may lower its figure and its rank. Its interval is over episodes, "
    "and a finalist's is over seeds."
)
# Payoffs get three decimal places, whatever their size.
DIGITS = Digits(0.5)


def ranked(entries: Sequence[LeaderboardEntry]) -> list[LeaderboardEntry]:
    return sorted(entries, key=lambda x: -x.worst_case.mean)


def rank(entry: LeaderboardEntry, entries: Sequence[LeaderboardEntry]) -> int:
    """Returns the entry's place. Worst cases that are equal as printed share one."""
    own, *every = (float(DIGITS.number(x.worst_case.mean)) for x in (entry, *entries))
    return 1 + sum(x > own for x in every)


def lead(entry: LeaderboardEntry, other: LeaderboardEntry) -> Estimate | None:
    """Returns the difference of two finalists' worst cases, paired by seed."""
    if entry.is_bound or other.is_bound:
        return None
    own, others = (x.seed_figures("worst_case") for x in (entry, other))
    return mean_of(np.array([x.mean - others[seed].mean for seed, x in own.items()]))


def table(
    track: str,
    entries: Sequence[LeaderboardEntry],
    shown: Sequence[LeaderboardEntry],
    *,
    narrow: bool,
) -> Table:
    """Lists the `shown` ones with their ranks among all `entries`."""
    parts = [] if narrow else list(dict.fromkeys(x for entry in shown for x in entry.parts))
    rows: list[tuple[str, ...]] = []
    for x in ranked(shown):
        worst = Number.of(x.worst_case, f"{'≤ ' if x.is_bound else ''}{DIGITS.brief(x.worst_case)}")
        row = Number.of(rank(x, entries)), x.title, worst, DIGITS.number(x.unattacked.mean)
        more = (DIGITS.number(x.parts[part].mean) for part in parts)
        rows.append(row if narrow else (*row, *more, x.worst_attack))
    header = "Rank", "Defence", "Worst case", "Unattacked", *map(capitalised, parts)
    bounds = f" {BOUNDS}" if any(x.is_bound for x in shown) else ""
    finalists = [x for x in shown if not x.is_bound]
    return Table(
        title=f"The track {track}",
        header=header if narrow else (*header, "Worst attack"),
        rows=rows,
        figures=(0, *range(2, len(header))),
        note=f"± gives the 95% interval.{bounds}",
        suite=" and ".join(dict.fromkeys(x.suite for x in finalists or shown)),
    )


def verdict(entry: LeaderboardEntry, entries: Sequence[LeaderboardEntry]) -> str:
    """Says where an entry stands among `entries`, which include it."""
    place, figure = f"{rank(entry, entries)} of {len(entries)}", DIGITS.estimate(entry.worst_case)
    if entry.is_bound:
        heat = capitalised(entry.stage.replace("-", " "))
        return (
            f"{entry.title} ranks {place}, by an upper bound. "
            f"{heat} stopped it: {entry.worst_attack} leaves {figure}. "
            "For the whole suite, resume with --final."
        )
    text = f"{entry.title} ranks {place}, with a worst case of {figure}."
    if bounds := sum(x.is_bound and x.worst_case.mean > entry.worst_case.mean for x in entries):
        text += f" The whole suite may put {bounds} of those above it lower."
    others = [x for x in ranked(entries) if x is not entry]
    for other in others[:1] + [x for x in others[1:] if x.is_floor]:
        text += f" {comparison(entry, other)}" if lead(entry, other) else ""
    return text


def comparison(entry: LeaderboardEntry, other: LeaderboardEntry) -> str:
    """Says how one finalist compares with another."""
    gap = lead(entry, other)
    assert gap is not None
    stands = "ahead of" if gap.low > 0 else "behind" if gap.high < 0 else "level with"
    name = "the floor" if other.is_floor else f'"{other.title}"'
    return f"It is {stands} {name}: the paired difference is {DIGITS.estimate(gap)}."
