"""Averages a study's results over its seeds."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from double_oracle.base.sides import Side
from double_oracle.reporting import findings, formatting
from double_oracle.results.record import Estimate, FinalEvaluation, Record, floor_outcomes
from double_oracle.results.statistics import mean_of
from double_oracle.store.study_members import Member
from double_oracle.store.study_plan import Point


class Mean(NamedTuple):
    """A result's mean over runs. Its interval is `over` "seeds", one run's "episodes", or ""."""

    estimate: Estimate
    runs: int
    over: str


@dataclass(frozen=True)
class Group:
    """The runs at one point of the grid, in the order of its seeds.

    caption: the lines that name the group in place of its swept values.
    left_out: the seeds whose runs must not count, and so are not among the `records`.
    """

    point: Point
    records: Sequence[Record]
    caption: Sequence[str] = ()
    left_out: Sequence[int] = ()

    @property
    def seeds(self) -> list[int]:
        """The seed of each record."""
        return [seed for seed in self.point.seeds if seed not in self.left_out]

    @property
    def values(self) -> list[str]:
        """The swept values, as cells of a table."""
        return list(formatting.swept_values(self.point))

    @property
    def label_lines(self) -> list[str]:
        """The lines that name the point."""
        return list(self.caption) or formatting.point_lines(self.point) or ["all seeds"]

    @property
    def label(self) -> str:
        return ", ".join(self.label_lines)

    @property
    def finished(self) -> list[Record]:
        return [record for record in self.records if record.final]

    @property
    def challenged(self) -> bool:
        """Whether new attackers were trained for its worst cases, besides the known ones."""
        return all(final.challenged for final in self.finals)

    @property
    def finals(self) -> list[FinalEvaluation]:
        return [record.final for record in self.records if record.final]

    @property
    def suite(self) -> str:
        """The name of the attack suite of its finished runs, or all the names if they differ."""
        return " and ".join(dict.fromkeys(final.suite for final in self.finals))

    @property
    def general_sum(self) -> bool:
        return any(findings.general_sum(x, x.final) for x in self.records if x.final)

    def payoff_figure(self, side: Side) -> str:
        """Names a side's held-out equilibrium payoff or, if a run lacks that, its value."""
        return f"{side}_payoff" if all(x.stability for x in self.finals) else f"{side}_value"

    def shares(self) -> dict[str, float]:
        """Returns, for each label of `_labels_of`, the share of finished runs that have it."""
        counts = Counter(label for record in self.finished for label in _labels_of(record))
        return {label: count / len(self.finished) for label, count in counts.items()}

    def means(self) -> dict[str, Mean]:
        """Returns the mean of each result of `figures_of` over the finished runs."""
        found: dict[str, list[Estimate | float]] = {}
        for record in self.finished:
            for name, value in figures_of(record).items():
                found.setdefault(name, []).append(value)
        return {name: mean_over(values) for name, values in found.items()}


def groups_of(members: Sequence[Member]) -> list[Group]:
    """Groups the runs that have no problem. A point with none of them has no group."""
    groups = []
    for point, found in itertools.groupby(members, lambda member: member.point):
        runs = list(found)
        if records := [x.record for x in runs if x.record and not x.problem]:
            groups.append(Group(point, records, left_out=[x.seed for x in runs if x.problem]))
    return groups


def payoff_names(groups: Sequence[Group]) -> str:
    return " or ".join(dict.fromkeys(group.records[0].payoff_name for group in groups))


def has_intervals(groups: Sequence[Group]) -> bool:
    """Whether any payoff is sampled, or exact results differ between the seeds."""
    if any(final.episodes for group in groups for final in group.finals):
        return True
    for group in (x for x in groups if x.finished):
        digits = formatting.Digits.of(group.finished[0], Side.DEFENDER)
        endings = "unattacked", "worst_case", "payoff", "gain"
        means = (x for name, x in group.means().items() if name.endswith(endings))
        if not all(digits.is_point(x.estimate) for x in means):
            return True
    return False


def payoff_parts(groups: Sequence[Group]) -> list[str]:
    finals = (final for group in groups for final in group.finals)
    return list(dict.fromkeys(name for final in finals for name in final.payoff_parts))


def figures_of(record: Record) -> dict[str, Estimate | float]:
    """Returns a finished run's numerical results by name, as in docs/how-to/run-a-study.md."""
    assert record.final is not None
    final, last = record.final, record.history[-1]
    # A run that recommends its equilibrium counts too, or the mean over seeds would be biased.
    defences = final.defences | ({"recommended": final.recommended} if final.recommendation else {})
    figures: dict[str, Estimate | float] = {}
    details: dict[str, Estimate | float] = {}
    for side, found in record.final.stability.items():
        figures[f"{side}_payoff"] = found.payoff
        if found.gain:
            figures[f"{side}_gain"] = found.gain
    for defence, x in defences.items():
        for attack, matchup in x.matchups.items():
            if matchup:
                figures[name := f"{defence}_{attack}"] = matchup.payoff
                details |= {f"{name}/{key}": y for key, y in matchup.last_measures.items()}
        details |= {f"{defence}_appraisal/{key}": y for key, y in x.appraisal.items()}
    before, after = (x.worst_case.payoff.mean for x in (final.opening, final.equilibrium))
    figures["worst_case_gain"] = after - before
    if record.final.floor:
        figures["floor"] = record.final.floor
    details |= {f"floor/{key}": y for key, y in floor_outcomes(final.floor_result).items()}
    for part in final.payoff_parts:
        old, new = (x.worst_case.outcomes[part].mean for x in (final.opening, final.equilibrium))
        details[f"worst_case_gain/{part}"] = new - old
    figures |= {f"{side}_value": last.value[side] for side in Side}
    if last.nash_conv is not None:
        figures["nash_conv"] = last.nash_conv
    return figures | {"epochs": len(record.history)} | details


def tidy(groups: Sequence[Group]) -> Iterator[tuple[object, ...]]:
    """Yields the rows of results.csv: one for each result and each label at each point."""
    names = "figure", "mean", "low", "high", "interval_over", "runs", "payoff", "quick"
    yield *groups[0].point.values, *names, "challenged"
    for group in groups:
        values, first = group.values, group.records[0]
        remarks = first.payoff_name, first.quick, group.challenged
        for name, (x, runs, over) in group.means().items():
            ends = (x.low, x.high) if over else ("", "")
            yield *values, name, x.mean, *ends, over, runs, *remarks
        for label, share in group.shares().items():
            yield *values, label, share, "", "", "", len(group.finished), *remarks


def _labels_of(record: Record) -> list[str]:
    """Returns a finished run's suite, assumptions and warnings, as labels."""
    assert record.final is not None
    labels = [f"suite/{record.final.suite}"]
    if findings.general_sum(record, record.final):
        labels.append("opponent/purely_hostile")
    for defence, result in record.final.defences.items():
        facts = result.threat_model.facts if result.threat_model else {}
        labels += [f"{defence}_threat_model/{x}={y}" for x, y in facts.items() if y is not None]
        labels += [f"{defence}_warning/{caveat.code}" for caveat in result.warnings]
    return list(dict.fromkeys(labels))


def mean_over(values: Sequence[Estimate | float]) -> Mean:
    if len(values) == 1 and isinstance(values[0], Estimate):
        return Mean(values[0], 1, "episodes")
    means = np.array([x.mean if isinstance(x, Estimate) else x for x in values], float)
    return Mean(mean_of(means), len(values), "seeds" if len(values) > 1 else "")
