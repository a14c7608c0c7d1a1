"""What the clients learn. Rules and attacks see it only as vectors of weights and updates."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar, Self

import numpy as np
from torch import Tensor

from double_oracle.base.arrays import Floats, Integers
from double_oracle.base.errors import UserError
from double_oracle.base.luck import Luck, derive
from double_oracle.base.memory import Need
from double_oracle.base.settings import Settings
from double_oracle.core.game import States, Vectors

from .data import Examples
from .layers import Layer
from .pool import Pool
from .stamp import Stamp
from .triggers import Trigger

# A larger model's updates are compared on a random sample of this many coordinates.
_MOST_COORDINATES = 100_000


class Cohort:
    """The clients of one batch of episodes. A task with stateful clients subclasses it."""

    def __init__(self, federation: "Federation") -> None:
        self._federation = federation

    def updates(
        self, weights: Tensor, clients: Integers, luck: Luck
    ) -> tuple[Tensor, Mapping[str, Tensor]]:
        """Returns one round's `client_updates`, and any measures of them for the reports."""
        return self._federation.client_updates(weights, clients, luck), {}


class Federation(ABC):
    """A task whose data are partitioned among the clients. Weights are [episodes, parameters].

    rate: the learning rate of every step that these methods take.
    steps_a_round: the number of local steps that an honest client takes in a round.
    root_steps: the number of steps that the server takes for its root update.
    last_layer: where the model's output layer lies among the parameters.
    layers: where each parameter lies.
    state_names: the dimensions of a client's states, if it acts in an environment.
    sized_by: the settings that decide the model's size, for a message about memory.
    classes: how many there are, if the clients hold labelled examples.
    stamp: the trigger, in a game with a backdoor.
    """

    fingerprint: str
    rate: float
    steps_a_round: int = 1
    root_steps: int = 1
    last_layer: slice
    layers: tuple[Layer, ...]
    state_names: tuple[str, ...] = ()
    sized_by: tuple[str, ...] = ()
    classes: int = 0
    stamp: Stamp | None = None

    @abstractmethod
    def initial(self, luck: Luck) -> Tensor:
        """Returns freshly initialised weights."""

    @abstractmethod
    def client_updates(
        self, weights: Tensor, clients: Integers, luck: Luck, *, flipped: bool = False
    ) -> Tensor:
        """Returns what honest `clients` [episodes, n] would send: [episodes, n, parameters].

        flipped: the clients train on flipped labels or negated rewards.
        """

    @abstractmethod
    def root_update(self, weights: Tensor, luck: Luck, *, guessed: bool = False) -> Tensor:
        """Returns the server's own update on its root data set: [episodes, parameters].

        guessed: as many of the attacker's own examples stand in for the root data set.
        """

    @abstractmethod
    def root_loss(self, weights: Tensor, *, guessed: bool = False) -> Tensor:
        """Returns the loss on the data that `root_update` uses: [episodes]."""

    @abstractmethod
    def proxy_update(self, weights: Tensor, luck: Luck) -> Tensor:
        """Returns one step on the Byzantine clients' pooled data: [episodes, parameters]."""

    @abstractmethod
    def proxy_fit(self, weights: Tensor, luck: Luck) -> tuple[Tensor, Tensor]:
        """Returns the loss and the score on a batch of the pooled data: [episodes] each."""

    @abstractmethod
    def score(self, weights: Tensor, *, test: bool) -> Tensor:
        """Returns the accuracy or return on the validation or the test data: [episodes]."""

    @abstractmethod
    def loss(self, weights: Tensor, *, test: bool) -> Tensor:
        """Returns the loss on the validation or the test data: [episodes]."""

    def root_step(self, weights: Tensor, luck: Luck, *, guessed: bool = False) -> Tensor:
        """Returns one step of fine-tuning on the root data set: [episodes, parameters]."""
        return self.root_update(weights, luck, guessed=guessed)

    def root_activity(self, weights: Tensor, *, guessed: bool = False) -> tuple[Layer, Tensor]:
        """Returns `Network.activity` on the root data set, for pruning."""
        raise UserError("this task trains no classifier.")

    def pool(self, *, true_root: bool = False) -> Pool:
        """Returns the attacker's examples and the model. Only a `DIFFERENTIABLE` task needs it."""
        raise NotImplementedError

    def client_batches(self, clients: Integers, luck: Luck) -> Examples:
        """Draws a batch [clients, examples, ...] of each one's shard. Backdoor attacks need it."""
        raise NotImplementedError

    def with_trigger(self, trigger: Trigger, target: int) -> Self:
        """Returns the federation with a `stamp`. Only a task with labelled examples needs it."""
        raise NotImplementedError

    def attack_success(self, weights: Tensor, patterns: Tensor | None, *, test: bool) -> Tensor:
        """Returns the share of triggered inputs of other classes that get the target: [episodes].

        patterns: [episodes, places], the trigger's values if they are not its own.
        """
        raise NotImplementedError

    def proxy_success(self, weights: Tensor, patterns: Tensor | None, luck: Luck) -> Tensor:
        """Returns the attack success on a batch of the pooled data: [episodes]."""
        raise NotImplementedError

    def on(self, device: str) -> Self:
        """Returns the federation with its data on the device. By default it stays on the CPU."""
        return self

    def memory_needs(self, episodes: int, per_round: int) -> Iterable[Need]:
        """States what the clients' work in a round takes, apart from their updates."""
        return ()

    def cohort(self, episodes: int) -> Cohort:
        return Cohort(self)

    def client_name(self, client: int) -> str:
        return str(client)

    def label_counts(self) -> Integers | None:
        """Returns the label counts [clients, classes], or None if the clients hold no labels."""
        return None

    def client_vectors(self, clients: int, weights: Tensor, seed: int) -> dict[str, Vectors]:
        """Returns each client's label shares and update, for measuring heterogeneity.

        Each comes with two samples for the noise floor: the labels are resampled from the same
        shares, and the updates are computed on two batches.
        """
        rng, found = np.random.default_rng(derive(seed, "vectors")), {}
        if (counts := self.label_counts()) is not None:
            sizes = counts[:clients].sum(axis=1)
            shares = counts[:clients] / sizes[:, None]
            first, second = rng.multinomial(sizes, shares, (2, clients)) / sizes[:, None]
            found["labels"] = Vectors(shares, first, second, shares=True)
        count = min(len(weights), _MOST_COORDINATES)
        places = np.sort(rng.choice(len(weights), count, replace=False))

        def update(client: int, purpose: str) -> Floats:
            luck = Luck(derive(seed, purpose), [client])
            sent = self.client_updates(weights[None], np.array([[client]]), luck)
            if not sent.isfinite().all():
                raise UserError(f"Under this policy, client {client}'s update is not finite.")
            return np.asarray(sent[0, 0].numpy()[places])

        first = np.array([update(client, "first") for client in range(clients)])
        second = np.array([update(client, "second") for client in range(clients)])
        note = (
            "This floor is another batch from the same shard. So small shards that differ only "
            "by chance count as unlike, as they look to the server."
        )
        return found | {"updates": Vectors(first, first, second, False, note if found else "")}

    def walk(self, weights: Tensor, client: int, luck: Luck) -> States:
        """Returns the states that a policy visits, in one episode for each random stream.

        Only a federation with `state_names` needs it.
        """
        raise NotImplementedError

    def while_attacker_trains(self) -> Self:
        """Returns a federation whose episode numbers count the attacker's training episodes."""
        return self


class Task(Settings, ABC):
    """The learning problem that the clients solve together.

    MEASURES: what a payoff may measure. FLIPS: what a flipping attack inverts.
    DIFFERENTIABLE: whether the clients hold examples, on which an attacker can take gradients.
    """

    MEASURES: ClassVar[tuple[str, ...]] = ("accuracy", "loss")
    FLIPS: ClassVar[str] = "labels"
    DIFFERENTIABLE: ClassVar[bool] = False

    @abstractmethod
    def deal(self, clients: int, malicious: int) -> Federation:
        """Partitions the data among the clients, of which the first `malicious` are Byzantine."""

    def with_data_seed(self, seed: int) -> Self:
        """Returns the task with another partition of its data, if it has any to vary."""
        return self

    def root_cautions(self) -> Iterator[str]:
        """Yields warnings for the figures that depend on the root update."""
        yield from ()
