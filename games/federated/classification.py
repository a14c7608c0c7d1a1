"""Federated training of a classifier."""

import copy
import warnings
from collections.abc import Callable, Iterator
from typing import Annotated, Self

import numpy as np
import torch
from torch import Tensor

from double_oracle.base.arrays import Integers
from double_oracle.base.checking import Count, Natural, Positive, Quick
from double_oracle.base.errors import Caution, UserError
from double_oracle.base.luck import Luck
from double_oracle.base.memory import Need, named

from .data import ByClient, Dataset, Examples, Iid, SmallMnist, Split
from .input_forms import network_for
from .layers import Layer
from .models import Mlp, Model
from .pool import Pool
from .shards import GrowingPool, Shards
from .stamp import Stamp
from .task import Federation, Task
from .triggers import Trigger

# The most examples, summed over episodes, that are measured at once. One episode may hold more.
_MEASURED_AT_ONCE = 1 << 20


class Classification(Task, kind="Classification"):
    """Federated classification: each honest client sends `local_steps` SGD steps on its own shard.

    `deal_seed` partitions the training data into the server's root data set, the validation data
    and the clients' shards. None of them overlap. It also draws `ByClient`'s Byzantine clients.

    root_steps: the steps of the server's root update, each on the whole root data set. None takes
        as many as a client, as FLTrust prescribes.
    test_size: how many test examples the final evaluation uses. None uses all of them.
    standardise: whether the model gets standardised inputs. With None it does, unless it fails on
        them and runs on the inputs as given, as an embedding of tokens does.
    """

    DIFFERENTIABLE = True

    data: Dataset = SmallMnist()
    model: Model = Mlp()
    split: Split | ByClient = Iid()
    batch_size: Count = 32
    learning_rate: Positive = 0.2
    local_steps: Count = 1
    root_steps: Count | None = 1
    attacker_batch_size: Count = 64
    pool: GrowingPool | None = None
    root_size: Count = 100
    validation_size: Annotated[Count, Quick(300)] = 300
    test_size: Count | None = None
    deal_seed: Natural = 0
    standardise: bool | None = None

    # A module is tried with gradients as it is built, whatever mode the caller is in.
    @torch.enable_grad()
    def deal(self, clients: int, malicious: int) -> "Classifiers":
        return Classifiers(self, clients, malicious)

    def with_data_seed(self, seed: int) -> Self:
        return self.replace(deal_seed=self.deal_seed + seed)

    def root_cautions(self) -> Iterator[str]:
        if self.root_steps == 1 < self.local_steps:
            yield (
                f"The clients take {self.local_steps} local steps, but the server's root update "
                "is one step. FLTrust, the floor and other uses of that update therefore learn "
                "too slowly. Set Classification.root_steps = None, for as many steps as a client."
            )


class Classifiers(Federation):
    def __init__(self, task: Classification, clients: int, malicious: int) -> None:
        data, rng = task.data.load(), np.random.default_rng(task.deal_seed)
        task.split.check(data, clients, malicious)
        total, reserved = len(data.train.labels), task.root_size + task.validation_size
        if total - reserved < clients:
            task.refuse(
                "validation_size",
                f"and root_size take {reserved} of the {total} training examples, which leaves "
                f"some of the {clients} clients with no data. Lower one of the three.",
            )
        servers, dealt, shards, self._names = task.split.partition(data, reserved, clients, rng)
        root, validation = np.split(servers, [task.root_size])
        self.shards = Shards(shards)
        pool = self.shards.examples[: self.shards.sizes[:malicious].sum()]
        # Restoring the shuffled order makes every prefix a fair sample of the attacker's data.
        pool = dealt[np.isin(dealt, pool)]
        self.proxy = Shards([pool[: task.pool.limit(len(pool))] if task.pool else pool])

        self.network, data = network_for(task.model, data, task.standardise)
        _check_batches(task, self.network.smallest_batch)
        self.task, self.train, self.test, self.classes = task, data.train, data.test, data.classes
        if task.test_size is not None:
            chosen = rng.permutation(len(data.test.labels))[: task.test_size]
            self.test = data.test.take(torch.from_numpy(chosen))
        self.root = data.train.take(torch.from_numpy(root))
        self.guessed_root = data.train.take(torch.from_numpy(self.proxy.examples[: task.root_size]))
        self.validation = data.train.take(torch.from_numpy(validation))
        self.fingerprint, self.rate = data.fingerprint(), task.learning_rate
        self.last_layer, self.layers = self.network.last_layer, self.network.layers
        self.sized_by = task.model.sized_by
        self.steps_a_round, self.root_steps = task.local_steps, task.root_steps or task.local_steps
        self._growing: GrowingPool | None = None
        # The triggered validation data and test data, without the target class.
        self._triggered: tuple[Examples, ...] = ()

    def with_trigger(self, trigger: Trigger, target: int) -> Self:
        twin = copy.copy(self)
        twin.stamp = stamp = Stamp(trigger, target, self.train.inputs)
        for name, (inputs, labels) in (("validation", self.validation), ("test", self.test)):
            if not (others := labels != target).any():
                raise UserError(
                    f"Every {name} example has the class Backdoor.target = {target}, so attack "
                    f"success cannot be measured. Raise Classification.{name}_size."
                )
            twin._triggered += (Examples(*(x[0] for x in stamp.aimed(inputs[others][None]))),)
        return twin

    def on(self, device: str) -> Self:
        twin = copy.copy(self)
        for name in ("train", "test", "root", "guessed_root", "validation"):
            setattr(twin, name, getattr(self, name).to(device))
        twin.network, twin.stamp = self.network.on(device), self.stamp and self.stamp.on(device)
        twin._triggered = tuple(x.to(device) for x in self._triggered)
        return twin

    def memory_needs(self, episodes: int, per_round: int) -> Iterator[Need]:
        task, inputs = self.task, self.train.inputs[0].nbytes
        examples = {"batch_size": per_round * task.batch_size}
        if len(self.proxy.examples):
            examples["attacker_batch_size"] = task.attacker_batch_size
        for setting, count in examples.items():
            size = episodes * count * (8 + inputs + 4 * self.network.activations)
            yield Need(size, "a round's batches", (*named(task, setting), *self.sized_by), "device")

    def initial(self, luck: Luck) -> Tensor:
        return self.network.initial(luck).to(self.train.inputs.device)

    def client_updates(
        self, weights: Tensor, clients: Integers, luck: Luck, *, flipped: bool = False
    ) -> Tensor:
        inputs, labels = self.train
        source = Examples(inputs, self.classes - 1 - labels if flipped else labels)
        numbers = self.shards.draw(clients, self.task.batch_size, luck)
        updates = self.network.drawn_updates(weights, source, numbers, self.rate, luck)
        for step in range(1, self.task.local_steps):
            # The clients' weights differ from here on, so only the episodes stay batched.
            numbers = self.shards.draw(clients, self.task.batch_size, luck)
            for slot in range(clients.shape[1]):
                local_weights, own = weights + updates[:, slot], numbers[:, slot, None]
                updates[:, slot] += self._step(local_weights, source, own, luck.fork(step, slot))
        return updates

    def root_update(self, weights: Tensor, luck: Luck, *, guessed: bool = False) -> Tensor:
        update = self.root_step(weights, luck, guessed=guessed)
        for step in range(1, self.root_steps):
            update += self.root_step(weights + update, luck.fork(step), guessed=guessed)
        return update

    def root_step(self, weights: Tensor, luck: Luck, *, guessed: bool = False) -> Tensor:
        root = self.guessed_root if guessed else self.root
        everything = torch.arange(len(root.labels)).expand(len(weights), 1, -1)
        return self._step(weights, root, everything, luck)

    def root_activity(self, weights: Tensor, *, guessed: bool = False) -> tuple[Layer, Tensor]:
        return self.network.activity(weights, (self.guessed_root if guessed else self.root).inputs)

    def root_loss(self, weights: Tensor, *, guessed: bool = False) -> Tensor:
        if guessed:
            inputs, labels = self.guessed_root
            # Batch normalisation needs two examples, and the attacker may have only one.
            calibration = inputs.expand(max(2, len(inputs)), *inputs.shape[1:])
            return _loss(self.network.logits(weights, inputs[None], calibration), labels[None])
        return self._measure(_loss, weights, self.root)

    def proxy_update(self, weights: Tensor, luck: Luck) -> Tensor:
        return self._step(weights, self.train, self._proxy_batch(luck), luck)

    def proxy_fit(self, weights: Tensor, luck: Luck) -> tuple[Tensor, Tensor]:
        if not len(self.proxy.examples):
            return weights.new_zeros(len(weights)), weights.new_zeros(len(weights))
        inputs, labels = (x[:, 0] for x in self.train.take(self._proxy_batch(luck)))
        logits = self._proxy_logits(weights, inputs)
        return _loss(logits, labels), _accuracy(logits, labels)

    def proxy_success(self, weights: Tensor, patterns: Tensor | None, luck: Luck) -> Tensor:
        assert self.stamp is not None
        if not len(self.proxy.examples):
            return weights.new_zeros(len(weights))
        inputs, labels = (x[:, 0] for x in self.train.take(self._proxy_batch(luck)))
        aimed, others = self.stamp.aimed(inputs, patterns), labels != self.stamp.target
        hits = _hits(self._proxy_logits(weights, aimed.inputs), aimed.labels)
        return (hits & others).sum(dim=1) / others.sum(dim=1).clamp(min=1)

    def client_batches(self, clients: Integers, luck: Luck) -> Examples:
        return self.train.take(self.shards.draw(clients[:, None], self.task.batch_size, luck)[:, 0])

    def pool(self, *, true_root: bool = False) -> Pool:
        return Pool(
            network=self.network,
            train=self.train,
            numbers=self.proxy.examples,
            batch_size=self.task.attacker_batch_size,
            growing=self._growing,
            client_batch_size=self.task.batch_size,
            root=self.root if true_root else self.guessed_root,
            stamp=self.stamp,
        )

    def score(self, weights: Tensor, *, test: bool) -> Tensor:
        return self._measure(_accuracy, weights, self.test if test else self.validation)

    def attack_success(self, weights: Tensor, patterns: Tensor | None, *, test: bool) -> Tensor:
        inputs, labels = aimed = self._triggered[test]
        if patterns is None:
            return self._measure(_accuracy, weights, aimed)
        assert self.stamp is not None
        together, shares = max(1, _MEASURED_AT_ONCE // inputs.numel()), []
        for some, own in zip(*(torch.split(x, together) for x in (weights, patterns)), strict=True):
            triggered = self.stamp.put_on(inputs[None], own)
            shares.append(_accuracy(self.network.logits(some, triggered, self.root.inputs), labels))
        return torch.cat(shares)

    def loss(self, weights: Tensor, *, test: bool) -> Tensor:
        return self._measure(_loss, weights, self.test if test else self.validation)

    def client_name(self, client: int) -> str:
        return self._names[client]

    def label_counts(self) -> Integers:
        labels = self.train.labels.numpy()[self.shards.examples]
        shards = np.split(labels, np.cumsum(self.shards.sizes)[:-1])
        return np.array([np.bincount(x, minlength=self.classes) for x in shards])

    def while_attacker_trains(self) -> Self:
        twin = copy.copy(self)
        twin._growing = self.task.pool
        return twin

    def _step(self, weights: Tensor, source: Examples, numbers: Tensor, luck: Luck) -> Tensor:
        return self.network.drawn_updates(weights, source, numbers, self.rate, luck)[:, 0]

    def _measure(
        self, measure: Callable[[Tensor, Tensor], Tensor], weights: Tensor, examples: Examples
    ) -> Tensor:
        inputs, labels = (x[None] for x in examples)
        groups = torch.split(weights, max(1, _MEASURED_AT_ONCE // labels.shape[1]))
        logits = (self.network.logits(group, inputs, self.root.inputs) for group in groups)
        return torch.cat([measure(x, labels) for x in logits])

    def _proxy_logits(self, weights: Tensor, inputs: Tensor) -> Tensor:
        # Batch normalisation needs two examples, and the attacker may have only one.
        own = self.guessed_root.inputs if len(self.guessed_root.inputs) > 1 else inputs[0]
        return self.network.logits(weights, inputs, own)

    def _proxy_batch(self, luck: Luck) -> Tensor:
        pool = np.zeros((len(luck), 1), dtype=np.int64)
        most = self._growing.sizes(luck.episodes) if self._growing else None
        return self.proxy.draw(pool, self.task.attacker_batch_size, luck, most)


def _check_batches(task: Classification, smallest: int) -> None:
    problem = f"is too small: the model's normalisation layers need {smallest} examples or more."
    for name in ("batch_size", "root_size"):
        if getattr(task, name) < smallest:
            task.refuse(name, f"= {getattr(task, name)} {problem}")
    # A game in which no attack trains on that batch is still sound.
    if task.attacker_batch_size < smallest:
        text = f"Classification.attacker_batch_size = {task.attacker_batch_size} {problem}"
        warnings.warn(f"{text} Attacks that train on it will be weak.", Caution, stacklevel=1)


def _loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Returns the mean cross-entropy of logits [episodes, classes, n] for labels [..., n]."""
    truth = labels.expand(len(logits), -1).unsqueeze(1)
    return -logits.log_softmax(dim=1).gather(1, truth).mean(dim=(1, 2))


def _accuracy(logits: Tensor, labels: Tensor) -> Tensor:
    return _hits(logits, labels).sum(dim=1).double() / labels.shape[-1]


def _hits(logits: Tensor, labels: Tensor) -> Tensor:
    """Returns whether each example's class alone has the top logit. Ties and NaN are wrong."""
    truth = labels.expand(len(logits), -1).unsqueeze(1)
    others = logits.scatter(1, truth, -torch.inf).amax(dim=1, keepdim=True)
    return (logits.gather(1, truth) > others)[:, 0]
