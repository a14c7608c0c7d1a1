"""What `audit` found, as tables, CSV and JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from double_oracle.base.settings import settings_of
from double_oracle.reporting import caveats, parts
from double_oracle.reporting.formatting import Digits, Number
from double_oracle.reporting.parts import Figures
from double_oracle.reporting.table import Table, with_parts
from double_oracle.results.audits import Audit
from double_oracle.results.record import MatchupResult, ThreatModel, floor_attacker, floor_outcomes
from double_oracle.store import summary


def by_attack(found: Audit, payoff_name: str) -> Table:
    """Lists each attack in its most harmful form, the most harmful attack first."""
    digits = _digits([found])

    def cell(matchup: MatchupResult | None) -> str:
        return digits.brief(matchup.payoff) if matchup else ""

    strongest = [
        (attack, *min(forms.items(), key=lambda x: x[1].payoff.mean))
        for attack, forms in found.attacks.items()
    ]
    strongest.sort(key=lambda x: x[2].payoff.mean)
    worst = found.worst_case
    title = f"Held-out {payoff_name} of {found.defence.description}"
    note = (
        f"Worst found: {digits.estimate(worst.payoff)}, by {worst.attacker.name} "
        f"({worst.attacker.description})."
    )
    if not found.is_exact:
        title += ", with 95% intervals"
        note += " It was chosen on other episodes, so a row may lie below it by chance."
    note += " audit.csv has every form."
    if found.payoff_parts:
        return _by_attack_in_parts(found, [x[:2] for x in strongest], title, note)
    rows: list[tuple[str, ...]] = []
    for attack, form, matchup in strongest:
        usual, episodes = found.attacks[attack].get("usual"), found.episodes[attack, form]
        rows.append((attack, form, cell(matchup), Number.of(episodes), cell(usual)))
    return Table(
        title=title,
        header=("Attack", "Worst form", "Mean", "Episodes", "Usual form"),
        rows=rows,
        figures=(2, 3, 4),
        note=note,
        suite=found.suite,
    ).trimmed()


def _by_attack_in_parts(
    found: Audit, strongest: Sequence[tuple[str, str]], title: str, note: str
) -> Table:
    """Gives each attack's usual form a row below its strongest, as the parts fill the columns."""
    rows = []
    for attack, worst in strongest:
        forms = found.attacks[attack]
        for form in (x for x in dict.fromkeys((worst, "usual")) if x in forms):
            start = attack if form == worst else "", form, Number.of(found.episodes[attack, form])
            rows.append((start, Figures(forms[form].payoff, forms[form].outcomes)))
    notes = "An attack's first row is its most harmful form, and n counts episodes.", note
    header = "Attack", "Form", "n"
    table = with_parts(title, header, rows, found.payoff_parts, narrow=True, notes=notes)
    return replace(table, figures=(2, *table.figures), suite=found.suite)


def overview(audits: Sequence[Audit], payoff_name: str) -> Table:
    """Lists the defences. Their audits share a game and episodes, and so a suite and a floor."""
    first, title = audits[0], f"Held-out {payoff_name} of each defence"
    note = "Each worst attack was chosen on other episodes, and a stronger one may exist."
    if first.is_exact:
        note = "Each worst case is exact."
    if any(x.general_sum for x in audits):
        note += " It is purely hostile: it minimises the defender's payoff at any cost to itself."
    note = f"{note} {parts.floor_note(floor_attacker(first.floor_result))}".rstrip()
    if first.payoff_parts:
        return _overview_in_parts(audits, title, note)
    digits = _digits(audits)
    rows: list[tuple[str, ...]] = [
        (
            x.defence.name,
            digits.number(x.unattacked.payoff.mean) if x.unattacked else "",
            digits.number(x.usual_worst.payoff.mean) if x.usual_worst else "",
            digits.estimate(x.worst_case.payoff),
        )
        for x in audits
    ]
    if first.floor:
        rows.append(("floor", "", "", digits.estimate(first.floor)))
    worst = "Worst case" if first.is_exact else "Worst case [95% interval]"
    return Table(
        title=title,
        header=("Defence", "Unattacked", "Usual attacks", worst),
        rows=rows,
        figures=(1, 2, 3),
        note=note,
        suite=first.suite,
    )


def _overview_in_parts(audits: Sequence[Audit], title: str, note: str) -> Table:
    """Gives each defence a row for each of its cases, as the parts fill the columns."""
    first, rows = audits[0], []
    for found in audits:
        name = found.defence.name
        for attack, x in (
            ("none", found.unattacked),
            ("worst usual", found.usual_worst),
            ("worst found", found.worst_case),
        ):
            if x is not None:
                rows.append(((name, attack), Figures(x.payoff, x.outcomes)))
                name = ""
    if first.floor:
        figures = Figures(first.floor, floor_outcomes(first.floor_result))
        rows.append((("floor", parts.floor_attack(first.floor_result)), figures))
    header = "Defence", "Attack"
    table = with_parts(title, header, rows, first.payoff_parts, narrow=True, notes=[note])
    return replace(table, suite=first.suite)


def threat_model(audits: Sequence[Audit]) -> list[str]:
    return caveats.threat_model({(x.defence.name,): [x.threat_model] for x in audits})


def warnings(audits: Sequence[Audit]) -> list[str]:
    return caveats.warnings({x.defence.name: x.warnings for x in audits})


def as_data(audits: Sequence[Audit], payoff_name: str) -> dict[str, Any]:
    def shown(x: MatchupResult) -> dict[str, Any]:
        more = {"attacker": settings_of(x.attacker), "measures": summary.estimates(x.outcomes)}
        return settings_of(x.payoff) | more

    defences = [
        settings_of(x.defence)
        | {
            "unattacked": shown(x.unattacked) if x.unattacked else None,
            "usual_worst": shown(x.usual_worst) if x.usual_worst else None,
            "worst_case": shown(x.worst_case),
            "threat_model": summary.threat_model(x.threat_model, x.suite),
            "warnings": summary.warnings(x.defence.name, x.warnings),
            "attacks": {
                name: {form: shown(y) for form, y in forms.items()}
                for name, forms in x.attacks.items()
            },
        }
        for x in audits
    ]
    first = audits[0]
    return {
        "payoff_name": payoff_name,
        "general_sum": any(x.general_sum for x in audits),
        "suite": first.suite,
        "threat_model": summary.threat_model(
            _shared([x.threat_model for x in audits]), first.suite
        ),
        "floor": first.floor and settings_of(first.floor),
        "warnings": [y for x in audits for y in summary.warnings(x.defence.name, x.warnings)],
        "defences": defences,
        **summary.parts_and_floor(first.payoff_parts, first.floor_result),
    }


def as_rows(audits: Sequence[Audit]) -> Iterator[tuple[object, ...]]:
    ends, names = ("mean", "low", "high"), list(audits[0].worst_case.outcomes)
    measures = (f"{name}/{end}" for name in names for end in ends)
    yield "defence", "attack", "form", *ends, "episodes", "worst", "description", "suite", *measures
    for found in audits:
        for attack, forms in found.attacks.items():
            for form, x in forms.items():
                numbers = *settings_of(x.payoff).values(), found.episodes[attack, form]
                remarks = x == found.worst_case, x.attacker.description, found.suite
                last = (getattr(x.outcomes.get(name), end, "") for name in names for end in ends)
                yield found.defence.name, attack, form, *numbers, *remarks, *last


def _shared(models: Sequence[ThreatModel]) -> ThreatModel:
    """Returns the part of the threat models that all share. A fact that differs is None."""
    first = models[0]
    said = [caveats.sentences(x.description) for x in models]
    return ThreatModel(
        description=" ".join(text for text in said[0] if all(text in own for own in said)),
        facts={
            name: value if all(x.facts.get(name) == value for x in models) else None
            for name, value in first.facts.items()
        },
        not_tried=tuple(y for y in first.not_tried if all(y in x.not_tried for x in models)),
    )


def _digits(audits: Sequence[Audit]) -> Digits:
    means = (y.payoff.mean for x in audits for forms in x.attacks.values() for y in forms.values())
    return Digits.fitting(means, exact=all(x.is_exact for x in audits))
