"""A game for audits, in which every figure has a closed form."""

import numpy as np
import torch
from toy_games import ATTACKER, DEFENDER, Scripted, shown

from double_oracle.base.errors import UserError
from double_oracle.core.game import AttackTraits, Auditable, ScriptedAttack, Step
from double_oracle.core.spaces import Box, Seats
from double_oracle.core.strategy import Strategy
from double_oracle.results.record import ThreatModel

# Every episode that starts notes itself here, and first calls whatever waits in EVENTS.
PLAYED, EVENTS = [], []
CONFIG = """
Experiment.game = @ToyWalls()
Experiment.defender = None
Experiment.attacker = None
Experiment.suite = @Suite()
Experiment.cell_episodes = 8
Experiment.trial_episodes = 8
Experiment.final_episodes = 16
"""


class Wall(Strategy, kind="ToyWall"):
    height: float = 1.0

    def start(self, luck):
        return lambda view: torch.full((len(luck), 1, 1), self.height, dtype=torch.float64)

    @property
    def label(self):
        return "wall"

    def describe(self):
        return f"the wall of height {self.height:g}"


class Blow(Strategy, kind="ToyBlow"):
    name: str
    share: float

    def start(self, luck):
        return lambda view: torch.full((len(luck), 1, 1), self.share, dtype=torch.float64)

    @property
    def label(self):
        return self.name


IDLE = Blow(name="no-attack", share=0)
FLOOR = Wall(height=0)


def payoff(height, share=1.0, force=1.0, deal=0):
    """The expected payoff. The planner has the share 1."""
    return 0.6 + 0.01 * deal if height == 0 else 1 - share * force / height + 0.01 * deal * height


class Walls(Auditable, kind="ToyWalls"):
    """Each episode adds the same noise to every pair's payoff."""

    force: float = 1.0
    noise: float = 0.002
    weather: str = "dry"
    deal: int = 0

    def seats(self, side):
        return Seats(observation=Box(shape=(1,)), action=None)

    def opening(self, side):
        return [Wall(height=2) if side is DEFENDER else IDLE]

    def start(self, luck):
        def script():
            seen = shown(torch.zeros(len(luck)))
            actions = yield seen, None
            height, share = (float(actions[side][0]) for side in (DEFENDER, ATTACKER))
            while EVENTS and EVENTS[0](height, self):
                EVENTS.pop(0)
            PLAYED.append((height, self.force, self.deal, luck.seed, share, int(luck.episodes[0])))
            kept = payoff(height, share, self.force, self.deal) + self.noise * luck.normal(1)
            kept, done = torch.tensor(np.array(kept)), torch.ones(len(luck), dtype=torch.bool)
            yield seen, Step({DEFENDER: kept, ATTACKER: -kept}, done)

        return Scripted(script())

    def with_data_seed(self, seed):
        return self.replace(deal=self.deal + seed)

    def passive(self):
        return IDLE

    def scripted_attacks(self):
        shares = {"no-attack": 0, "poke-soft": 0.1, "poke-hard": 0.3, "shove": 0.2}
        return [ScriptedAttack(Blow(name=x, share=y), None) for x, y in shares.items()]

    def fitted_attacks(self, defence):
        shares = {"look-ahead": 0.5, "planner": 1.0}
        return [ScriptedAttack(Blow(name=x, share=y), None) for x, y in shares.items()]

    def traits(self, attacker):
        family = "Poke" if attacker.name.startswith("poke") else ""
        return AttackTraits(fitted=attacker.share >= 0.5, informed=False, family=family)

    def threat_model(self, defence):
        sentences = f"The ram has a force of {self.force:g} of 9. The ground is {self.weather}."
        sentences += " Its top is out of reach." * (getattr(defence, "height", 0) == 3)
        return ThreatModel(description=sentences, not_tried=("ladders",))

    def defence(self, named):
        if not isinstance(named, Wall):
            raise UserError(f"{named.kind} is no wall.")
        return named

    def floor(self):
        return FLOOR

    @property
    def suite_name(self):
        return "walls-1"

    @property
    def payoff_name(self):
        return "grain kept"
