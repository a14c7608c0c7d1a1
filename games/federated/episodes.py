"""Rounds of federated learning, for a batch of episodes at once."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from double_oracle.game import Episodes, Step
from double_oracle.luck import Luck
from double_oracle.sides import Side
from double_oracle.strategy import Observation

from .attacks import Attack, Intel
from .observations import attacker_features, defender_features
from .round import Round
from .server import aggregate
from .tactics import Orders
from .task import Federation


@dataclass(kw_only=True)
class Training(Episodes):
    """One episode is one training run, and one step is one round."""

    federation: Federation
    clients: int
    malicious: int
    per_round: int
    rounds: int
    test: bool
    luck: Luck

    def __post_init__(self) -> None:
        self.round = self._open_round(0, self.federation.initial(self.luck.fork("weights")))
        self._last: tuple[Round, Tensor] | None = None
        self._score = torch.zeros(len(self.luck), dtype=torch.float64)

    def observe(self, side: Side) -> Observation:
        if side is Side.ATTACKER:
            return Observation(attacker_features(self.round, self.rounds).unsqueeze(1))
        return Observation(defender_features(self.round, self.rounds, self._last).unsqueeze(1))

    def step(self, actions: Mapping[Side, Orders]) -> Step:
        now = self.round
        updates = self.federation.client_updates(now.weights, now.clients, now.luck.fork("batches"))
        _poison(updates, now, actions[Side.ATTACKER])
        weights = now.weights + aggregate(updates, actions[Side.DEFENDER])
        if not weights.sum().isfinite():
            weights = torch.where(weights.isfinite().all(dim=1, keepdim=True), weights, now.weights)
        self._last, self.round = (now, updates), self._open_round(now.number + 1, weights)

        score = self.federation.score(weights, test=self.test)
        reward, self._score = (score - self._score).unsqueeze(1), score
        return Step(
            rewards={Side.DEFENDER: reward, Side.ATTACKER: -reward},
            done=torch.full((len(score),), self.round.number >= self.rounds),
            measures={"accuracy": score},
        )

    def _open_round(self, number: int, weights: Tensor) -> Round:
        luck = self.luck.fork("round", number)
        clients = luck.fork("clients").uniform(self.clients).argsort(axis=1)[:, : self.per_round]
        return Round(
            federation=self.federation,
            number=number,
            weights=weights,
            clients=clients,
            malicious=clients < self.malicious,
            luck=luck,
        )


def _poison(updates: Tensor, now: Round, orders: Orders) -> None:
    """Overwrites the malicious clients' honest updates with what the attacker sends."""
    present = np.asarray(now.malicious.any(axis=1))
    for whole in orders.orders:
        attack, rows, knobs = whole.only(present[whole.rows])
        if not isinstance(attack, Attack):
            raise TypeError(f"The attacker played {attack.label}, which is no attack.")
        crafted = attack.craft(Intel(now, updates, rows), knobs) if len(rows) else None
        if crafted is not None:
            places, slots = np.nonzero(now.malicious[rows])
            targets = torch.from_numpy(rows[places] * updates.shape[1] + slots)
            sent = crafted.index_select(0, torch.from_numpy(places))
            updates.flatten(0, 1).index_copy_(0, targets, sent)
