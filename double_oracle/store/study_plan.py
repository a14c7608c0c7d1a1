"""study.json, which lists a study's runs. Reading it needs no torch."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import field
from pathlib import Path

from double_oracle.base import files
from double_oracle.base.checking import Count, Natural
from double_oracle.base.errors import UserError
from double_oracle.base.folders import Folder
from double_oracle.base.settings import Settings, settings_of
from double_oracle.store.manifest import Manifest
from double_oracle.store.pickles import FORMAT, check_format

NAME = "study.json"


class Point(Settings):
    """One place in the grid.

    values: the text of each swept setting, by its name.
    runs: each seed's folder, relative to the study's.
    words: for each swept setting, its name and this value in words. Earlier releases saved none.
    """

    values: Mapping[str, str]
    seeds: tuple[Natural, ...]
    runs: tuple[str, ...]
    words: Mapping[str, tuple[str, str]] = field(default_factory=dict)

    @classmethod
    def of(cls, number: int, values: Mapping[str, str], seeds: Sequence[int]) -> "Point":
        words = "-".join(f"{name.rpartition('.')[2]}={text}" for name, text in values.items())
        folder = f"{number}-{re.sub(r'[^A-Za-z0-9.=-]+', '_', words)[:60].rstrip('._')}/"
        runs = tuple(f"{folder}seed-{seed}" if values else f"seed-{seed}" for seed in seeds)
        return cls(values=values, seeds=tuple(seeds), runs=runs)

    def in_words(self, setting: str) -> tuple[str, str]:
        """Returns a swept setting's name and value in words, or as near to that as was saved."""
        short = [x.rpartition(".")[2] for x in self.values]
        name = setting.rpartition(".")[2] if len(set(short)) == len(short) else setting
        return self.words.get(setting, (name, self.values[setting]))

    def validate(self) -> None:
        if not self.runs or len(self.runs) != len(self.seeds):
            self.refuse("runs", "must hold one folder for each seed.")
        if any(run[:1] == "/" or ".." in run.split("/") for run in self.runs):
            self.refuse("runs", "must lie within the study.")


class Stamp(Settings):
    """What a run's manifest said when the study last made or extended that run.

    setup: the checksum of what the run starts from, which covers its seed and all its settings.
    """

    setup: str
    epoch_limit: Count
    extended_after: Natural

    @classmethod
    def of(cls, manifest: Manifest) -> "Stamp":
        return cls(
            setup=manifest.checksums[manifest.setup],
            epoch_limit=manifest.epoch_limit,
            extended_after=manifest.extended_after,
        )


class Plan(Settings):
    """The content of study.json.

    stamps: by the name of each run's folder. The studies of earlier releases have none.
    """

    points: tuple[Point, ...]
    stamps: Mapping[str, Stamp]

    @property
    def runs(self) -> list[str]:
        return [name for point in self.points for name in point.runs]

    def validate(self) -> None:
        if len({tuple(point.values) for point in self.points}) != 1:
            self.refuse("points", "must all sweep the same settings.")
        if self.stamps and set(self.stamps) != set(self.runs):
            self.refuse("stamps", "must hold one for each run.")


def is_study(folder: Path) -> bool:
    return (folder / NAME).is_file()


def write_plan(folder: Folder, plan: Plan) -> None:
    points = [settings_of(point) for point in plan.points]
    stamps = {name: settings_of(stamp) for name, stamp in plan.stamps.items()}
    folder.save({NAME: files.as_json({"format": FORMAT, "points": points, "stamps": stamps})})


def read_plan(folder: Path) -> Plan:
    path = folder / NAME
    plan = files.read_json(path)
    check_format(path, plan.get("format"))
    try:
        stamps = {name: Stamp(**x) for name, x in dict(plan.get("stamps", {})).items()}
        return Plan(points=tuple(Point(**x) for x in plan["points"]), stamps=stamps)
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged ({error}).") from None
