"""Poisoning against robust aggregation in federated learning."""

import copy
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from double_oracle.base.checking import Bounds, Count, Natural, Quick, Share
from double_oracle.base.errors import UserError
from double_oracle.base.luck import Luck
from double_oracle.base.memory import Need
from double_oracle.base.settings import KINDS, Settings
from double_oracle.base.sides import Side
from double_oracle.base.wording import Words
from double_oracle.core.control import Control
from double_oracle.core.game import (
    AttackTraits,
    Auditable,
    Picture,
    ScriptedAttack,
    States,
    Vectors,
    WithClients,
)
from double_oracle.core.mixture import Mixture
from double_oracle.core.simulation import Match
from double_oracle.core.spaces import Seats
from double_oracle.core.strategy import Strategy
from double_oracle.results.record import ThreatModel

from . import descriptions, needs, rehearsal, suite
from .attacks import Attack, Fitted, Knowledge, NoAttack
from .classification import Classification
from .controls import Always, Dials, TacticControl, in_sparring, tactics_of
from .episodes import FederatedEpisodes
from .observations import DEFENDER_SPACE, AttackerView, Summary
from .payoffs import FinalAccuracy, Payoff
from .pretraining import floor_after_pretraining, pretrained
from .rules import Krum, Rule, ServerOnly
from .tactics import Tactic
from .task import Federation, Task
from .threat_model import threat_model

AnyTactic = TypeVar("AnyTactic", bound=Tactic)


class Federated(Auditable, WithClients, kind="Federated"):
    """A server trains a model with `clients` clients, of which `malicious` are Byzantine.

    The game is zero-sum. It follows Li, Sun and Zheng, "Learning to Attack Federated Learning"
    (NeurIPS 2022), with a defender who learns too.

    cells: the number of attacking agents. The Byzantine clients are assigned to them in turn, and
        the agents share the attacker's reward.
    malicious_per_round: the exact number of Byzantine clients in a round, in random places. With
        None the clients are sampled uniformly, so the number varies.
    attack_window: the first and the last round, counted from 1, in which the Byzantine clients
        attack. In the others they are honest. None is the whole episode.
    pretraining: the rounds of averaging without attack that give every episode its first weights.
    momentum: each client sends a running average of its updates, with this weight on the past.
    knowledge: the threat model's limit on what an attack may know: "all" or only its "own" data.
    limit_attacks: whether an attack in these settings that exceeds `knowledge` is replaced by its
        variant that uses only its own data. With False such an attack is refused.
    yardstick_attacks: baselines, measured beside each of the attacker's best responses and in the
        final evaluation.
    sparring: whether the defender's oracles train against attackers that fit themselves to the rule
        of each round, so that a response cannot gain by an attacker's wrong assumption.
    audit_attacks: the attacks that the search for a worst case tries. None is the standard suite.
    reward_every, measure_every: the rounds between measurements of the model, in the episodes that
        a learner trains on and in all others. The first and the last round are always measured.
        A payoff that averages over rounds is measured in every round, except in training.
    count_rejections: adds the measure "honest rejected", at the cost of applying the rule once
        more for each of a round's clients.
    """

    task: Task = Classification()
    clients: Count = 100
    malicious: Annotated[Natural, Words("malicious clients", "clients")] = 20
    cells: Annotated[Count, Bounds(most=32)] = 1
    per_round: Annotated[Count, Words("clients a round")] = 10
    malicious_per_round: Annotated[Natural | None, Words("attackers a round", "per_round")] = None
    rounds: Annotated[Count, Quick(10)] = 100
    attack_window: tuple[int, int] | None = None
    pretraining: Annotated[Natural, Quick(10)] = 0
    momentum: Share = 0.0
    payoff: Payoff = FinalAccuracy()
    reward_every: Count = 1
    measure_every: Count = 1
    count_rejections: bool = False
    knowledge: Knowledge = "all"
    limit_attacks: bool = False
    attacker_sees: AttackerView = Summary()
    defences: Annotated[tuple[Rule | Strategy, ...], Words("opening defence")] = (Krum(),)
    attacks: tuple[Attack | Strategy, ...] = (NoAttack(),)
    defender_controls: tuple[TacticControl, ...] = ()
    attacker_controls: tuple[TacticControl, ...] = ()
    yardstick_attacks: tuple[Attack, ...] = ()
    sparring: bool = False
    audit_attacks: tuple[Attack, ...] | None = None
    episodes_at_once: Count = 32

    # These are not settings, so only `held_out` and `practice` can switch them on.
    _test = False
    _practice = False
    _device = "cpu"

    def validate(self) -> None:
        for name in ("malicious", "per_round"):
            if (count := getattr(self, name)) > self.clients:
                self.refuse(name, f"= {count} is more than the {self.clients} clients.")
        if (fixed := self.malicious_per_round) is not None:
            fewest = max(0, self.per_round - (self.clients - self.malicious))
            most = min(self.malicious, self.per_round)
            if not fewest <= fixed <= most:
                self.refuse(
                    "malicious_per_round",
                    f"= {fixed} is impossible: a round of {self.per_round} from {self.clients} "
                    f"clients, {self.malicious} of them malicious, holds {fewest} to {most}.",
                )
        if self.cells > max(self.malicious, 1):
            self.refuse(
                "cells", f"= {self.cells} is more than the {self.malicious} malicious clients."
            )
        if (window := self.attack_window) and not 1 <= window[0] <= window[1] <= self.rounds:
            self.refuse(
                "attack_window",
                f"= {window} does not lie within the episode. Give a first and a last round from "
                f"1 to Federated.rounds, which is {self.rounds}.",
            )
        if self.momentum == 1:
            self.refuse("momentum", "must be below 1, or no client would ever learn.")
        if self.payoff.MEASURE not in self.task.MEASURES:
            payoffs = {name: x for name, x in KINDS.items() if issubclass(x, Payoff)}
            fitting = [name for name, x in payoffs.items() if x.MEASURE in self.task.MEASURES]
            self.refuse(
                "payoff",
                f"is the {self.payoff.MEASURE}, which {self.task.kind} does not have. "
                f"Use {' or '.join(f'@{x}()' for x in fitting)}.",
            )
        for name in ("defences", "attacks"):
            if not getattr(self, name):
                self.refuse(name, "must hold at least one opening strategy.")
        for side in Side:
            self._check_tactics(side, (*self.opening(side), *self.controls(side)))
        for attack in (*self.yardstick_attacks, *(self.audit_attacks or ())):
            self._check_tactic(Side.ATTACKER, self.limited(attack))

    @functools.cached_property
    def federation(self) -> Federation:
        return self.payoff.prepare(self.task.deal(self.clients, self.malicious))

    @property
    def has_backdoor(self) -> bool:
        return self.payoff.success_weight > 0

    @property
    def attacked_rounds(self) -> range:
        """The numbers of the rounds in the attack's window, counted from 0."""
        first, last = self.attack_window or (1, self.rounds)
        return range(first - 1, last)

    def initial(self, luck: Luck) -> Tensor:
        """Returns the weights with which these episodes start: [episodes, parameters]."""
        if not self.pretraining:
            return self.federation.initial(luck)
        if self._device not in self._pretrained:
            self._pretrained[self._device] = pretrained(self)
        return self._pretrained[self._device].repeat(len(luck), 1)

    @functools.cached_property
    def _pretrained(self) -> dict[str, Tensor]:
        """Caches the first weights by device, so that a worker trains them only once."""
        return _Unsent()

    @functools.cached_property
    def _placed(self) -> dict[str, Federation]:
        """Caches the federation by device, so that a worker copies the data there only once."""
        return _Unsent()

    def seats(self, side: Side) -> Seats:
        if side is Side.DEFENDER:
            return Seats(observation=DEFENDER_SPACE, action=None)
        space = self.attacker_sees.space(self.federation)
        return Seats(observation=space, action=None, count=self.cells)

    def opening(self, side: Side) -> Sequence[Strategy]:
        players = self.defences if side is Side.DEFENDER else self.attacks
        return [x if isinstance(x, Strategy) else Always(tactic=self.limited(x)) for x in players]

    def start(self, luck: Luck) -> FederatedEpisodes:
        every = self.measure_every if self.payoff.FINAL else 1
        every = self.reward_every if self._practice else every
        return FederatedEpisodes(self, luck, test=self._test, every=every, practice=self._practice)

    def controls(self, side: Side) -> Sequence[Control]:
        if side is Side.DEFENDER:
            return self.defender_controls
        return tuple(x.with_tactics(self.limited) for x in self.attacker_controls)

    def configured_controls(self, side: Side) -> Sequence[Control]:
        return self.defender_controls if side is Side.DEFENDER else self.attacker_controls

    def limited(self, tactic: AnyTactic) -> AnyTactic:
        """Returns the tactic as this game plays it, which `limit_attacks` may restrict."""
        limits = self.limit_attacks and self.knowledge == "own"
        return tactic.on_its_own() if limits and isinstance(tactic, Attack) else tactic

    def yardsticks(self, side: Side) -> Sequence[Strategy]:
        attacks = self.yardstick_attacks if side is Side.ATTACKER else ()
        return [Always(tactic=self.limited(x)) for x in attacks]

    def check(self, side: Side, strategy: Strategy) -> None:
        self._check_tactics(side, [strategy])

    def rehearse(self, players: Iterable[Strategy | Control]) -> None:
        rehearsal.rehearse(self, players)

    def memory_needs(self, episodes: int) -> Iterable[Need]:
        return needs.of_batch(self, episodes)

    def passive(self) -> Strategy:
        return Always(tactic=NoAttack())

    def scripted_attacks(self) -> Sequence[ScriptedAttack]:
        return suite.scripted_attacks(self)

    def fitted_attacks(self, defence: Strategy) -> Sequence[ScriptedAttack]:
        return suite.fitted_attacks(self, defence)

    def traits(self, attacker: Strategy) -> AttackTraits:
        attacks = [x for x, _ in tactics_of(attacker) if isinstance(x, Attack)]
        return AttackTraits(
            fitted=any(isinstance(x, Fitted) for x in attacks),
            informed=any(x.knowledge == "all" for x in attacks),
            family=" or ".join(dict.fromkeys(map(descriptions.family, attacks))),
        )

    def describe_setting(self) -> str:
        return descriptions.setting(self)

    def threat_model(self, defence: Strategy) -> ThreatModel:
        return threat_model(self, defence)

    def floor(self) -> Strategy:
        return floor_after_pretraining(self) if self.pretraining else Always(tactic=ServerOnly())

    def floor_attacker(self) -> Strategy:
        return Always(tactic=suite.floor_attack(self))

    @property
    def suite_name(self) -> str:
        return suite.name(self)

    def defence(self, named: Settings) -> Strategy:
        if not isinstance(named, Rule):
            raise UserError(f"{named.kind} is not an aggregation rule.")
        named.check(self.per_round)
        return Always(tactic=named)

    def held_out(self) -> Self:
        return self._twin(_test=True)

    def with_data_seed(self, seed: int) -> Self:
        return self.replace(task=self.task.with_data_seed(seed))

    def practice(self, side: Side) -> Self:
        if side is Side.DEFENDER:
            return self._twin(_practice=True)
        return self._twin(_practice=True, federation=self.federation.while_attacker_trains())

    def sparring_partner(self, opponent: Mixture) -> Mixture:
        if opponent.side is Side.DEFENDER or not self.sparring:
            return opponent
        own = suite.sparring_attacks(self)
        members = [in_sparring(x) for x in (*opponent.members, *own)]
        weights = [x / 2 for x in (*opponent.weights, *[1 / len(own)] * len(own))]
        return Mixture.of(opponent.side, members, weights)

    def on(self, device: str) -> Self:
        if device == "cpu":
            return self
        if device not in self._placed:
            self._placed[device] = self.federation.on(device)
        return self._twin(federation=self._placed[device], _device=device)

    def load(self) -> str:
        return self.federation.fingerprint

    def pictures(self, players: Mapping[Side, Strategy], seed: int) -> Mapping[str, Picture]:
        if not self.has_backdoor:
            return {}
        from .trigger_picture import draw  # Workers need no matplotlib.

        return {"trigger": draw(self, players, seed)}

    def client_names(self) -> Sequence[str]:
        return [self.federation.client_name(client) for client in range(self.clients)]

    def policy(self, seed: int, *, trained: bool) -> np.ndarray:
        players = {Side.DEFENDER: self.opening(Side.DEFENDER)[0], Side.ATTACKER: self.passive()}
        match = Match(self, players, Luck(seed, range(1)))
        while trained and match.live.any():
            match.step()
        assert isinstance(match.episodes, FederatedEpisodes)
        return match.episodes.round.weights[0].numpy()

    def vectors(self, policy: np.ndarray, seed: int, clients: int) -> Mapping[str, Vectors]:
        return self.federation.client_vectors(clients, torch.from_numpy(policy), seed)

    def state_names(self) -> Sequence[str]:
        return self.federation.state_names

    def walk(self, policy: np.ndarray, client: int, luck: Luck) -> States:
        return self.federation.walk(torch.from_numpy(policy), client, luck)

    @property
    def payoff_name(self) -> str:
        return self.payoff.name

    @property
    def payoff_parts(self) -> Sequence[str]:
        return self.payoff.PARTS

    @property
    def horizon(self) -> int:
        return self.rounds

    @property
    def batch_size(self) -> int:
        return self.episodes_at_once

    def _twin(self, **state: object) -> Self:
        twin = copy.copy(self)
        vars(twin).update({"federation": self.federation, "_pretrained": self._pretrained} | state)
        return twin

    def _check_tactics(self, side: Side, players: Iterable[Strategy | Control]) -> None:
        for player in players:
            for tactic, control in tactics_of(player):
                try:
                    self._check_tactic(side, tactic)
                except UserError as error:
                    if control is None:
                        raise
                    setting = "ranges" if isinstance(control, Dials) else "values"
                    control.refuse(setting, f"of the {side} offers an impossible choice: {error}")

    def _check_tactic(self, side: Side, tactic: Tactic) -> None:
        if not isinstance(tactic, Rule if side is Side.DEFENDER else Attack):
            raise UserError(f"The {side} cannot play {tactic.label}, which is the other side's.")
        if isinstance(tactic, Rule):
            tactic.check(self.per_round)
        elif isinstance(tactic, Attack):
            self._check_attack(tactic)

    def _check_attack(self, attack: Attack) -> None:
        if attack.FLIPS not in (None, self.task.FLIPS):
            raise UserError(
                f"{attack.kind} turns {attack.FLIPS} around, but the clients of {self.task.kind} "
                f"learn from {self.task.FLIPS}. LabelFlip and NegatedRewards are counterparts."
            )
        if attack.DIFFERENTIATES and not self.task.DIFFERENTIABLE:
            raise UserError(
                f"{attack.kind} takes gradients on the attacker's examples, but the clients of "
                f"{self.task.kind} have none. Choose another attack, such as RuleTailored."
            )
        if attack.needs_trigger and not self.has_backdoor:
            raise UserError(
                f"The attack {attack.label} plants a backdoor, but the payoff counts none. "
                "Set Federated.payoff = @Backdoor(), as fl_backdoor.gin does."
            )
        if attack.knowledge == "all" and self.knowledge == "own":
            self.refuse(
                "knowledge",
                f"= 'own' allows only the attacker's own data, but this attack uses more: "
                f"{attack.describe()}. Limit the attack, as limit_attacks = True does for those in "
                "the game's settings, or set knowledge = 'all'.",
            )
        if isinstance(attack, Fitted) and (assumed := attack.assumes) is not None:
            defence = Always(tactic=assumed) if isinstance(assumed, Rule) else assumed
            try:
                self.check(Side.DEFENDER, defence)
            except UserError as error:
                attack.refuse("assumes", f"is no defence of this game: {error}")


class _Unsent(dict[str, Any]):
    """A dict that pickles as empty, so that nothing on a GPU is sent with the game."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()
