"""An experiment's settings: everything that decides a run's result."""

import re
import warnings
from collections.abc import Sequence
from typing import Annotated, Literal, get_args

from double_oracle.base.checking import Bounds, Count, Natural, NonNegative, Positive, Quick, Share
from double_oracle.base.errors import Caution
from double_oracle.base.luck import derive
from double_oracle.base.settings import Settings
from double_oracle.base.sides import Side
from double_oracle.core.game import Auditable, Game
from double_oracle.core.oracle import Oracle
from double_oracle.core.strategy import Strategy
from double_oracle.meta_solvers import MetaSolver, Nash
from double_oracle.psro.jobs import Afresh, Scheme
from double_oracle.results.sampling import Even, Sampling
from double_oracle.solvers import Selection

# The forms of attacker that a suite can make for a defence.
NewForm = Literal["usual", "fitted", "tuned", "learned"]


class Suite(Settings, kind="Suite", yields=True):
    """Turns on the full search for a worst case, in which attackers race by successive halving.

    Each stage of the race doubles the episodes played, up to the experiment's `cell_episodes` plus
    its `trial_episodes`.

    first_episodes: every attacker plays so many, or a quarter of `cell_episodes` if that is more.
    survivors: the largest share of the attackers that goes on to the next stage.
    confidence: an attacker also drops out once it is less harmful than the leader with this
        one-sided confidence.
    finalists: `survivors` never cuts the race below so many attackers, and so many of the most
        harmful ones are measured on held-out episodes.
    promise: in a game with attacks of its own, those play the first stage before anything is tuned
        or learned. A tuner or a learner then stops early if its best constant does less than this
        share of the leader's harm. With 0 they all run to their end.
    most_episodes: ends the race sooner, for a game whose attackers are slow.
    forms: the attackers to make. "tuned" tunes those of "usual" and "fitted" that are listed too.
    most_fitted: tries only so many of the game's fitted attacks, which come strongest first.
    fitted_matching: tries only the fitted attacks whose whole names match this regular expression.
    """

    first_episodes: Annotated[int, Bounds(least=2), Quick(2)] = 4
    survivors: Share = 0.33
    confidence: Annotated[float, Bounds(least=0.5, most=0.9999)] = 0.99
    finalists: Annotated[Count, Quick(2)] = 3
    promise: Share = 0.33
    most_episodes: Annotated[int, Bounds(least=2)] | None = None
    forms: tuple[NewForm, ...] = get_args(NewForm)
    most_fitted: Count | None = None
    fitted_matching: str | None = None

    def validate(self) -> None:
        try:
            re.compile(self.fitted_matching or "")
        except re.error as error:
            self.refuse("fitted_matching", f"is no regular expression: {error}.")
        if "tuned" in self.forms and not {"usual", "fitted"} & set(self.forms):
            self.refuse("forms", "has 'tuned', but nothing to tune. Add 'usual' or 'fitted'.")


class Escalation(Settings, kind="Escalation", yields=True):
    """Spends on learners only when cheap searches stop gaining, and then on the full suite.

    Each side has a ladder: its cheap searches, then its learner, which is the experiment's oracle,
    and for the attacker at last the experiment's suite. No rung answers one mixture twice. A side
    whose oracle is None has no ladder.

    defender, attacker: each side's cheap searches, the cheapest first.
    learners_first: whether the learners answer the opening strategies, before any cheap search.
    cheap_epochs: after so many epochs of cheap searches in a row, the learners get a turn.
    attacker_learns: whether the attacker's learner has a rung of its own. The full suite trains it
        in any case. It keeps its rung if there is no suite, or if the game is general-sum.
    """

    defender: tuple[Oracle, ...] = ()
    attacker: tuple[Oracle | Suite, ...] = ()
    learners_first: bool = False
    cheap_epochs: Annotated[Count, Quick(1)] = 6
    attacker_learns: bool = True

    def searches(self, side: Side) -> Sequence[Oracle | Suite]:
        return self.defender if side is Side.DEFENDER else self.attacker


# An interval needs at least two episodes.
Sample = Annotated[int, Bounds(least=2)]


class Experiment(Settings, kind="Experiment"):
    """The settings of one run, and the root of every config.

    defender, attacker: each side's oracle. With None, that side keeps its opening strategies.
    trained_defences: oracles whose responses to the opening attackers come first among the opening
        defenders. The first of them is then the opening defence.
    scheme: how responses build on earlier ones.
    candidates: how many responses a side trains at once, from different seeds. The best is tried.
    escalation: the cheap searches that come before the oracles. With None, both oracles respond in
        every epoch, and the suite waits for the final evaluation.
    by_products: how many strategies a search may add besides its response, if they gain: a
        learner's constant, or a suite's next most harmful attackers.
    also_assumed: an attacker that is fitted in the loop also expects so many of the defender's
        strategies from outside the mixture that it was fitted to, at tiny weights.
    recommend: the last "equilibrium", or the "best" of all equilibria and single strategies.
    extra_searches: for how many candidates for the "best" defence a worst case may be searched,
        besides the opening defence and the last equilibrium.
    suite: the full search for the worst case. With None, the final evaluation tries only the known
        attackers and one new learner. An audit always uses a suite.
    tuner: the oracle with which a suite tunes the strength of each scripted or fitted attack.
    sampling: which cells get all of `cell_episodes`.
    selection: which equilibrium to report when there are several.
    epochs: the most epochs, counting the first, which holds only the opening strategies.
    threshold: a response is admitted when it gains more than this, in units of payoff.
    patience: stop after this many epochs in a row in which neither side gains. None never does.
    time_limit: seconds, after which no new epoch starts. The final measurement comes on top.
    cell_episodes, trial_episodes, final_episodes: for a cell of the payoff matrix, for a
        response's gain, and for each figure of the final evaluation.
    resamples: the number of bootstrap copies of the empirical game behind its intervals.
    """

    game: Game
    defender: Oracle | None
    attacker: Oracle | None
    trained_defences: tuple[Oracle, ...] = ()
    scheme: Scheme = Afresh()
    candidates: Annotated[Count, Quick(2)] = 1
    escalation: Escalation | None = None
    by_products: Natural = 0
    also_assumed: Natural = 0
    recommend: Literal["equilibrium", "best"] = "equilibrium"
    extra_searches: Annotated[Natural, Quick(1)] = 1
    suite: Suite | None = None
    tuner: Oracle | None = None
    meta_solver: MetaSolver = Nash()
    sampling: Sampling = Even()
    selection: Selection = "first"
    seed: Natural = 0
    epochs: Annotated[Count, Quick(2)] = 10
    threshold: NonNegative = 0.0
    patience: Count | None = 2
    time_limit: Positive | None = None
    cell_episodes: Annotated[Sample, Quick(4)] = 32
    trial_episodes: Annotated[Sample, Quick(4)] = 64
    final_episodes: Annotated[Sample, Quick(8)] = 128
    resamples: Annotated[int, Bounds(least=40), Quick(40)] = 200

    @property
    def oracles(self) -> dict[Side, Oracle]:
        oracles = {Side.DEFENDER: self.defender, Side.ATTACKER: self.attacker}
        return {
            side: x for side, x in oracles.items() if x is not None and self.game.takes_part(side)
        }

    def opening(self, side: Side) -> Sequence[Strategy]:
        """Returns the opening strategies of a side that need no training."""
        seed = derive(self.seed, "opening", side)
        return self.scheme.opening(self.game, side, self.oracles.get(side), seed)

    def validate(self) -> None:
        for side in Side:
            if not self.game.opening(side):
                self.refuse("game", f"has no opening strategy for the {side}.")
        for side, oracle in self.oracles.items():
            oracle.check(self.game, side)
        for oracle in self.trained_defences:
            oracle.check(self.game, Side.DEFENDER)
        for side in self.oracles:
            for search in self.escalation.searches(side) if self.escalation else ():
                if isinstance(search, Oracle):
                    search.check(self.game, side)
        if self.also_assumed and not isinstance(self.game, Auditable):
            self.refuse("also_assumed", f"needs fitted attacks, and {self.game.name} has none.")
        for setting in self.scheme.RESETS:
            if getattr(self, setting) != (default := getattr(Experiment, setting)):
                object.__setattr__(self, setting, default)
                text = f"Experiment.{setting} does not go with {self.scheme.kind}, and is left out."
                warnings.warn(text, Caution, stacklevel=1)
        for setting in self.scheme.EXCLUDES:
            if getattr(self, setting) != getattr(Experiment, setting):
                self.refuse(
                    setting,
                    f"does not go with the scheme {self.scheme.kind}. Leave it at its default, "
                    "or choose another scheme.",
                )
