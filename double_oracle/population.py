"""Both sides' named strategies."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence

from double_oracle.mixture import Mixture
from double_oracle.record import Member
from double_oracle.settings import Settings
from double_oracle.sides import Side
from double_oracle.strategy import Strategy


class Entry(Settings, kind="Entry", configurable=False):
    """A strategy with its side, and a name that is unique there."""

    side: Side
    name: str
    strategy: Strategy

    @property
    def member(self) -> Member:
        return Member(name=self.name, description=self.strategy.describe())


class Population:
    """Each side's strategies, in the order of the payoff matrix."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries = tuple(entries)
        self._by_side = {side: [x for x in self.entries if x.side is side] for side in Side}

    def __getitem__(self, side: Side) -> list[Entry]:
        return self._by_side[side]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self[Side.DEFENDER]), len(self[Side.ATTACKER])

    def plus(self, entries: Iterable[Entry]) -> "Population":
        return Population((*self.entries, *entries))

    def strategies(self, side: Side) -> tuple[Strategy, ...]:
        return tuple(entry.strategy for entry in self[side])

    def named(self, side: Side, name: str, strategy: Strategy) -> Entry:
        """An entry that could join: its name is numbered if it is taken."""
        return Entry(side=side, name=unique(name, {x.name for x in self[side]}), strategy=strategy)

    def adding(self, side: Side, name: str, strategy: Strategy) -> "Population":
        return self.plus([self.named(side, name, strategy)])

    def including(self, side: Side, name: str, strategy: Strategy) -> "Population":
        """With this strategy added, unless an equal one is there."""
        return self if strategy in self.strategies(side) else self.adding(side, name, strategy)

    def joined_by(self, side: Side, strategies: Iterable[Strategy]) -> "Population":
        """Including each under its label."""
        grown = self
        for strategy in strategies:
            grown = grown.including(side, strategy.label, strategy)
        return grown

    def naming(self, side: Side, strategies: Sequence[Strategy]) -> list[Entry]:
        """Each under its name here, or under the one that it would get by joining."""
        grown = self.joined_by(side, strategies)
        return [grown[side][grown.strategies(side).index(x)] for x in strategies]

    def mixture(self, side: Side, weights: Collection[float]) -> Mixture:
        """Weights from an earlier epoch cover only the strategies of that time."""
        return Mixture.of(side, self.strategies(side)[: len(weights)], weights)

    def mixtures(self, weights: Mapping[Side, Collection[float]]) -> dict[Side, Mixture]:
        return {side: self.mixture(side, weights[side]) for side in Side}


def entries_of(side: Side, strategies: Iterable[Strategy]) -> list[Entry]:
    """Each named after its label."""
    population = Population()
    for strategy in strategies:
        population = population.adding(side, strategy.label, strategy)
    return population[side]


def unique(name: str, taken: Collection[str]) -> str:
    options = itertools.chain([name], (f"{name}.{number}" for number in itertools.count(2)))
    return next(option for option in options if option not in taken)
