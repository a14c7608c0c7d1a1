"""Averages an audit's results over its seeds, and compares its defences."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from double_oracle.base.wording import as_title
from double_oracle.reporting import formatting
from double_oracle.reporting.studies.results import Mean, mean_over
from double_oracle.results.audits import Audit
from double_oracle.results.record import Estimate, MatchupResult
from double_oracle.results.statistics import mean_of, weighted_mean_of
from double_oracle.store.audit_plan import AuditPlan, Result
from double_oracle.store.study_plan import Point

# The columns that are no family of attacks.
UNATTACKED, USUAL, WORST = "No attack", "Worst usual attack", "Worst case"
FLOOR, _FLOOR = "floor", "Floor"


@dataclass(frozen=True)
class Audited:
    """One defence at one point, with its audit for each finished seed."""

    point: Point
    name: str
    title: str
    by_seed: Mapping[int, Audit]

    @property
    def first(self) -> Audit:
        return next(iter(self.by_seed.values()))

    def mean(self, column: str, measure: str | None = None) -> Mean | None:
        """Returns the mean payoff or measure in a column, unless a seed lacks it."""
        found = [columns(x).get(column) for x in self.by_seed.values()]
        values = [x.outcomes.get(measure) if measure else x.payoff for x in found if x]
        return mean_over([x for x in values if x]) if all(found) and all(values) else None

    def minus(self, other: "Audited", column: str) -> Mean | None:
        """Returns the paired difference in UNATTACKED or WORST: over seeds, or else episodes."""
        pairs = [
            (x, other.by_seed[seed]) for seed, x in self.by_seed.items() if seed in other.by_seed
        ]
        if not pairs or any(column not in columns(x) for pair in pairs for x in pair):
            return None
        if len(pairs) > 1:
            means = np.array([[columns(x)[column].payoff.mean for x in pair] for pair in pairs])
            return Mean(mean_of(means[:, 0] - means[:, 1]), len(pairs), "seeds")
        ((a, b),), key = pairs, "worst_case" if column == WORST else "unattacked"
        if len(a.weights) == len(b.weights) == 1:
            return Mean(mean_of(a.strata[key][0] - b.strata[key][0]), 1, "episodes")
        # A mixture's members play episodes of their own, so these are not paired.
        weights = [*a.weights, *(-x for x in b.weights)]
        return Mean(weighted_mean_of([*a.strata[key], *b.strata[key]], weights), 1, "episodes")


@dataclass(frozen=True)
class AtPoint:
    """The defences of one point that have a result."""

    point: Point
    payoff_name: str
    defences: Sequence[Audited]

    @property
    def label(self) -> str:
        return formatting.point_label(self.point)

    @property
    def audits(self) -> list[Audit]:
        return [x for defence in self.defences for x in defence.by_seed.values()]

    @property
    def ranks(self) -> bool:
        """Whether the worst cases rank the defences, which they do not in a general-sum game."""
        return not any(x.general_sum for x in self.audits)

    @property
    def is_exact(self) -> bool:
        return all(x.is_exact for x in self.audits)

    @property
    def has_best(self) -> bool:
        """Whether the worst cases rank the defences, and there are several to rank."""
        return self.ranks and len(self.defences) > 1

    def floor(self, measure: str | None = None) -> Mean | None:
        """Returns the floor's mean payoff or measure. Every defence of a seed has the same."""
        floors = {seed: x.floor_result for y in self.defences for seed, x in y.by_seed.items()}
        found = [x.matchup for x in floors.values() if x]
        values = [x.outcomes[measure] if measure else x.payoff for x in found]
        return mean_over(values) if values else None


def by_point(plan: AuditPlan, results: Sequence[Result]) -> list[AtPoint]:
    """Groups the results. A point without any has no group."""
    points, titles = [], _titles(results)
    for point, payoff_name in zip(plan.points, plan.payoff_names, strict=True):
        own = [x for x in results if x.point == point]
        ordered = sorted(own, key=lambda x: x.slot.file.split("/")[-1])
        defences = [
            Audited(
                point,
                name,
                titles[name],
                {x.seed: x.audit for x in own if x.slot.name == name},
            )
            for name in dict.fromkeys(x.slot.name for x in ordered)
        ]
        if defences:
            points.append(AtPoint(point, payoff_name, defences))
    return points


def columns(audit: Audit) -> dict[str, MatchupResult]:
    """Returns the result without attack, under each family of attacks, and in the worst case."""
    families = {name: audit.attacks[x.attack][x.form] for name, x in audit.families.items()}
    found = {UNATTACKED: audit.unattacked, **families}
    found |= {USUAL: audit.usual_worst, WORST: audit.worst_case}
    return {name: x for name, x in found.items() if x}


def by_seed(plan: AuditPlan, results: Sequence[Result]) -> Iterator[dict[str, Any]]:
    """Yields the tidy table: a row for each point, seed, defence and column, and for each floor."""
    for at in by_point(plan, results):
        for seed in at.point.seeds:
            audits = [(x.name, x.title, x.by_seed[seed]) for x in at.defences if seed in x.by_seed]
            rows = [(*x, *column) for x in audits for column in columns(x[2]).items()]
            if audits and (floor := audits[0][2].floor_result):
                rows.append((FLOOR, _FLOOR, audits[0][2], WORST, floor.matchup))
            for name, title, audit, column, x in rows:
                row = _swept(at.point) | {"seed": seed, "defence": name, "title": title}
                row |= {"attack": column, "attacker": x.attacker.name} | _ends(x.payoff)
                episodes = audit.final_episodes if name == FLOOR else _episodes(audit, column)
                row |= {"episodes": episodes} | _remarks(plan, at, audit)
                for part in audit.payoff_parts:
                    row |= _ends(x.outcomes[part], f"{part}/")
                yield row


def over_seeds(plan: AuditPlan, results: Sequence[Result]) -> Iterator[dict[str, Any]]:
    """Yields the rows of results.csv, which are those of `by_seed` averaged over the seeds."""
    for at in by_point(plan, results):
        first = at.defences[0].first
        measures = (None, *first.payoff_parts)
        rows = [
            (x.name, x.title, x.first, column, [x.mean(column, y) for y in measures])
            for x in at.defences
            for column in columns(x.first)
        ]
        rows.append((FLOOR, _FLOOR, first, WORST, [at.floor(y) for y in measures]))
        for name, title, audit, column, (payoff, *parts) in rows:
            if payoff:
                row = _swept(at.point) | {"defence": name, "title": title, "attack": column}
                row |= _ends(payoff.estimate) | {"interval_over": payoff.over, "seeds": payoff.runs}
                row |= _remarks(plan, at, audit)
                for part, mean in zip(first.payoff_parts, parts, strict=True):
                    row |= _ends(mean.estimate, f"{part}/") if mean else {}
                yield row


def _titles(results: Sequence[Result]) -> dict[str, str]:
    """Returns each defence's title. One whose words change along a sweep goes by its name."""
    titles = {}
    for name in dict.fromkeys(x.slot.name for x in results):
        title, *others = {x.slot.title for x in results if x.slot.name == name}
        titles[name] = shown_title(as_title(name.replace("-", " ")) if others else title)
    return titles


def shown_title(title: str) -> str:
    """Returns a defence's title, set apart from the floor's row if it is the same."""
    return f"{title} (audited)" if title == _FLOOR else title


def _swept(point: Point) -> dict[str, Any]:
    """Returns the swept values, as numbers where they are numbers."""
    values = {name: formatting.swept_value(text) for name, text in point.values.items()}
    return {name: getattr(x, "value", x) for name, x in values.items()}


def _ends(x: Estimate, prefix: str = "") -> dict[str, float]:
    return {f"{prefix}mean": x.mean, f"{prefix}low": x.low, f"{prefix}high": x.high}


def _remarks(plan: AuditPlan, at: AtPoint, audit: Audit) -> dict[str, object]:
    return {"payoff": at.payoff_name, "suite": audit.suite, "quick": plan.quick}


def _episodes(audit: Audit, column: str) -> int:
    if family := audit.families.get(column):
        return audit.episodes[family.attack, family.form]
    return sum(map(len, audit.strata["worst_case"]))
