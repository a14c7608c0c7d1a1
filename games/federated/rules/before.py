"""Steps that change the updates before another rule sees them."""

from collections.abc import Mapping

import torch
from torch import Tensor

from double_oracle.checking import Positive

from ..tactics import Knobs, within
from .base import Rule, Server


class Clipped(Rule, kind="Clipped"):
    """Scales each update down to at most `norm`, over the whole model, and then applies `rule`."""

    KNOBS = ("norm",)
    rule: Rule
    norm: Positive = 1.0

    def check(self, clients: int) -> None:
        self.rule.check(clients)

    def aggregate(self, updates: Tensor, knobs: Knobs, server: Server) -> Tensor:
        limit = torch.as_tensor(knobs["norm"]).to(updates)[:, None, None]
        lengths = torch.linalg.vector_norm(updates, dim=2, keepdim=True)
        scales = torch.where(lengths > limit, limit / lengths, 1)
        return self.rule.aggregate(updates * scales, within(knobs, "rule"), server)

    @property
    def label(self) -> str:
        return f"clipped-{self.rule.label}"

    def words(self, knobs: Mapping[str, str]) -> str:
        return f"{self.rule.words(within(knobs, 'rule'))}, after clipping to {knobs['norm']}"
