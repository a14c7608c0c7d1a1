"""The leaderboard's tracks, which are shipped configs, and the stages of the race on each."""

from pathlib import Path
from typing import NamedTuple

from double_oracle.base.errors import UserError, suggest
from double_oracle.config.loading import shipped_folder


class Stage(NamedTuple):
    """One audit in the race of the defences. Each is dearer than the one before.

    overlay: the config that makes the track's search smaller, if any.
    bar: a defence goes on if its worst case is above this share of the floor. The final has none.
    """

    name: str
    overlay: str | None
    seeds: tuple[int, ...]
    bar: float | None


STAGES = {
    x.name: x
    for x in (
        Stage("heat-1", "parts/track_heat_1.gin", (0,), 1 / 3),
        Stage("heat-2", "parts/track_heat_2.gin", (0,), 0.9),
        Stage("final", None, (0, 1, 2), None),
    )
}
FINAL = "final"


class Track(NamedTuple):
    name: str
    config: Path

    @property
    def description(self) -> str:
        return self.config.read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")

    def configs(self, stage: Stage) -> list[Path]:
        """Returns the track and the stage's overlay, of which a track may have its own form."""
        if stage.overlay is None:
            return [self.config]
        shared = shipped_folder() / stage.overlay
        own = shared.with_stem(f"{shared.stem}_{self.name}")
        return [self.config, own if own.exists() else shared]


def tracks() -> dict[str, Track]:
    return {x.stem: Track(x.stem, x) for x in sorted(shipped_folder().glob("tracks/*.gin"))}


def track_named(name: str) -> Track:
    """Returns the track. Letter case, and underscores in place of hyphens, do not matter."""
    known = tracks()
    if (key := name.lower().replace("_", "-")) not in known:
        raise UserError(f"There is no track named {name}. {suggest(name, known)}")
    return known[key]
