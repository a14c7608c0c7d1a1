"""A game of one's own: each night a guard and a thief both pick one of some sites.

python run_do.py --config examples/patrol.gin --import examples/patrol.py
"""

import torch

import double_oracle as do

GUARD, THIEF = do.Side


class Patrol(do.Game, kind="Patrol"):
    """The thief takes a site's worth, unless the guard is there and catches him."""

    worths: tuple[float, ...] = (1.0, 2.0, 3.0)
    catching: float = 0.8
    nights: do.Count = 4

    def seats(self, side):
        # Each sees where the other was last night, and how many nights have passed.
        sites = len(self.worths)
        return do.Seats(observation=do.Box(shape=(sites + 1,)), action=do.Discrete(size=sites))

    def opening(self, side):
        return [do.RandomPlay(space=self.seats(side).action)]

    def start(self, luck):
        return Nights(self, luck)


class Nights(do.Episodes):
    """A batch of episodes. Each tensor starts with [episodes, seats], and a side has one seat."""

    def __init__(self, game, luck):
        self.game, self.luck, self.night = game, luck, 0
        self.last = {side: torch.zeros(len(luck), 1, len(game.worths)) for side in do.Side}

    def observe(self, side):
        progress = torch.full((len(self.luck), 1, 1), self.night / self.game.nights)
        return do.Observation(torch.cat([self.last[side.other], progress], dim=2))

    def step(self, actions):
        worths = torch.tensor(self.game.worths)
        alert = torch.from_numpy(self.luck.uniform(1) < self.game.catching)
        caught = alert & (actions[GUARD] == actions[THIEF])
        loot = worths[actions[THIEF]] * ~caught
        self.last = {side: torch.eye(len(worths))[actions[side]] for side in do.Side}
        self.night += 1
        return do.Step(
            rewards={GUARD: -loot, THIEF: loot},
            done=torch.full((len(self.luck),), self.night >= self.game.nights),
            measures={"caught": caught[:, 0].float()},
        )


if __name__ == "__main__":
    do.check_game(Patrol())
    print("Patrol keeps the contract.")
