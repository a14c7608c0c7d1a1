"""An entry of the leaderboard, which is one JSON file. Reading it needs no torch."""

import base64
import importlib.resources
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from double_oracle.base import files
from double_oracle.base.checking import Natural, Positive
from double_oracle.base.errors import UserError
from double_oracle.base.settings import Settings, hints_of, settings_of
from double_oracle.results.record import Caveat, Estimate
from double_oracle.results.statistics import mean_of, weighted_mean_of
from double_oracle.store.pickles import FORMAT, check_format
from double_oracle.store.plain import NotPlain, from_plain, to_plain
from double_oracle.store.tracks import FINAL, STAGES

# The decimal places to which an entry holds its numbers.
PLACES = 6
FIGURES = ("unattacked", "worst_case")

# The payoff in each held-out episode, for each member of the defence.
Strata = tuple[tuple[float, ...], ...]


class SeedResult(Settings):
    """What one seed found. `attacker` is its worst attacker, as `encoded` gives it."""

    seed: Natural
    attack: str
    unattacked: Strata
    worst_case: Strata
    attacker: Mapping[str, Any]

    def estimate(self, figure: str, weights: Sequence[float]) -> Estimate:
        """Computes one of FIGURES from its episodes, given the weights of the defence's members."""
        return weighted_mean_of([np.array(x) for x in getattr(self, figure)], weights)


class LeaderboardEntry(Settings):
    """One defence's result on one track.

    stage: the last one that it reached. Before the final, its worst case is only an upper bound.
    is_floor: whether the defence is the track's floor.
    parts: the parts of the payoff in the worst case, if it has any.
    commit: that of double-oracle, or None where it was installed without its repository.
    weights: those of the defence's members.
    defence: the strategy, as `encoded` gives it.
    """

    track: str
    title: str
    description: str
    suite: str
    stage: str
    seeds: tuple[Natural, ...]
    unattacked: Estimate
    worst_case: Estimate
    parts: Mapping[str, Estimate]
    worst_attack: str
    warnings: tuple[Caveat, ...]
    is_floor: bool
    quick: bool
    version: str
    commit: str | None
    weights: tuple[Positive, ...]
    defence: Mapping[str, Any]
    by_seed: tuple[SeedResult, ...]

    def validate(self) -> None:
        if self.stage not in STAGES:
            self.refuse("stage", f"must be one of {', '.join(STAGES)}.")
        strata = [getattr(x, figure) for x in self.by_seed for figure in FIGURES]
        if not strata or not all(len(x) == len(self.weights) and all(x) for x in strata):
            self.refuse("by_seed", "must hold episodes for each seed and each member.")

    @property
    def is_bound(self) -> bool:
        return self.stage != FINAL

    def seed_figures(self, figure: str) -> dict[int, Estimate]:
        return {x.seed: x.estimate(figure, self.weights) for x in self.by_seed}

    def as_json(self) -> bytes:
        return files.as_json({"format": FORMAT} | _as_data(self))

    @classmethod
    def read(cls, path: Path) -> Self:
        data = files.read_json(path)
        if odd := [x for x in hints_of(cls) if x not in data]:
            raise UserError(f"{path} is not an entry of the leaderboard: it has no {odd[0]!r}.")
        check_format(path, data.pop("format", None))
        for key in sorted(data.keys() - hints_of(cls).keys()):
            raise UserError(f"{path} has the key {key!r}, which no entry has. Remove it.")
        try:
            data |= {x: Estimate(**data[x]) for x in FIGURES}
            data["parts"] = {name: Estimate(**x) for name, x in dict(data["parts"]).items()}
            data["warnings"] = [Caveat(**x) for x in data["warnings"]]
            data["by_seed"] = [SeedResult(**x) for x in data["by_seed"]]
            return cls(**data)
        except (ValueError, TypeError) as error:
            raise UserError(f"{path} is damaged ({error}).") from None


def figure_of(by_seed: Sequence[SeedResult], figure: str, weights: Sequence[float]) -> Estimate:
    """Computes one of FIGURES as an entry states it."""
    return over_seeds([x.estimate(figure, weights) for x in by_seed])


def over_seeds(figures: list[Estimate]) -> Estimate:
    """Returns the mean with an interval over the seeds, or over the episodes of a lone seed."""
    found = figures[0] if len(figures) == 1 else mean_of(np.array([x.mean for x in figures]))
    return Estimate(**{end: round(x, PLACES) for end, x in settings_of(found).items()})


def encoded(strategy: Settings) -> dict[str, Any]:
    """Returns a strategy's plain data in the types of JSON."""

    def text(content: bytes) -> dict[str, str]:
        return {"base64": base64.b64encode(content).decode()}

    try:
        data: dict[str, Any] = json.loads(
            json.dumps(to_plain(strategy), default=text, allow_nan=False)
        )
    except (NotPlain, ValueError) as error:
        raise UserError(
            f"An entry holds only plain, finite data, which this is not: {error}. "
            "Give each class of your own a kind, and plain settings."
        ) from None
    return data


def decoded(data: Mapping[str, Any]) -> Any:
    """Builds what `encoded` returned. Like any plain data it runs no code, and imports nothing."""

    def plain(item: Any) -> Any:
        if isinstance(item, list):
            return tuple(map(plain, item))
        if not isinstance(item, Mapping):
            return item
        if item.keys() == {"base64"}:
            return base64.b64decode(item["base64"])
        return {key: plain(x) for key, x in item.items()}

    try:
        return from_plain(plain(data))
    except UserError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise UserError(f"a strategy in it is damaged ({error!r}).") from None


def shipped_folder() -> Path:
    return Path(str(importlib.resources.files("double_oracle.leaderboard")))


def shipped_entries(track: str) -> dict[str, LeaderboardEntry]:
    """Returns a track's entries by the names of their files."""
    paths = sorted(shipped_folder().glob(f"{track}/*.json"))
    return {path.stem: LeaderboardEntry.read(path) for path in paths}


def _as_data(value: Any) -> Any:
    if isinstance(value, Settings):
        value = settings_of(value)
    if isinstance(value, Mapping):
        return {key: _as_data(x) for key, x in value.items()}
    return [_as_data(x) for x in value] if isinstance(value, tuple) else value
