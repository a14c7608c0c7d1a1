"""Sets of example numbers, from which batches are drawn."""

import numpy as np
import torch
from torch import Tensor

from double_oracle.arrays import Integers
from double_oracle.checking import Count, Natural
from double_oracle.luck import Luck
from double_oracle.settings import Settings


class Shards:
    def __init__(self, shards: list[Integers]) -> None:
        self.sizes = np.array([len(shard) for shard in shards])
        self.examples = np.concatenate(shards)
        self._starts = np.cumsum(self.sizes) - self.sizes

    def draw(
        self, shards: Integers, batch: int, luck: Luck, most: Integers | None = None
    ) -> Tensor:
        """Example numbers [episodes, n, batch] from `shards` [episodes, n].

        With replacement only from a shard that is smaller than the batch.
        most: [episodes], how many of each shard's first examples may be drawn.
        """
        sizes, widest = self.sizes[shards][..., None], max(batch, int(self.sizes.max()))
        sizes = sizes if most is None else np.minimum(sizes, most[:, None, None])
        keys = luck.uniform(shards.shape[1], widest)
        shuffled = np.where(np.arange(widest) < sizes, keys, 1).argpartition(batch - 1)[..., :batch]
        places = np.where(sizes < batch, (keys[..., :batch] * sizes).astype(np.int64), shuffled)
        return torch.from_numpy(self.examples[self._starts[shards][..., None] + places])


class GrowingPool(Settings, kind="GrowingPool"):
    """Limits the attacker's data while it trains: `first` examples, and `growth` more an episode.

    Outside training the pool is fully grown: `most` examples, or with None all its clients' data.
    """

    first: Count = 200
    growth: Natural = 80
    most: Count | None = None

    def validate(self) -> None:
        if self.most is not None and self.most < self.first:
            self.refuse("most", f"= {self.most} is below first = {self.first}.")

    def limit(self, whole: int) -> int:
        return min(whole, (self.most or whole) if self.growth else self.first)

    def sizes(self, episodes: Integers) -> Integers:
        return self.first + self.growth * episodes
