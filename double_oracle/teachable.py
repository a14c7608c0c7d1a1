"""Strategies that can go on learning within an episode, from what a game tells them."""

from abc import ABC, abstractmethod

from torch import Tensor

from double_oracle.strategy import Observation, Strategy


class Pupil(ABC):
    """One seat's policy over discrete options. Each episode of the batch learns on its own."""

    @abstractmethod
    def chances(self, seen: Observation) -> Tensor:
        """[episodes, options]. Is called once a step."""

    @abstractmethod
    def reinforce(self, choices: Tensor, rates: Tensor) -> None:
        """Makes `choices` [episodes] likelier for what was last seen.

        rates: [episodes]. An unexpected choice gains about this much in its logit.
        """

    @abstractmethod
    def forget(self, shares: Tensor) -> None:
        """Takes back these shares [episodes] of all that was learned."""

    @abstractmethod
    def frozen(self, episode: int) -> "Teachable":
        """A new strategy, which starts as that episode's policy stands now."""


class Teachable(Strategy, ABC):
    @abstractmethod
    def pupil(self, episodes: int) -> Pupil:
        """What it learns never changes this strategy."""
