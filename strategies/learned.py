"""What a learner leaves behind."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from torch import Tensor

from double_oracle.control import Control
from double_oracle.luck import Luck
from double_oracle.strategy import Observation, Policy, Strategy, View

# Maps an observation to choices [episodes, seats, ...] in a control's space.
Chooser = Callable[[Observation], Tensor]


class Learned(Strategy, ABC):
    """A trained policy for all the seats of a side.

    habits: what it chose against the opponent that it was trained on, in words.
    """

    control: Control
    habits: str = "untrained"

    @abstractmethod
    def chooser(self, luck: Luck) -> Chooser: ...

    def start(self, luck: Luck) -> Policy:
        choose = self.chooser(luck)
        return lambda view: self.control.apply(choose(sight_of(view, self.control)))

    def describe(self) -> str:
        return f"{self.label.upper()} policy: {self.habits}"


def sight_of(view: View, control: Control) -> Observation:
    """The observation, without a mask that is not about the control's choices."""
    seen = view.observation
    return seen if control.masked else seen._replace(mask=None)
