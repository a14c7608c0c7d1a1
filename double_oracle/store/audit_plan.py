"""plan.json, which lists the parts of an audit, and the finished results. It needs no torch.

A cell is one seed at one point of the sweeps. It has a folder, and a slot for each defence.
"""

from collections.abc import Iterator, Mapping
from dataclasses import field
from pathlib import Path
from typing import NamedTuple

from double_oracle.base import files
from double_oracle.base.checking import Natural
from double_oracle.base.errors import UserError
from double_oracle.base.settings import Settings, settings_of
from double_oracle.results.audits import Audit, Detail
from double_oracle.store.pickles import FORMAT, Packed, check_format
from double_oracle.store.study_plan import Point
from double_oracle.store.user_code import Fingerprint

NAME = "plan.json"
# The one cell of an audit without seeds or sweeps is the audit's own folder.
ONLY_CELL = "."


class Slot(Settings):
    """One defence in one cell.

    title: its name in words.
    code: the fingerprint of the user's code that plays in it.
    file: its result, relative to the audit's folder.
    checksum: that file's, or None while there is no result.
    version, commit: those of double-oracle that made the result. Only a clone knows its commit.
    stale: whether the user's code has changed since. The result is kept in case that is undone.
    """

    name: str
    title: str
    code: Fingerprint
    file: str
    checksum: str | None = None
    version: str = ""
    commit: str | None = None
    stale: bool = False

    @property
    def done(self) -> bool:
        return self.checksum is not None and not self.stale

    def validate(self) -> None:
        if self.file[:1] == "/" or ".." in self.file.split("/"):
            self.refuse("file", "must lie within the audit.")


class AuditPlan(Settings):
    """The content of plan.json.

    points: their `runs` are the cells' folders.
    data: the fingerprint of each point's data.
    deals: whether the audit has seeds, each of which asks the game to deal its data anew.
    redealt: whether the games do so.
    opening: whether the games' own opening defences are audited.
    defences: how many were named.
    slots: by cell. A cell has none until its defences are known.
    """

    points: tuple[Point, ...]
    data: tuple[str, ...]
    deals: bool
    redealt: bool
    opening: bool
    defences: Natural
    detail: Detail
    quick: bool
    payoff_names: tuple[str, ...]
    versions: Mapping[str, str]
    slots: Mapping[str, tuple[Slot, ...]] = field(default_factory=dict)

    def validate(self) -> None:
        if not 0 < len(self.points) == len(self.data) == len(self.payoff_names):
            self.refuse("points", "must each have their data and their payoff's name.")

    def cells(self) -> Iterator[tuple[int, int, str]]:
        """Yields each cell's point by its index, its seed and its folder."""
        for index, point in enumerate(self.points):
            yield from ((index, *x) for x in zip(point.seeds, point.runs, strict=True))

    @property
    def unfinished(self) -> int:
        """Counts the slots without a result, and the cells without slots."""
        slots = [self.slots.get(cell) for *_, cell in self.cells()]
        return sum(sum(not y.done for y in x) if x else 1 for x in slots)

    def as_json(self) -> bytes:
        points = [settings_of(x) for x in self.points]
        slots = {cell: [settings_of(x) for x in own] for cell, own in self.slots.items()}
        data = settings_of(self) | {"points": points, "slots": slots}
        return files.as_json({"format": FORMAT} | data)

    @classmethod
    def read(cls, folder: Path) -> "AuditPlan":
        if not is_audit(folder):
            problem = f"it has no {NAME}" if folder.exists() else "it does not exist"
            if (folder / "audit.json").is_file():
                problem += ", as with the first release, whose attacks were weaker. Audit again"
            raise UserError(
                f"{folder} is not an audit that can be continued or reported: {problem}."
            )
        data = files.read_json(path := folder / NAME)
        check_format(path, data.pop("format", None))
        try:
            points = [Point(**x) for x in data["points"]]
            slots = {cell: [Slot(**x) for x in own] for cell, own in dict(data["slots"]).items()}
            data.update(points=points, slots=slots)
            return cls(**data)
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path} is damaged ({error}).") from None


class Result(NamedTuple):
    """A finished slot."""

    point: Point
    seed: int
    slot: Slot
    audit: Audit


def is_audit(folder: Path) -> bool:
    return (folder / NAME).is_file()


def read_result(folder: Path, slot: Slot) -> Audit:
    path = folder / slot.file
    audit: Audit = Packed(path, files.read(path, slot.checksum), "audit").value(trust=False)
    return audit


def read_results(folder: Path, plan: AuditPlan) -> list[Result]:
    """Returns the finished slots, by point, seed and defence."""
    try:
        return [
            Result(plan.points[index], seed, slot, read_result(folder, slot))
            for index, seed, cell in plan.cells()
            for slot in plan.slots.get(cell, ())
            if slot.done
        ]
    except UserError as error:
        raise UserError(f"{error}\nThe audit's --resume makes that result again.") from None
