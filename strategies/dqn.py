"""Double deep Q-learning (van Hasselt, Guez and Silver 2016)."""

import torch
from torch import Tensor

from double_oracle.checking import Positive, Share
from double_oracle.control import Control
from double_oracle.spaces import Discrete
from double_oracle.strategy import Observation

from .adam import Adam
from .constant import Constant
from .experience import Chooser, Transitions
from .networks import Perceptrons
from .off_policy import Agent, Neural, OffPolicy

# How far ahead, in scaled reward, the starting constant's Q-value begins.
_HEAD_START = 0.1


class Greedy(Neural, kind="Greedy", configurable=False):
    """Takes the legal option with the highest Q-value."""

    @property
    def label(self) -> str:
        return "dqn"

    def chooser(self) -> Chooser:
        network, masked = self.network.function(), self.control.masked
        return lambda seen: _best(network(seen.features), seen.mask if masked else None)


class DQN(OffPolicy, kind="DQN"):
    """Epsilon falls linearly from `first_epsilon` to `last_epsilon` over the `exploring` share."""

    SPACES = (Discrete,)

    first_epsilon: Share = 1.0
    last_epsilon: Share = 0.03
    exploring: Share = 0.5
    gradient_norm: Positive = 10.0

    def agent(
        self, inputs: int, control: Control, start: Constant | None, generator: torch.Generator
    ) -> Agent:
        return _DQNAgent(self, inputs, control, start, generator)


class _DQNAgent(Agent):
    def __init__(
        self,
        settings: DQN,
        inputs: int,
        control: Control,
        start: Constant | None,
        generator: torch.Generator,
    ) -> None:
        self.settings, self.control, self.generator = settings, control, generator
        space = control.space
        assert isinstance(space, Discrete)
        # Duelling heads (Wang et al. 2016): the first output is a value that all options share.
        # What is learned about a state then moves them together, and leaves their order alone.
        self.network = Perceptrons((inputs, *settings.hidden, 1 + space.size), generator)
        if start is not None:
            self.network.start_at(_HEAD_START * (torch.arange(-1, space.size) == int(start.choice)))
        self.target = self.network.copy()
        self.optimiser = Adam(self.network.weights, settings.learning_rate)

    def explore(self, seen: Observation, progress: float) -> Tensor:
        settings = self.settings
        left = 1 - progress / settings.exploring if progress < settings.exploring else 0
        epsilon = settings.last_epsilon + left * (settings.first_epsilon - settings.last_epsilon)
        seats = seen.features.shape[:2]
        values = _values(self.network, seen.features.flatten(2).flatten(0, 1)).view(*seats, -1)
        at_random = torch.rand(*seats, 1, generator=self.generator) < epsilon
        noise = torch.rand(values.shape, generator=self.generator)
        return _best(torch.where(at_random, noise, values), seen.mask)

    def update(self, batch: Transitions, progress: float) -> None:
        with torch.no_grad():
            best = _best(_values(self.network, batch.next_features), batch.next_masks)
            later = _values(self.target, batch.next_features).gather(1, best[:, None])[:, 0]
            targets = batch.rewards + batch.discounts * later
        values = _values(self.network, batch.features).gather(1, batch.choices[:, None])[:, 0]
        gradient = self.network.gradient(torch.nn.functional.huber_loss(values, targets))
        self.optimiser.step(gradient * (self.settings.gradient_norm / gradient.norm()).clamp(max=1))
        self.target.follow(self.network, self.settings.target_rate)

    def freeze(self) -> Greedy:
        """The heads are summed, so that the saved network gives plain Q-values."""
        frozen = self.network.freeze()
        matrix, bias = frozen.matrices[-1], frozen.biases[-1]
        network = frozen.replace(
            matrices=(*frozen.matrices[:-1], matrix[:, :1] + matrix[:, 1:]),
            biases=(*frozen.biases[:-1], bias[:1] + bias[1:]),
        )
        return Greedy(control=self.control, network=network)


def _values(network: Perceptrons, features: Tensor) -> Tensor:
    """Q-values [batch, options]."""
    outputs = network(features)[0]
    return outputs[:, :1] + outputs[:, 1:]


def _best(values: Tensor, mask: Tensor | None) -> Tensor:
    return (values if mask is None else values.masked_fill(~mask, -torch.inf)).argmax(dim=-1)
