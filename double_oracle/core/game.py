"""The interface of a game, and the optional ones for exact payoffs, attack suites and clients."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import numpy as np
from torch import Tensor

from double_oracle.base.arrays import Floats, Integers
from double_oracle.base.luck import Luck
from double_oracle.base.memory import Need, named
from double_oracle.base.settings import Settings
from double_oracle.base.sides import Side, accept_names
from double_oracle.core.control import Control, Direct
from double_oracle.core.mixture import Mixture
from double_oracle.core.spaces import Seats
from double_oracle.core.strategy import Action, Observation, Strategy
from double_oracle.results.empirical import Choices
from double_oracle.results.record import ThreatModel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A figure, or an animation as bytes [frames, height, width, 3].
Picture: TypeAlias = "Figure | np.ndarray"


class Step(NamedTuple):
    """The rewards and the terminations of one step, for a batch of episodes.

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
    """The state of a batch of episodes in play: a vectorised environment for both sides."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        accept_names(cls)

    @abstractmethod
    def observe(self, side: Side) -> Observation:
        """Returns a side's observation. It may never be called, so it must change no state."""

    @abstractmethod
    def step(self, actions: Mapping[Side, Action]) -> Step:
        """Plays one step. Both sides always act, and the game ignores a seat that has no turn."""

    def defenders_choices(self, defence: Strategy) -> Choices | None:
        """Sums up what the defence chose in these finished episodes, for a picture of it."""
        return None

    def cautions(self) -> Iterable[str]:
        """Returns warnings about these finished episodes, which are shown beside their figures.

        Equal warnings are shown once, so they should hold no counts.
        """
        return ()


class Game(Settings, ABC):
    """An immutable, picklable description of a game. Only three methods must be written."""

    HEADING = "games"

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        accept_names(cls)

    @abstractmethod
    def seats(self, side: Side) -> Seats:
        """Returns a side's number of agents, and their observation and action spaces."""

    @abstractmethod
    def opening(self, side: Side) -> Sequence[Strategy]:
        """Returns a side's initial population. The first defender is the opening defence."""

    @abstractmethod
    def start(self, luck: Luck) -> Episodes:
        """Starts one episode on each stream of `luck`, which must be the only source of chance."""

    def controls(self, side: Side) -> Sequence[Control]:
        """Returns the action parameterisations among which a learner of this side may choose."""
        action = self.seats(side).action
        return [] if action is None else [Direct(action=action)]

    def configured_controls(self, side: Side) -> Sequence[Control]:
        """Returns the controls that settings give. A run warns if no learner can use one."""
        return ()

    def takes_part(self, side: Side) -> bool:
        """Whether the side has anything to decide. If it does not, its oracle is left unused."""
        return True

    def yardsticks(self, side: Side) -> Sequence[Strategy]:
        """Returns scripted baselines, measured beside responses. Only a suite can admit one."""
        return ()

    def check(self, side: Side, strategy: Strategy) -> None:
        """Raises UserError if a strategy made for the same seats cannot be played here."""

    def rehearse(self, players: Iterable[Strategy | Control]) -> None:
        """Tries the user's own code in these players before they play, and raises or warns.

        Unlike `check`, it may run that code, and is not called when a saved run is only opened.
        """

    def memory_needs(self, episodes: int) -> Iterable[Need]:
        """States what a batch of so many episodes takes, so that too much is refused early."""
        return ()

    def passive(self) -> Strategy | None:
        """Returns the attacker who does not attack, if there is one."""
        return None

    def held_out(self) -> Self:
        """Returns the game on its test data, if it has any. Final results are measured there."""
        return self

    def with_data_seed(self, seed: int) -> Self:
        """Returns the game with its training data dealt anew, for one of an audit's seeds.

        With 0 it is the game itself. The test data must stay apart from any training data.
        """
        return self

    def appraise(self, defence: Strategy) -> Mapping[str, float]:
        """Returns named metrics in [0, 1] for a defence on the test data, such as its accuracy."""
        return {}

    def practice(self, side: Side) -> Self:
        """Returns the game in which `side` trains. Its episodes are numbered in training order."""
        return self

    def sparring_partner(self, opponent: Mixture) -> Mixture:
        """Returns what an oracle trains against when it is asked to respond to this opponent."""
        return opponent

    def on(self, device: str) -> Self:
        """Returns a copy that computes on that device. Observations and actions stay on the CPU."""
        return self

    def load(self) -> str:
        """Reads and checks the game's data, and returns their fingerprint."""
        return ""

    def pictures(self, players: Mapping[Side, Strategy], seed: int) -> Mapping[str, Picture]:
        """Returns named pictures of these two mixtures at play, for TensorBoard and the report."""
        return {}

    @property
    def name(self) -> str:
        """The name that saved strategies carry. A game of another name refuses them."""
        return self.kind or type(self).__name__

    @property
    def payoff_name(self) -> str:
        """What the defender's payoff is, in a few words."""
        return "payoff"

    @property
    def payoff_parts(self) -> Sequence[str]:
        """Names the measures of which the payoff is made. Held-out tables show them too."""
        return ()

    @property
    def shifted(self) -> bool:
        """Whether the test data differ in distribution, so that attackers are chosen on them."""
        return False

    @property
    def horizon(self) -> int | None:
        """The number of steps in an episode, if it is known. A run estimates its time from it."""
        return None

    @property
    def batch_size(self) -> int:
        """How many episodes are best played at once."""
        return 256


def load_once(game: Game, loaded: list[Game]) -> Game:
    """Returns the equal game in `loaded`. Without one, this game loads its data and joins them."""
    if game not in loaded:
        game.load()
        loaded.append(game)
    return loaded[loaded.index(game)]


def curves_need(owner: Settings, steps: str, episodes: int) -> Need:
    """Returns what a batch's measures take, a tensor for each step. `steps` names that setting."""
    size = getattr(owner, steps) * (300 + 4 * episodes)
    return Need(size, "the measures of every step", named(owner, steps))


class ExactGame(Game, ABC):
    """A game whose payoffs and best responses are computed, so a run logs the true NashConv.

    Both methods take any strategy of the game, learned ones and mixtures included.
    """

    @abstractmethod
    def expected(self, players: Mapping[Side, Strategy]) -> tuple[float, float]:
        """Returns the defender's and the attacker's expected payoffs."""

    @abstractmethod
    def best_response(self, side: Side, opponent: Strategy, *, spiteful: bool = False) -> Strategy:
        """Returns an exact best response. A `spiteful` one minimises the opponent's payoff."""

    def nash_conv(self, players: Mapping[Side, Strategy]) -> float:
        """Returns NashConv, the sum of both sides' gains by their best responses."""
        total = -sum(self.expected(players))
        for side in Side:
            best = self.best_response(side, players[side.other])
            total += self.expected({**players, side: best})[side.player]
        return max(total, 0.0)


def misnamed_parts(game: Game, measures: Collection[str]) -> str | None:
    """Says what is wrong with the game's `payoff_parts`, given the names of its measures."""
    parts = game.payoff_parts
    if isinstance(parts, str) or len(set(parts)) < len(parts):
        return f"payoff_parts must be a list of different measures' names, not {parts!r}."
    if parts and isinstance(game, ExactGame):
        return "payoff_parts must be empty in an exact game, whose runs take no measures."
    if missing := [x for x in parts if x not in measures]:
        known = ", ".join(map(repr, measures)) or "none"
        return f"payoff_parts names {missing[0]!r}, which is no measure. Its steps give {known}."
    return None


class ScriptedAttack(NamedTuple):
    """An attack at its usual strength, and the control that tunes its strength, if there is one."""

    usual: Strategy
    strength: Control | None


class AttackTraits(NamedTuple):
    """What the warnings and an audit's report need to know about an attacker.

    fitted: it queries an assumed defence. Any other attacker treats the defence as a black box.
    informed: it uses more than its own data.
    family: the attack's name in a paper, which its variants share. With "" each has its own label.
    """

    fitted: bool
    informed: bool
    family: str = ""


class Auditable(Game, ABC):
    """A game that adds its own suite of attacks to the search for a worst case."""

    @abstractmethod
    def scripted_attacks(self) -> Sequence[ScriptedAttack]:
        """Returns the attacks that are the same against every defence."""

    @abstractmethod
    def defence(self, named: Settings) -> Strategy:
        """Returns the strategy for what --defence named. Raises UserError if it is no defence."""

    def fitted_attacks(self, defence: Strategy) -> Sequence[ScriptedAttack]:
        """Returns the adaptive attacks for this defence or mixture, the most promising first."""
        return ()

    def traits(self, attacker: Strategy) -> AttackTraits:
        return AttackTraits(fitted=False, informed=False)

    def threat_model(self, defence: Strategy) -> ThreatModel:
        """Returns the assumptions about this defence's attacker, and the attacks left out."""
        return ThreatModel()

    def describe_setting(self) -> str:
        """States in whole sentences what is simulated, for the method in an audit's report."""
        return ""

    def floor(self) -> Strategy | None:
        """Returns the defence that ignores everything that an attacker can touch, if any."""
        return None

    def floor_attacker(self) -> Strategy | None:
        """Returns the attacker that the floor meets: one that does whatever harm is left to do."""
        return self.passive()

    @property
    def suite_name(self) -> str:
        """The name and version of the game's suite of attacks."""
        return "custom"


class States(NamedTuple):
    """The states that some episodes visited.

    values: [visits, dimensions].
    times: [visits], the steps since the start of each visit's episode.
    """

    values: np.ndarray
    times: Integers


class Vectors(NamedTuple):
    """A vector for each client, [clients, size], by which clients can be compared.

    first, second: two estimates of the same vectors, which differ by sampling error alone.
    shares: whether each vector is a distribution.
    note: what a reader must know about that sampling error.
    """

    values: Floats
    first: Floats
    second: Floats
    shares: bool
    note: str = ""


class WithClients(Game, ABC):
    """A game whose clients learn one policy or model, which is a vector of weights."""

    @abstractmethod
    def client_names(self) -> Sequence[str]: ...

    @abstractmethod
    def policy(self, seed: int, *, trained: bool) -> np.ndarray:
        """Returns the weights at the start or at the end of an episode without attack."""

    @abstractmethod
    def vectors(self, policy: np.ndarray, seed: int, clients: int) -> Mapping[str, Vectors]:
        """Returns named vectors, such as updates, for comparing the first `clients` clients."""

    @abstractmethod
    def state_names(self) -> Sequence[str]:
        """Names the dimensions of a client's state. Clients that learn from data have none."""

    @abstractmethod
    def walk(self, policy: np.ndarray, client: int, luck: Luck) -> States:
        """Plays one episode of that client's own environment on each stream of `luck`."""
