"""What a side gains by leaving an equilibrium."""

from collections.abc import Iterable, Mapping

from double_oracle.arrays import Floats
from double_oracle.jobs import Play
from double_oracle.lab import Lab
from double_oracle.sides import Side
from double_oracle.strategy import Strategy

Deviation = tuple[Side, Strategy]


def play_deviations(
    lab: Lab,
    stage: str,
    equilibrium: Mapping[Side, Strategy],
    deviations: Iterable[Deviation],
    seed: int,
    episodes: int,
) -> tuple[Floats, dict[Deviation, Floats]]:
    """The equilibrium's payoffs [2, episodes], and each deviation's gain in the same episodes."""

    def play(name: str, players: Mapping[Side, Strategy]) -> Play:
        return Play(name=name, players=players, seed=seed, episodes=range(episodes))

    plays: dict[Deviation | None, Play] = {None: play("the equilibrium", equilibrium)}
    for side, strategy in deviations:
        name = f"the {side}'s {strategy.label} against the equilibrium"
        plays[side, strategy] = play(name, {**equilibrium, side: strategy})
    samples = lab.play(stage, plays)
    payoffs = samples[None].payoffs
    return payoffs, {key: (x.payoffs - payoffs)[key[0].player] for key, x in samples.items() if key}
