"""How the server aggregates a round's updates."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from double_oracle.checking import Count, Natural, Positive

from .geometry import squared_distances, weighted_sum
from .tactics import Knobs, Tactic, within


class Rule(Tactic, ABC):
    @abstractmethod
    def aggregate(self, updates: Tensor, knobs: Knobs) -> Tensor:
        """[episodes, clients, parameters] to [episodes, parameters], leaving `updates` as it is.

        Every update is finite. Since others were dropped, there may be fewer clients than the
        rule was checked for, though at least one.
        """

    def check(self, clients: int) -> None:
        """Refuses settings that are impossible with so many clients a round."""


class Krum(Rule, kind="Krum"):
    """Keeps the update closest to its n - f - 2 nearest others (Blanchard et al. 2017).

    With `keep` above 1 it is Multi-Krum, which averages the best few. `f` counts the attackers
    within a round, not in the whole federation.
    """

    KNOBS = ("f", "keep")
    f: Natural = 2
    keep: Count = 1

    def check(self, clients: int) -> None:
        if 2 * self.f + 3 > clients:
            self.refuse(
                "f",
                f"= {self.f} needs 2f + 3 = {2 * self.f + 3} clients a round, but "
                f"Federated.per_round is {clients}. Lower f or raise per_round.",
            )
        if self.keep > clients:
            self.refuse(
                "keep", f"= {self.keep} is more than Federated.per_round, which is {clients}."
            )

    def aggregate(self, updates: Tensor, knobs: Knobs) -> Tensor:
        n = updates.shape[1]
        f = np.minimum(knobs["f"], max(0, (n - 3) // 2))
        keep = np.minimum(knobs["keep"], n)[:, None]
        # Each sorted row starts with the update's distance to itself, which is 0.
        nearest = np.sort(squared_distances(updates), axis=2)
        scores = np.where(np.arange(n) <= (n - f - 2)[:, None, None], nearest, 0).sum(axis=2)
        ranks = scores.argsort(axis=1, kind="stable").argsort(axis=1)
        return weighted_sum(updates, (ranks < keep) / keep)

    @property
    def label(self) -> str:
        return "krum" if self.keep == 1 else "multi-krum"

    def words(self, knobs: Mapping[str, str]) -> str:
        if knobs["keep"] == "1":
            return f"Krum with f = {knobs['f']}"
        return f"Multi-Krum with f = {knobs['f']}, keeping {knobs['keep']}"


class Clipped(Rule, kind="Clipped"):
    """Scales each update down to at most `norm`, over the whole model, and then applies `rule`."""

    KNOBS = ("norm",)
    rule: Rule
    norm: Positive = 1.0

    def check(self, clients: int) -> None:
        self.rule.check(clients)

    def aggregate(self, updates: Tensor, knobs: Knobs) -> Tensor:
        limit = torch.as_tensor(knobs["norm"]).to(updates)[:, None, None]
        lengths = torch.linalg.vector_norm(updates, dim=2, keepdim=True)
        scales = torch.where(lengths > limit, limit / lengths, 1)
        return self.rule.aggregate(updates * scales, within(knobs, "rule"))

    @property
    def label(self) -> str:
        return f"clipped-{self.rule.label}"

    def words(self, knobs: Mapping[str, str]) -> str:
        return f"{self.rule.words(within(knobs, 'rule'))}, after clipping to {knobs['norm']}"
