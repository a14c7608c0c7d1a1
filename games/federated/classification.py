"""Federated training of a classifier."""

import numpy as np
import torch
from torch import Tensor

from double_oracle.arrays import Integers
from double_oracle.checking import Count, Natural, Positive
from double_oracle.luck import Luck

from .data import Dataset, Examples, SmallMnist
from .models import Mlp, Model
from .task import Federation, Task


class Classification(Task, kind="Classification"):
    """Each honest client sends one SGD step on a batch from its own shard.

    The training data are dealt, by `deal_seed`, into the server's root set, the validation data
    and equal iid shards. None of them overlap.
    """

    data: Dataset = SmallMnist()
    model: Model = Mlp()
    batch_size: Count = 32
    learning_rate: Positive = 0.2
    attacker_batch_size: Count = 64
    root_size: Count = 100
    validation_size: Count = 300
    deal_seed: Natural = 0

    def deal(self, clients: int, malicious: int) -> "Classifiers":
        return Classifiers(self, clients, malicious)


class Classifiers(Federation):
    def __init__(self, task: Classification, clients: int, malicious: int) -> None:
        data = task.data.load()
        total, reserved = len(data.train.labels), task.root_size + task.validation_size
        if total - reserved < clients:
            task.refuse(
                "validation_size",
                f"and root_size take {reserved} of the {total} training examples, which leaves "
                f"some of the {clients} clients with no data. Lower one of the three.",
            )
        order = np.random.default_rng(task.deal_seed).permutation(total)
        root, validation, dealt = np.split(order, [task.root_size, reserved])
        self.task, self.train, self.test = task, data.train, data.test
        self.fingerprint = data.fingerprint()
        self.network = task.model.build(tuple(data.train.inputs.shape[1:]), data.classes)
        self.root = data.train.take(torch.from_numpy(root))
        self.validation = data.train.take(torch.from_numpy(validation))
        self.shards = Shards(np.array_split(dealt, clients))
        self.proxy = Shards([dealt[: self.shards.sizes[:malicious].sum()]])

    def initial(self, luck: Luck) -> Tensor:
        return self.network.initial(luck)

    def client_updates(self, weights: Tensor, clients: Integers, luck: Luck) -> Tensor:
        batches = self.train.take(self.shards.draw(clients, self.task.batch_size, luck))
        return self.network.sgd_updates(weights, batches, self.task.learning_rate)

    def root_update(self, weights: Tensor) -> Tensor:
        batches = Examples(*(x.expand(len(weights), 1, *x.shape) for x in self.root))
        return self.network.sgd_updates(weights, batches, self.task.learning_rate)[:, 0]

    def root_loss(self, weights: Tensor) -> Tensor:
        return _loss(self.network.logits(weights, self.root.inputs[None]), self.root.labels[None])

    def proxy_update(self, weights: Tensor, luck: Luck) -> Tensor:
        return self.network.sgd_updates(weights, self._proxy_batch(luck), self.task.learning_rate)[
            :, 0
        ]

    def proxy_fit(self, weights: Tensor, luck: Luck) -> tuple[Tensor, Tensor]:
        if not len(self.proxy.examples):
            return weights.new_zeros(len(weights)), weights.new_zeros(len(weights))
        inputs, labels = (x[:, 0] for x in self._proxy_batch(luck))
        logits = self.network.logits(weights, inputs)
        return _loss(logits, labels), _accuracy(logits, labels)

    def score(self, weights: Tensor, *, test: bool) -> Tensor:
        inputs, labels = self.test if test else self.validation
        return _accuracy(self.network.logits(weights, inputs[None]), labels[None])

    def _proxy_batch(self, luck: Luck) -> Examples:
        pool = np.zeros((len(luck), 1), dtype=np.int64)
        return self.train.take(self.proxy.draw(pool, self.task.attacker_batch_size, luck))


class Shards:
    """Sets of example numbers, from which batches are drawn."""

    def __init__(self, shards: list[Integers]) -> None:
        self.sizes = np.array([len(shard) for shard in shards])
        self.examples = np.concatenate(shards)
        self._starts = np.cumsum(self.sizes) - self.sizes

    def draw(self, shards: Integers, batch: int, luck: Luck) -> Tensor:
        """Example numbers [episodes, n, batch] from `shards` [episodes, n].

        With replacement only from a shard that is smaller than the batch.
        """
        sizes, widest = self.sizes[shards][..., None], max(batch, int(self.sizes.max()))
        keys = luck.uniform(shards.shape[1], widest)
        shuffled = np.where(np.arange(widest) < sizes, keys, 1).argpartition(batch - 1)
        places = np.where(
            sizes < batch, (keys[..., :batch] * sizes).astype(np.int64), shuffled[..., :batch]
        )
        return torch.from_numpy(self.examples[self._starts[shards][..., None] + places])


def _loss(logits: Tensor, labels: Tensor) -> Tensor:
    """logits: [episodes, classes, examples]. labels: [episodes or 1, examples]."""
    truth = labels.expand(len(logits), -1).unsqueeze(1)
    return -logits.log_softmax(dim=1).gather(1, truth).mean(dim=(1, 2))


def _accuracy(logits: Tensor, labels: Tensor) -> Tensor:
    """An example is right when its class alone has the top logit, so ties and NaN are wrong."""
    truth = labels.expand(len(logits), -1).unsqueeze(1)
    others = logits.scatter(1, truth, -torch.inf).amax(dim=1, keepdim=True)
    return (logits.gather(1, truth) > others).sum(dim=(1, 2)).double() / labels.shape[1]
