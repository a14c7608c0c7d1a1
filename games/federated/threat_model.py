"""States what the federated game assumes about the attacker of one defence."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from double_oracle.base.luck import Luck
from double_oracle.base.settings import parts_of
from double_oracle.core.mixture import Mixture
from double_oracle.core.strategy import Observation, Strategy, View
from double_oracle.results.record import ThreatModel

from .controls import tactics_of
from .rules import Pruned, Rule
from .suite import imported_attacks
from .tactics import Tactic

if TYPE_CHECKING:
    from .game import Federated

_KNOWLEDGE = {
    "all": "sees every honest update and the server's root set",
    "own": "sees only the global weights and its own clients' data",
}


def threat_model(game: "Federated", defence: Strategy) -> ThreatModel:
    played = tuple(_rules(defence, game.rounds))
    counts = {x.f_among(game.per_round) for x in played}
    f, chances = min((x for x in counts if x is not None), default=None), attacker_counts(game)
    above = None if f is None else sum(chances[f + 1 :])
    mean = sum(count * chance for count, chance in enumerate(chances))
    sampled = game.malicious_per_round is None
    how_many = f"{mean:.3g} on average" if sampled else f"exactly {mean:g}"
    steps = "one step" if (count := game.federation.root_steps) == 1 else f"{count} steps"
    idle = ", or keeping its first model if that validates better" if game.pretraining else ""
    sentences = [
        f"The attacker controls {game.malicious} of the {game.clients} clients, which collude.",
        f"A round samples {game.per_round} clients, of which {how_many} are malicious.",
        f"The attacker {_KNOWLEDGE[game.knowledge]}.",
        "It knows the defence, but not the server's random draws.",
        *_backdoor(game),
        *_timing(game),
        f"The floor is the server training alone on its root set, by {steps} a round{idle}.",
    ]
    if imported := imported_attacks(game):
        # A basic search does not run the suite, and then lists it under `not_tried`.
        sentences.append(f"The suite includes these imported attacks: {', '.join(imported)}.")
    if above is not None:
        share = f"attackers a round, and {above:.1%} of the rounds have more."
        if len(counts) == 1:
            sentences.append(f"The rule is made for f = {f} {share}")
        else:
            rules = "its rules that have one" if None in counts else "its rules"
            sentences.append(f"The lowest f among {rules} is {f} {share}")
    return ThreatModel(
        description=" ".join(sentences),
        facts={
            "clients": game.clients,
            "malicious": game.malicious,
            "per_round": game.per_round,
            "sampling": "random" if sampled else "fixed",
            "attackers_per_round": round(mean, 9),
            "f": f,
            "share_above_f": above,
            "knowledge": game.knowledge,
            **_further_facts(game),
        },
        not_tried=tuple(_not_tried(game, played)),
    )


def attacker_counts(game: "Federated") -> list[float]:
    """Returns the probability of each number of malicious clients in a round, from 0 to all."""
    n, malicious = game.per_round, game.malicious
    if game.malicious_per_round is not None:
        return [float(m == game.malicious_per_round) for m in range(n + 1)]
    rounds = math.comb(game.clients, n)
    return [
        math.comb(malicious, m) * math.comb(game.clients - malicious, n - m) / rounds
        for m in range(n + 1)
    ]


def _backdoor(game: "Federated") -> Iterator[str]:
    if (stamp := game.federation.stamp) is not None:
        yield f"The trigger is {stamp.describe()}, and its target is class {stamp.target}."
        if stamp.pattern is not None:
            yield "The attacker may optimise the trigger's values, within the data's range."
        yield "It may also lower the accuracy, and need not stay unnoticed."


def _timing(game: "Federated") -> Iterator[str]:
    if game.pretraining:
        yield f"The model starts from {game.pretraining} rounds of averaging without attack."
    if game.attack_window:
        first, last = game.attack_window
        yield f"The attack lasts from round {first} to round {last} of {game.rounds}."


def _further_facts(game: "Federated") -> dict[str, int | float | str]:
    facts: dict[str, int | float | str] = {}
    if (stamp := game.federation.stamp) is not None:
        weight = game.payoff.success_weight
        facts |= {"trigger": stamp.describe(), "target": stamp.target, "success_weight": weight}
    if game.pretraining:
        facts["pretraining"] = game.pretraining
    if game.attack_window:
        facts["first_attacked_round"], facts["last_attacked_round"] = game.attack_window
    if imported := imported_attacks(game):
        facts["imported_attacks"] = ", ".join(imported)
    return facts


def _not_tried(game: "Federated", rules: tuple[Rule, ...]) -> Iterator[str]:
    yield "other triggers and target classes" if game.has_backdoor else "backdoors"
    if any(isinstance(x, Pruned) for x in parts_of(rules)):
        yield "attacks that adapt to pruning"
    if game.knowledge == "own":
        yield "attacks that see honest updates or the root set"
    if game.audit_attacks is not None:
        yield "the standard attacks that Federated.audit_attacks leaves out"
    elif not game.task.DIFFERENTIABLE:
        yield "the look-ahead, the planner and the undercover attack, which need examples"


class _Looked(Exception):
    """Raised when a strategy asks for its observation."""


def _look() -> Observation:
    raise _Looked


def _rules(defence: Strategy, rounds: int) -> list[Rule]:
    """Returns the rules that a defence plays, or, if it observes the game, all that it could."""
    if isinstance(defence, Mixture):
        return [rule for member in defence.members for rule in _rules(member, rounds)]
    tactics: list[Tactic] = []
    try:
        policy = defence.start(Luck(0, range(1)))
        for _ in range(rounds):
            (group,) = policy(View(_look)).groups
            tactics.append(
                group.tactic.with_knobs({k: float(x[0]) for k, x in group.knobs.items()})
            )
    except _Looked:
        tactics = [tactic for tactic, _ in tactics_of(defence)]
    return [x for x in tactics if isinstance(x, Rule)]
