"""What an audit found about one defence. Reports read it without torch."""

from collections.abc import Mapping
from dataclasses import field
from typing import Literal

from double_oracle.base.arrays import Floats
from double_oracle.base.settings import Settings
from double_oracle.results.record import (
    Caveat,
    Estimate,
    FloorResult,
    MatchupResult,
    Member,
    ThreatModel,
)

# What an audit measures on held-out episodes besides its worst case: only what the warnings need,
# every attacker on a few episodes, or also each family's most harmful member on all of them.
Detail = Literal["brief", "table", "full"]


class Family(Settings, kind="AttackFamily", configurable=False, yields=True):
    """The variants of one attack, for which the most harmful on the validation episodes stands.

    attack, form: that variant's keys in `Audit.attacks`.
    adaptive: whether it was fitted to the defence or learned against it.
    """

    attack: str
    form: str
    adaptive: bool


class Audit(Settings, kind="Audit", configurable=False, yields=True):
    """The result of auditing one defence with one seed. Every figure is on held-out episodes.

    attacks: by attack and then by form: "usual", "fitted", "tuned", "learned" or "known". A brief
        audit holds only the few that its search measured.
    episodes: how many lie behind each attack's figure, by attack and form.
    final_episodes: how many were asked for each main figure.
    families: by their names in words.
    usual_worst: the worst of the scripted attacks at their usual strengths. A brief audit has none.
    strata: the payoff in each episode behind "unattacked" and "worst_case", for each member of
        the defence. `weights` are those of the members.
    tried: how many different attackers raced, by form.
    suite, floor, floor_result, payoff_parts: as in a run's final evaluation.
    general_sum: whether the two payoffs' sum varied, so that a hostile attacker may harm itself.
    setting: the game's own sentences on what was simulated.
    raced_on: the data on which the worst attacker was chosen, in a game that has test data.
    """

    defence: Member
    attacks: Mapping[str, Mapping[str, MatchupResult]]
    episodes: Mapping[tuple[str, str], int]
    final_episodes: int = 0
    families: Mapping[str, Family] = field(default_factory=dict)
    unattacked: MatchupResult | None
    usual_worst: MatchupResult | None
    worst_case: MatchupResult
    strata: Mapping[str, tuple[Floats, ...]] = field(default_factory=dict)
    weights: tuple[float, ...] = (1.0,)
    tried: Mapping[str, int] = field(default_factory=dict)
    suite: str
    floor: Estimate | None
    floor_result: FloorResult | None = None
    payoff_parts: tuple[str, ...] = ()
    threat_model: ThreatModel
    warnings: tuple[Caveat, ...]
    general_sum: bool
    setting: str = ""
    raced_on: Literal["validation", "test"] | None = None

    @property
    def is_exact(self) -> bool:
        """Whether the payoffs were computed, so that each is a single sample."""
        return {len(x) for x in self.strata.get("worst_case", ())} == {1}
