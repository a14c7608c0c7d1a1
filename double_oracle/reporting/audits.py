"""What `audit` found, as tables, CSV and JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from double_oracle.audit import Audit
from double_oracle.record import Showing
from double_oracle.reporting.tables import Table
from double_oracle.reporting.wording import Digits
from double_oracle.settings import settings_of

_FORMS = ("usual", "tuned", "learned", "known")


def by_attack(found: Audit, payoff_name: str) -> Table:
    """The most harmful attack first."""
    digits = _digits([found])
    forms = [form for form in _FORMS if any(form in x for x in found.attacks.values())]
    ranked = sorted(found.attacks.items(), key=lambda x: min(y.payoff.mean for y in x[1].values()))

    def cell(showing: Showing | None) -> str:
        if showing is None:
            return ""
        payoff = showing.payoff
        return f"{digits.number(payoff.mean)} ±{digits.number(payoff.high - payoff.mean)}"

    worst = found.worst_case
    fewest, most = min(found.episodes.values()), max(found.episodes.values())
    uneven = f" The narrower intervals are from {most} episodes, the others from {fewest} of them."
    return Table(
        title=f"Held-out {payoff_name} of {found.defence.description}, with 95% intervals",
        header=("Attack", *(form.capitalize() for form in forms)),
        rows=[(attack, *(cell(shown.get(form)) for form in forms)) for attack, shown in ranked],
        figures=tuple(range(1, len(forms) + 1)),
        note=f"Worst found: {digits.estimate(worst.payoff)}, by {worst.attacker.description}."
        + uneven * (fewest < most),
    )


def overview(audits: Sequence[Audit], payoff_name: str) -> Table:
    digits = _digits(audits)
    return Table(
        title=f"Held-out {payoff_name} of each defence",
        header=("Defence", "Unattacked", "Usual attacks", "Worst case [95% interval]"),
        rows=[
            (
                x.defence.name,
                digits.number(x.unattacked.payoff.mean) if x.unattacked else "",
                digits.number(x.usual_worst.payoff.mean),
                digits.estimate(x.worst_case.payoff),
            )
            for x in audits
        ],
        figures=(1, 2, 3),
        note="Each worst attack was chosen on other episodes. A stronger one may exist.",
    )


def as_data(audits: Sequence[Audit], payoff_name: str) -> dict[str, Any]:
    def shown(x: Showing) -> dict[str, Any]:
        return settings_of(x.payoff) | {"attacker": settings_of(x.attacker)}

    defences = [
        settings_of(x.defence)
        | {
            "unattacked": shown(x.unattacked) if x.unattacked else None,
            "usual_worst": shown(x.usual_worst),
            "worst_case": shown(x.worst_case),
            "attacks": {
                name: {form: shown(y) for form, y in forms.items()}
                for name, forms in x.attacks.items()
            },
        }
        for x in audits
    ]
    return {"payoff_name": payoff_name, "defences": defences}


def as_rows(audits: Sequence[Audit]) -> Iterator[tuple[object, ...]]:
    yield "defence", "attack", "form", "mean", "low", "high", "episodes", "worst", "description"
    for found in audits:
        for attack, forms in found.attacks.items():
            for form, x in forms.items():
                figures = *settings_of(x.payoff).values(), found.episodes[attack, form]
                worst = x == found.worst_case
                yield found.defence.name, attack, form, *figures, worst, x.attacker.description


def _digits(audits: Sequence[Audit]) -> Digits:
    means = (y.payoff.mean for x in audits for forms in x.attacks.values() for y in forms.values())
    return Digits(max(map(abs, means)) or 1.0)
