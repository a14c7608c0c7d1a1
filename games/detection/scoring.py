"""A saved detector, put to work outside the game."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from double_oracle.arrays import Floats
from double_oracle.errors import UserError
from double_oracle.luck import Luck
from double_oracle.settings import parts_of
from double_oracle.store import files
from double_oracle.store.strategy_files import StrategyFile
from double_oracle.strategy import Observation, View
from double_oracle.teachable import Teachable

from .appraisal import chances_alone, figures_of
from .controls import FLAG, Screening
from .online import OnlineDetector, Retraining
from .records.reading import Read, read_records, values_of

# A table's path, or records: each a mapping by column, a sequence in file order, or a line.
Source = str | os.PathLike[str] | Iterable[Mapping[str, object] | Sequence[object] | str]


class Scores(NamedTuple):
    """flagged, chances: [records]. A record is flagged when its chance of a flag is above 1/2.

    lines: each record's line in the table, or its number among the records given.
    figures: accuracy, false flags and detection, if a table had its label column.
    """

    flagged: NDArray[np.bool_]
    chances: Floats
    lines: NDArray[np.int64]
    figures: Mapping[str, float]


class Detector:
    """A learned defender of the detection game, from its strategy file."""

    def __init__(self, path: str | os.PathLike[str], *, trust_pickles: bool = False) -> None:
        if Path(path).is_dir():
            raise UserError(f"{path} is a folder. Name a file under a run's strategies/defender.")
        self._file = StrategyFile.read(Path(path), trust=trust_pickles)
        entry = self._file.entry
        found = [x for x in parts_of(entry.strategy) if isinstance(x, Screening)]
        if not found:
            raise UserError(
                f"{path} holds no learned detector, but {entry.name}, "
                f"{'an' if entry.side == 'attacker' else 'a'} {entry.side} of {self._file.game}."
            )
        self._screening = found[0]

    def score(self, records: Source) -> Scores:
        """Judges each record alone, at no suspicion, and learns nothing."""
        read = self._read(records)
        strategy = self._file.entry.strategy
        return self._scores(read, chances_alone(strategy, self._screening, read.values))

    def stream(self, retraining: Retraining | None = None) -> "Stream":
        """Judges records in order, as in the game. It learns only with `retraining`."""
        if not isinstance(retraining, Retraining | None):
            raise UserError(f"stream takes Retraining() or None, not {retraining!r}.")
        return Stream(self, retraining)

    def _read(self, records: Source) -> Read:
        schema = self._screening.schema
        if isinstance(records, str | os.PathLike):
            return read_records(Path(records), schema)
        if isinstance(records, Mapping) or hasattr(records, "columns"):
            raise UserError(
                "Give a path or a list of records: [record] for one, or a data frame's "
                'to_dict("records").'
            )
        rows = [values_of(x, schema, f"record {i}") for i, x in enumerate(records, start=1)]
        values = np.array(rows, np.float32).reshape(len(rows), len(schema.columns))
        return Read(values, None, np.arange(1, len(rows) + 1))

    def _scores(self, read: Read, chances: Floats) -> Scores:
        flagged, families = chances > 0.5, tuple(self._screening.schema.families)
        figures = {} if read.classes is None else figures_of(flagged, read.classes, families)
        return Scores(flagged, chances, read.lines, figures)


class Stream:
    """Suspicion, and whatever was learned, carry over from one call of `score` to the next.

    Suspicion resets past its threshold, as in the game, but no record is held back.
    """

    def __init__(self, detector: Detector, retraining: Retraining | None) -> None:
        self._detector, self._retraining, self._level = detector, retraining, np.zeros(1)
        strategy = detector._file.entry.strategy
        self._frozen = strategy.detector if isinstance(strategy, OnlineDetector) else strategy
        self._pupil = self._frozen.pupil(1) if isinstance(self._frozen, Teachable) else None
        self._policy = self._frozen.start(Luck(0, range(1)))
        if retraining and not self._pupil:
            raise UserError(
                f"Only an actor-critic can retrain, and this is: {strategy.describe()}."
            )

    @property
    def suspicion(self) -> float:
        """As a share of the threshold."""
        return float(self._level[0] / self._detector._screening.suspicion.threshold)

    @torch.no_grad()
    def score(self, records: Source) -> Scores:
        """If any record cannot be read, none is judged."""
        read, screening = self._detector._read(records), self._detector._screening
        chances = np.zeros(len(read.values))
        for row, record in enumerate(read.values):
            seen = Observation(screening.features(record[None], torch.from_numpy(self._level)))
            chances[row] = self._chance(seen)
            flagged = chances[row : row + 1] > 0.5
            if self._retraining and self._pupil:
                self._retraining.teach(self._pupil, seen, torch.from_numpy(flagged).long())
            self._level, _ = screening.suspicion.after(self._level, flagged)
        return self._detector._scores(read, chances)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the detector as it stands now to a new strategy file."""
        if os.path.lexists(path):
            raise UserError(f"{path} already exists. Give a new name.")
        file = self._detector._file
        strategy, now = file.entry.strategy, self._pupil.frozen(0) if self._pupil else self._frozen
        if isinstance(strategy, OnlineDetector):
            now = strategy.replace(detector=now)
        entry = file.entry.replace(name=Path(path).stem, strategy=now)
        files.write(Path(path), file._replace(entry=entry).pack())

    def _chance(self, seen: Observation) -> float:
        if self._pupil:
            return float(self._pupil.chances(seen)[0, FLAG])
        return float(self._policy(View(lambda: seen)) == FLAG)
