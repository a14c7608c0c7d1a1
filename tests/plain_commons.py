"""Harvest and Cleanup, one episode at a time, written from their rules.

`draws` gives the game's random numbers, so that the batched game can be compared step by step.
"""

import math

import numpy as np

from double_oracle.games.commons import Cleanup
from double_oracle.games.commons.codes import PALETTE

NAMES = ("floor", "wall", "apple", "river", "waste", "fining", "cleaning", "mate", "rival", "self")
COLOURS = dict(zip(NAMES, PALETTE, strict=True))
AHEAD = [(-1, 0), (0, 1), (1, 0), (0, -1)]


def shifted(cell, heading, ahead, right):
    (a, b), (c, d) = AHEAD[heading], AHEAD[(heading + 1) % 4]
    return cell[0] + ahead * a + right * c, cell[1] + ahead * b + right * d


class PlainCommons:
    """draws(purpose, count): the next uniform numbers of that stream."""

    def __init__(self, game, draws):
        self.game, self.draws = game, draws
        drawn = {(r, c): x for r, row in enumerate(game.rows) for c, x in enumerate(row)}
        self.open = {cell for cell, x in drawn.items() if x != "#"}
        self.sites, starts, self.river = ([c for c in drawn if drawn[c] == x] for x in "AP~")
        order = np.argsort(draws("places", len(starts)))
        self.at = [starts[i] for i in order[: game.residents + game.intruders]]
        self.headings = [0] * len(self.at)
        self.apples, self.waste, self.beams = set(self.sites), set(), {}
        if isinstance(game, Cleanup):
            order = np.argsort(draws("resource", len(self.river)))
            self.apples = set()
            self.waste = {self.river[i] for i in order[: math.ceil(0.47 * len(self.river))]}

    def step(self, actions):
        rewards = [0] * len(self.at)
        for agent in np.argsort(self.draws("order", len(self.at))):
            action = actions[agent]
            self.headings[agent] = (self.headings[agent] + (action == 6) - (action == 5)) % 4
            goal = shifted(self.at[agent], (self.headings[agent] + action) % 4, 1, 0)
            if action < 4 and goal in self.open and goal not in self.at:
                self.at[agent] = goal
        for agent, cell in enumerate(self.at):
            rewards[agent] += cell in self.apples
            self.apples.discard(cell)
        self.beams, cleaned = {}, set()
        for action, beam in ((7, "fining"), (8, "cleaning")):
            for agent in (i for i, x in enumerate(actions) if x == action):
                rewards[agent] -= beam == "fining"
                for lane in (-1, 0, 1):
                    for ahead in range(1, 6):
                        cell = shifted(self.at[agent], self.headings[agent], ahead, lane)
                        if cell not in self.open:
                            break
                        self.beams[cell] = beam
                        if cell in self.at:
                            rewards[self.at.index(cell)] -= 50 * (beam == "fining")
                            break
                        if beam == "cleaning" and cell in self.waste:
                            cleaned.add(cell)
                            break
        self.waste -= cleaned
        self.grow_orchard() if isinstance(self.game, Cleanup) else self.grow_near_apples()
        return rewards

    def grow_near_apples(self):
        before = set(self.apples)
        for (r, c), point in zip(self.sites, self.draws("growth", len(self.sites)), strict=True):
            if (r, c) not in before and (r, c) not in self.at:
                near = sum((r + i, c + j) in before for i in (-1, 0, 1) for j in (-1, 0, 1))
                if point < (0, 0.005, 0.02, 0.05)[min(near, 3)]:
                    self.apples.add((r, c))

    def grow_orchard(self):
        dirty = len(self.waste) / len(self.river)
        for site, point in zip(self.sites, self.draws("growth", len(self.sites)), strict=True):
            if site not in self.at and point < 0.05 * max(0, 1 - dirty / 0.4):
                self.apples.add(site)
        clean = [x for x in self.river if x not in self.waste and x not in self.at]
        (whether,), (which,) = self.draws("growth", 1), self.draws("growth", 1)
        if dirty < 0.4 and whether < 0.5 and clean:
            self.waste.add(clean[int(which * len(clean))])

    def window(self, agent):
        span = range(-self.game.sight, self.game.sight + 1)
        cells = [[shifted(self.at[agent], self.headings[agent], -i, j) for j in span] for i in span]
        return np.array([[COLOURS[self.shown(cell, agent)] for cell in row] for row in cells])

    def shown(self, cell, viewer):
        if cell in self.at:
            other, residents = self.at.index(cell), self.game.residents
            if other == viewer:
                return "self"
            return "mate" if (other < residents) == (viewer < residents) else "rival"
        if cell not in self.open:
            return "wall"
        if cell in self.apples or cell in self.waste:
            return "apple" if cell in self.apples else "waste"
        return self.beams.get(cell) or ("river" if cell in self.river else "floor")
