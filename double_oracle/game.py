"""What a game must offer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import numpy as np
from torch import Tensor

from double_oracle.control import Control, Direct
from double_oracle.luck import Luck
from double_oracle.settings import Settings
from double_oracle.sides import Side, accept_names
from double_oracle.spaces import Seats
from double_oracle.strategy import Action, Observation, Strategy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A figure, or an animation as bytes [frames, height, width, 3].
Picture: TypeAlias = "Figure | np.ndarray"


class Step(NamedTuple):
    """What came of one step.

    rewards: by side, [episodes, seats]. A side's payoff is their sum over seats and steps.
    done: [episodes], bool. A finished episode stays in the batch, and is ignored from then on.
    truncated: [episodes], bool. Those of `done` that a time limit cut short; a learner values
        them by their next observation.
    measures: the game's own figures for the reports, [episodes] each.
    """

    rewards: Mapping[Side, Tensor]
    done: Tensor
    truncated: Tensor | None = None
    measures: Mapping[str, Tensor] = {}


class Episodes(ABC):
    """A batch of episodes in play."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        accept_names(cls)

    @abstractmethod
    def observe(self, side: Side) -> Observation:
        """Is called only when a strategy looks, so it must not change what happens."""

    @abstractmethod
    def step(self, actions: Mapping[Side, Action]) -> Step:
        """Both sides always act. The game ignores a seat whose turn it is not."""


class Game(Settings, ABC):
    """An immutable, picklable description of a game. Only three methods must be written."""

    HEADING = "games"

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        accept_names(cls)

    @abstractmethod
    def seats(self, side: Side) -> Seats: ...

    @abstractmethod
    def opening(self, side: Side) -> Sequence[Strategy]:
        """The strategies that a run starts with. The first defender is the opening defence."""

    @abstractmethod
    def start(self, luck: Luck) -> Episodes:
        """One episode for each stream of `luck`, which is the only source of chance."""

    def controls(self, side: Side) -> Sequence[Control]:
        """The ways a learner may play this side. It chooses among those that it supports."""
        action = self.seats(side).action
        return [] if action is None else [Direct(action=action)]

    def takes_part(self, side: Side) -> bool:
        """A side that does not has nothing to learn, and its oracle is left unused."""
        return True

    def yardsticks(self, side: Side) -> Sequence[Strategy]:
        """Scripted strategies that are measured beside every response, and never admitted."""
        return ()

    def check(self, side: Side, strategy: Strategy) -> None:
        """Raises UserError if a strategy made for the same seats cannot be played here."""

    def passive(self) -> Strategy | None:
        """The attacker who does not attack, if there is one."""
        return None

    def held_out(self) -> Self:
        """The game as the final report measures it: on its test data, if it has any."""
        return self

    def appraise(self, defence: Strategy) -> Mapping[str, float]:
        """Shares in [0, 1] that sum up a defence on the test data, such as its accuracy there."""
        return {}

    def practice(self, side: Side) -> Self:
        """The game as `side` meets it in training, where episodes are numbered as they come."""
        return self

    def on(self, device: str) -> Self:
        """Computing on that device, if it can. What it shows and takes stays on the CPU."""
        return self

    def load(self) -> str:
        """Reads and checks the game's data, and returns their fingerprint."""
        return ""

    def pictures(self, players: Mapping[Side, Strategy], seed: int) -> Mapping[str, Picture]:
        """The game's own drawings of how these two play it, by name, for TensorBoard."""
        return {}

    @property
    def name(self) -> str:
        """Saved strategies carry it, and are refused by a game of another name."""
        return self.kind or type(self).__name__

    @property
    def payoff_name(self) -> str:
        """What the defender's payoff is, in a few words."""
        return "payoff"

    @property
    def shifted(self) -> bool:
        """Whether its test data may favour another attacker, who is then chosen on them too."""
        return False

    @property
    def horizon(self) -> int | None:
        """The steps in an episode, if they are known. A run estimates its time from them."""
        return None

    @property
    def batch_size(self) -> int:
        """How many episodes are best played at once."""
        return 256
