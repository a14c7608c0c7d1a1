"""The tables, the threat model and the warnings of an audit over its seeds."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean

from double_oracle.base.wording import as_title, capitalised
from double_oracle.reporting import caveats, formatting, parts
from double_oracle.reporting.audits.results import UNATTACKED, WORST, AtPoint, Audited
from double_oracle.reporting.formatting import Digits, Number, Worded
from double_oracle.reporting.studies.results import Mean
from double_oracle.reporting.table import Table
from double_oracle.results.record import floor_attacker

# A table shows at least so many families of scripted attacks, and of adaptive ones.
_SCRIPTED, _ADAPTIVE = 3, 2
# No more families of either sort fit across a page.
_MOST_FAMILIES = 5
_BOLD = "The best defence of each column is bold."
_FLOOR = "Floor"
HOSTILE = (
    "The attacker is purely hostile: it minimises the defender's payoff at any cost to itself."
)


def by_attack(at: AtPoint, points: Sequence[AtPoint]) -> Table:
    """Lists one point's defences by the most harmful attacks, which all the points share."""
    scripted, adaptive = (_families(points, adaptive=x) for x in (False, True))
    shown = [*_shown(points, scripted, _SCRIPTED), *_shown(points, adaptive, _ADAPTIVE)]
    names, digits = [UNATTACKED, *shown, WORST], digits_for([at])
    cells = [_marked([x.mean(name) for x in at.defences], digits, at.ranks) for name in names]
    rows = [(x.title, *row) for x, *row in zip(at.defences, *cells, strict=True)]
    if floor := at.floor():
        rows.append((_FLOOR, *[""] * (len(names) - 1), digits.brief(floor.estimate)))
    every = len(scripted + adaptive)
    most = f"These are the most harmful of {every} families of scripted and adaptive attacks."
    notes = _BOLD * at.has_best, most if len(shown) < every else "", _variants(at)
    return _table([at], _title([at], " under each attack"), ("Defence", *names), rows, 1, notes)


def all_attacks(at: AtPoint) -> Table:
    """Lists every family of attacks in a row of its own, with each row's best marked."""
    names = [UNATTACKED, *_families([at], adaptive=False), *_families([at], adaptive=True), WORST]
    digits = digits_for([at])
    rows = [(y, *_marked([x.mean(y) for x in at.defences], digits, at.ranks)) for y in names]
    header = "Attack", *(x.title for x in at.defences)
    title, notes = (
        _title([at], " under every attack"),
        ("The best of each row is bold." * at.has_best, _variants(at)),
    )
    return _table([at], title, header, [row for row in rows if any(row[1:])], 1, notes)


def in_parts(at: AtPoint) -> Table:
    """Lists the parts of each defence's payoff, without attack and in the worst case."""
    keys = [(x, part) for x in (UNATTACKED, WORST) for part in at.defences[0].first.payoff_parts]
    means = [[x.mean(*key) for key in keys] for x in at.defences]
    means.append([at.floor(part) if column == WORST else None for column, part in keys])
    cells = [
        parts.column([x and x.estimate for x in y], narrow=True) for y in zip(*means, strict=True)
    ]
    titles = [*(x.title for x in at.defences), _FLOOR]
    rows = [row for row in zip(titles, *cells, strict=True) if any(row[1:])] if keys else []
    header = "Defence", *(f"{capitalised(part)}, {column.lower()}" for column, part in keys)
    return _table([at], f"The parts of the payoff{_place([at])}", header, rows, 1, ())


def by_point(points: Sequence[AtPoint]) -> Table:
    """Lists each defence's worst case at each point of the sweeps, and marks each point's best."""
    titles, digits = _titles(points), digits_for(points)
    cells = [
        _marked([x.mean(WORST) if x else None for x in _in_order(at, titles)], digits, at.ranks)
        for at in points
    ]
    rows = list(zip(titles, *cells, strict=True))
    rows.append((_FLOOR, *(digits.brief(x.estimate) if (x := at.floor()) else "" for at in points)))
    header, swept = _across(points)
    notes = [_BOLD * any(at.has_best for at in points)]
    title = f"{_title(points)} in the worst case, by {swept}"
    return _table(points, title, header, [row for row in rows if any(row[1:])], 1, notes)


def differences(points: Sequence[AtPoint], baseline: str) -> Table:
    """Lists each defence's paired difference from the one with this title."""
    rows, digits = list[tuple[str, ...]](), digits_for(points)
    for at in points:
        for base in (x for x in at.defences if x.title == baseline):
            for defence in (x for x in at.defences if x is not base):
                clean, worst = (defence.minus(base, column) for column in (UNATTACKED, WORST))
                cells = (digits.brief(x.estimate, "+") if x else "" for x in (clean, worst))
                start = *formatting.swept_values(at.point), defence.title
                rows.append((*start, *cells, _verdict(worst) if at.ranks else ""))
    header = (
        *formatting.swept_names(points[0].point),
        "Defence",
        UNATTACKED,
        WORST,
        "Its worst case is",
    )
    notes = [
        "Each difference is paired by seed, or with one seed by episode unless a defence is a "
        "mixture. The intervals are not corrected for multiple comparisons."
    ]
    title = f"The difference from {baseline}, in held-out {_payoff_names(points)}"
    table = _table(points, title, header, rows, len(header) - 3, notes, floor=False)
    return replace(table, figures=table.figures[:-1])


def overview(points: Sequence[AtPoint]) -> Table:
    """Lists each point's defences and floor, in few enough columns for a terminal."""
    rows, digits = list[tuple[str, ...]](), digits_for(points)
    for at in points:
        start = formatting.swept_values(at.point)
        for x in at.defences:
            means = (x.mean(UNATTACKED), x.mean(WORST))
            rows.append((*start, x.title, *(digits.brief(y.estimate) if y else "" for y in means)))
        if floor := at.floor():
            rows.append((*start, _FLOOR, "", digits.brief(floor.estimate)))
    header = *formatting.swept_names(points[0].point), "Defence", UNATTACKED, WORST
    return _table(points, _title(points), header, rows, len(header) - 2, ())


def threat_model(points: Sequence[AtPoint]) -> list[str]:
    return caveats.threat_model(
        {
            (*filter(None, [at.label]), x.title): [y.threat_model for y in x.by_seed.values()]
            for at in points
            for x in at.defences
        }
    )


def worst_attacks(points: Sequence[AtPoint]) -> Table:
    """Lists every seed's worst case with its attacker."""
    rows, digits = list[tuple[str, ...]](), digits_for(points)
    for at in points:
        for defence in at.defences:
            for seed, audit in defence.by_seed.items():
                start, worst = formatting.swept_values(at.point), audit.worst_case
                cells = Number.of(seed), digits.estimate(worst.payoff), worst.attacker.name
                rows.append((*start, defence.title, *cells))
    swept, sampled = formatting.swept_names(points[0].point), not all(x.is_exact for x in points)
    return Table(
        title="Each seed's worst case",
        header=(*swept, "Defence", "Seed", WORST + " [95% interval]" * sampled, "Worst attack"),
        rows=rows,
        figures=(len(swept) + 1, len(swept) + 2),
        note="Brackets hold 95% intervals over that seed's episodes." * sampled,
        suite=suites(points),
    )


def defences(points: Sequence[AtPoint]) -> Table:
    """Says what each defence does, if any title does not."""
    described = {x.title: x.first.defence.description for at in points for x in at.defences}
    rows: list[tuple[str, ...]] = list(described.items())
    telling = any(as_title(x) != title for title, x in described.items())
    return Table(
        title="The defences", header=("Defence", "What it is"), rows=rows if telling else []
    )


def suites(points: Sequence[AtPoint]) -> str:
    return " and ".join(dict.fromkeys(x.suite for at in points for x in at.audits))


def intervals(points: Sequence[AtPoint]) -> str:
    """Says what the intervals are over, as in "over 3 seeds"."""
    counts = sorted({len(x.by_seed) for at in points for x in at.defences})
    if counts == [1]:
        return "over the episodes of one seed"
    if len(counts) == 1:
        return f"over {counts[0]} seeds"
    lone = ", or over the episodes of a lone seed" if counts[0] == 1 else ""
    return f"over each defence's finished seeds, of which it has {counts[0]} to {counts[-1]}{lone}"


def _table(
    points: Sequence[AtPoint],
    title: str,
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    keys: int,
    notes: Iterable[str],
    *,
    floor: bool = True,
) -> Table:
    """Returns a table whose columns after the first `keys` hold figures."""
    audits, body = [x for at in points for x in at.audits], [tuple(row) for row in rows]
    sampled = any("±" in x for row in body for x in row[keys:])
    notes = [f"± gives the 95% interval {intervals(points)}." * sampled, *notes]
    if floor:
        notes += dict.fromkeys(parts.floor_note(floor_attacker(x.floor_result)) for x in audits)
    if not all(at.ranks for at in points):
        notes.append(HOSTILE)
    return Table(
        title=title,
        header=tuple(header),
        rows=body,
        figures=tuple(range(keys, len(header))),
        note=" ".join(filter(None, notes)),
        suite=suites(points),
    )


def _variants(at: AtPoint) -> str:
    """Says which member stands for a family, and on how many episodes."""
    if at.is_exact:
        return "Each family is shown by its most harmful member, and each figure is exact."
    text = "Each family is shown by its member that did most harm on other episodes."
    counts = [x.episodes[y.attack, y.form] for x in at.audits for y in x.families.values()]
    most = max(sum(map(len, x.strata["worst_case"])) for x in at.audits)
    if (fewest := min(counts, default=most)) < min(x.final_episodes for x in at.audits):
        text += (
            f" The worst case played {most} episodes, and other attacks as few as {fewest}, "
            "so they compare only roughly."
        )
    return f"{text} One may lie below the worst case by chance."


def _title(points: Sequence[AtPoint], how: str = "") -> str:
    return f"Held-out {_payoff_names(points)}{how}{_place(points)}"


def _place(points: Sequence[AtPoint]) -> str:
    return f", with {points[0].label}" if len(points) == 1 and points[0].label else ""


def _payoff_names(points: Sequence[AtPoint]) -> str:
    return " or ".join(dict.fromkeys(at.payoff_name for at in points))


def _across(points: Sequence[AtPoint]) -> tuple[tuple[str, ...], str]:
    """Returns a header with a column for each point, and the swept settings in words."""
    first = points[0].point
    swept = " and ".join(first.in_words(x)[0] for x in first.values)
    cells = (
        Worded.of(", ".join(map("=".join, x.values.items())), ", ".join(formatting.swept_values(x)))
        for x in (at.point for at in points)
    )
    return (Worded.of("Defence", f"Defence, by {swept}"), *cells), swept


def _families(points: Sequence[AtPoint], *, adaptive: bool) -> list[str]:
    """Returns the scripted or the adaptive families, the most harmful on average first."""
    families = (x for at in points for audit in at.audits for x in audit.families.items())
    names = dict.fromkeys(name for name, x in families if x.adaptive == adaptive)
    return _by_harm([x for at in points for x in at.defences], names)


def _by_harm(rows: Sequence[Audited], families: Iterable[str]) -> list[str]:
    """Sorts the families that have a figure in any row. Those that some rows lack come last."""
    means = {name: [y.estimate.mean for x in rows if (y := x.mean(name))] for name in families}
    return sorted((x for x in means if means[x]), key=lambda x: (-len(means[x]), fmean(means[x])))


def _shown(points: Sequence[AtPoint], families: Sequence[str], fewest: int) -> list[str]:
    """Picks the family that harms each defence most, and then others. The most harmful is last."""
    chosen = set[str]()
    for title in _titles(points):
        rows = [x for at in points for x in at.defences if x.title == title]
        chosen.update(_by_harm(rows, families)[:1])
    chosen.update([x for x in families if x not in chosen][: max(0, fewest - len(chosen))])
    return [x for x in families if x in chosen][:_MOST_FAMILIES][::-1]


def _titles(points: Sequence[AtPoint]) -> list[str]:
    return list(dict.fromkeys(x.title for at in points for x in at.defences))


def _in_order(at: AtPoint, titles: Sequence[str]) -> list[Audited | None]:
    return [next((x for x in at.defences if x.title == title), None) for title in titles]


def digits_for(points: Sequence[AtPoint]) -> Digits:
    matchups = [y for at in points for x in at.audits for y in (x.unattacked, x.worst_case) if y]
    exact = all(at.is_exact for at in points)
    return Digits.fitting((x.payoff.mean for x in matchups), exact=exact)


def _marked(means: Sequence[Mean | None], digits: Digits, ranks: bool) -> list[str]:
    """Formats rival figures, and if they rank the defences, marks all the highest as printed."""
    printed = [float(digits.number(x.estimate.mean)) for x in means if x]
    cells = [digits.brief(x.estimate) if x else None for x in means]
    for cell, value in zip(filter(None, cells), printed, strict=True):
        cell.best = ranks and len(printed) > 1 and value == max(printed)
    return [cell or "" for cell in cells]


def _verdict(mean: Mean | None) -> str:
    if mean is None:
        return ""
    x = mean.estimate
    return "higher" if x.low > 0 else "lower" if x.high < 0 else "not clearly different"
