"""FLTrust, which weighs updates by their agreement with the server's own data."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from double_oracle.arrays import Floats

from ..geometry import beside, blocks, lengths_of
from ..tactics import Knobs
from .base import Rule, Server


class FLTrust(Rule, kind="FLTrust"):
    """Trusts each update by its cosine to the root update, if positive (Cao et al. 2021).

    The result is the trust-weighted mean of the updates, each rescaled to the root update's
    length. With no trust there is no step.
    """

    def aggregate(self, updates: Tensor, knobs: Knobs, server: Server) -> Tensor:
        root = server.root_update
        root_length, lengths = lengths_of(root[:, None]), lengths_of(updates)
        sums = updates.new_zeros(lengths.shape, dtype=torch.float64)
        for episode, span, block in blocks(updates):
            sums[episode] += block @ root[episode, span].double()
        products = sums.cpu().numpy()
        # A ruined model has no finite root update, and so trusts nobody.
        ruined = ~np.isfinite(root_length[:, 0])
        root_length[ruined] = products[ruined] = 0
        trust = _ratio(np.maximum(products, 0), lengths * root_length)
        weights = _ratio(trust * root_length, lengths * trust.sum(axis=1, keepdims=True))
        # The weight that stretches a tiny update can overflow float32.
        result, factors = torch.empty_like(updates[:, 0]), beside(weights, updates)
        for episode, span, block in blocks(updates):
            result[episode, span] = factors[episode] @ block
        return result

    def words(self, knobs: Mapping[str, str]) -> str:
        return "FLTrust"


def _ratio(top: Floats, bottom: Floats) -> Floats:
    """0 where `bottom` is."""
    ratio: Floats = np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)
    return ratio
