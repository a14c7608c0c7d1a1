"""A run folder that is open for writing, with the finished jobs of its epoch in progress."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from double_oracle.base import files
from double_oracle.base.errors import UserError
from double_oracle.base.folders import Folder, claim
from double_oracle.core.population import Entry
from double_oracle.results.record import Epoch, FinalEvaluation
from double_oracle.store.manifest import CONFIG, NAME, Manifest, installed_versions
from double_oracle.store.pickles import Packed, pack
from double_oracle.store.saved import SavedRun, Setup
from double_oracle.store.strategy_files import file_name, pack_strategy
from double_oracle.store.summary import summarise
from double_oracle.store.user_code import fingerprint_code

CHARTS = "tensorboard"
_PENDING, _SUMMARY = "pending", "summary.json"


@dataclass(frozen=True)
class FileJournal:
    """Saves finished jobs as files, which are recalled only at the same number of `epochs`.

    place: the sub-folder that holds them.
    """

    folder: Folder
    epochs: int
    trust: bool
    place: str = _PENDING

    def recall(self, job: str) -> Any:
        path = self.folder.path / self._name(job)
        self.folder.check()
        if not path.exists():
            return None
        try:
            return Packed(path, files.read(path), "result").value(trust=self.trust)
        except UserError:
            # Jobs are pure, so a result that cannot be opened is simply computed again.
            return None

    def note(self, job: str, result: Any) -> None:
        self.folder.save({self._name(job): pack("result", result)})

    def clear(self) -> None:
        self.folder.remove(self.place)

    def _name(self, job: str) -> str:
        return f"{self.place}/{self.epochs}-{files.checksum(job.encode())[:20]}.pkl"


def write_blank_run(folder: Folder, setup: Setup, *, quick: bool) -> Manifest:
    """Makes an empty folder a run that has no epoch yet."""
    folder.own(_SUMMARY, _PENDING, CHARTS, "strategies")
    game, name = setup.experiment.game, "record/setup.pkl"
    manifest = Manifest(
        versions=installed_versions(),
        game=game.name,
        data=game.load(),
        code=fingerprint_code(setup),
        payoff_name=game.payoff_name,
        quick=quick,
        epoch_limit=setup.experiment.epochs,
        configs=(folder.write(CONFIG, setup.config().encode()),),
        setup=name,
        checksums={name: folder.write(name, pack("setup", setup))},
    )
    folder.write(NAME, manifest.as_json())
    return manifest


def refuse_another_run(path: Path, known: Manifest) -> None:
    """Refuses a folder that no longer holds the run whose manifest was read there."""
    found = Manifest.read(path)
    if found.checksums[found.setup] != known.checksums[known.setup]:
        raise UserError(f"Another run has replaced {path} since it was opened. Open it again.")


@contextlib.contextmanager
def discarded_if_blank(
    out: Folder, runs: Sequence[str], work: Sequence[str] = ("record/epoch-*", f"{_PENDING}/*")
) -> Iterator[None]:
    """Empties a claimed folder after an error, unless one of its runs has saved some `work`."""
    try:
        yield
    except Exception as error:
        out.check()
        if not any(any((out.path / run).glob(pattern)) for run in runs for pattern in work):
            out.discard()
            # A hint that offers to resume the folder no longer holds.
            error.__notes__ = [x for x in getattr(error, "__notes__", ()) if "--resume" not in x]
        raise


class RunFolder(SavedRun):
    """A run folder under its lock. Each change writes its files first and the manifest last.

    out: the folder itself, through which all its files are written.
    """

    def __init__(self, path: Path, *, trust: bool, setup: Setup | None = None) -> None:
        Manifest.read(path)  # No lock file is left in a folder that is no run.
        self._trust, self.out = trust, Folder(path, lock="record/lock")
        try:
            super().__init__(path, trust=trust, setup=setup)
            self._restore_views()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.out.__exit__(kind, error, traceback)

    @classmethod
    def create(cls, path: Path, setup: Setup, *, quick: bool = False) -> Self:
        """Claims a new folder, and makes it a run."""
        with claim(path) as out:
            return cls.create_in(out, setup, quick=quick)

    @classmethod
    def create_in(cls, out: Folder, setup: Setup, *, quick: bool = False) -> Self:
        """Makes a claimed folder a run."""
        write_blank_run(out, setup, quick=quick)
        run = cls(out.path, trust=False, setup=setup)
        out.keep()
        return run

    @property
    def journal(self) -> FileJournal:
        return FileJournal(self.out, len(self.record.history), self._trust)

    def note_code(self) -> None:
        """Records the user's code that is about to play, and how it differs from the last."""
        manifest = self.manifest.continued_with(fingerprint_code(self.setup))
        if manifest != self.manifest:
            self.record.code_changes = manifest.code_changes
            self._save({}, code=manifest.code, code_changes=manifest.code_changes)

    def commit(self, epoch: Epoch, added: Sequence[Entry], states: Mapping[str, Any]) -> None:
        """Saves a completed epoch."""
        self.population, self.states = self.population.plus(added), dict(states)
        strategies = {self._file_of(x): pack_strategy(x, self.experiment.game) for x in added}
        epoch_file, states_file = f"record/epoch-{epoch.number:04d}.pkl", None
        contents = strategies | {epoch_file: pack("epoch", epoch)}
        if any(state is not None for state in states.values()):
            states_file = f"record/oracles-{epoch.number:04d}.pkl"
            contents[states_file] = pack("states", self.states)
        self.record.append(epoch)
        self._save(
            contents,
            epochs=(*self.manifest.epochs, epoch_file),
            strategies=(*self.manifest.strategies, *strategies),
            states=states_file,
        )
        self.journal.clear()

    def conclude(self, final: FinalEvaluation, challengers: Sequence[Entry]) -> None:
        """Saves the final evaluation and its new attackers."""
        name, game = f"record/verdict-{len(self.record.history):04d}.pkl", self.experiment.game
        saved = {
            f"challengers/{file_name(place, entry.name)}": pack_strategy(entry, game)
            for place, entry in enumerate(challengers, start=len(self.challengers))
        }
        self.record.final = final
        self.challengers.extend(challengers)
        listed = (*self.manifest.challengers, *saved)
        self._save(saved | {name: pack("verdict", final)}, verdict=name, challengers=listed)
        self.journal.clear()

    def set_epoch_limit(self, epochs: int) -> None:
        """Changes the limit. One above the completed epochs reopens a finished run."""
        done, final = len(self.record.history), self.record.final
        if epochs < done:
            raise UserError(
                f"--epochs {epochs} is below the {done} epochs that {self.path} has completed. "
                "It caps the total, so give a higher number."
            )
        changes: dict[str, Any] = {"epoch_limit": epochs}
        self.setup = self.setup.replace(experiment=self.experiment.replace(epochs=epochs))
        if final is not None and epochs > done:
            self.record.final = changes["verdict"] = None
            if final.stop_reason != "epoch_limit":
                changes["extended_after"] = done
        self.record.config = self.setup.config()
        self._save_config(**changes)

    def close(self) -> None:
        self.out.close()

    def _restore_views(self) -> None:
        """Rewrites config.gin and summary.json, in case a kill came just after the manifest."""
        path, found = self.path / CONFIG, self.manifest.config(self.path)
        if found is None and path.exists():
            raise UserError(
                f"{path} has been edited, but a run resumes only with its saved settings.\n"
                "Move that file elsewhere, and give it to --config for a new run."
            )
        if found != self.record.config:
            self._save_config()
        self._write_summary()

    def _save_config(self, **changes: Any) -> None:
        """Writes config.gin. Its checksum goes first, so that a kill does not look like an edit."""
        config = self.record.config.encode()
        self._save({}, configs=(*self.manifest.configs, files.checksum(config)), **changes)
        self.out.save({CONFIG: config})

    def _save(self, contents: Mapping[str, bytes], **changes: Any) -> None:
        old = self.manifest
        outdated = {old.states} if old.states and "states" in changes else set()
        kept = {name: digest for name, digest in old.checksums.items() if name not in outdated}
        written = {name: self.out.write(name, content) for name, content in contents.items()}
        self.manifest = old.replace(checksums=kept | written, **changes)
        self.out.write(NAME, self.manifest.as_json())
        self._write_summary()
        self.out.remove(*outdated)

    def _write_summary(self) -> None:
        self.out.save({_SUMMARY: files.as_json(summarise(self.record))})

    def _file_of(self, entry: Entry) -> str:
        place = self.population[entry.side].index(entry)
        return f"strategies/{entry.side}/{file_name(place, entry.name)}"
