"""A run folder that is open for writing."""

import re
import shutil
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import filelock

from double_oracle.config import render
from double_oracle.errors import UserError
from double_oracle.experiment import Experiment
from double_oracle.population import Entry, Population
from double_oracle.record import Epoch, Record, Verdict
from double_oracle.settings import Settings
from double_oracle.sides import Side
from double_oracle.store import files
from double_oracle.store.journal import FileJournal
from double_oracle.store.manifest import Manifest, installed_versions
from double_oracle.store.pickles import pack
from double_oracle.store.reading import read_record
from double_oracle.store.strategy_files import pack_strategy, unpack_strategy
from double_oracle.store.summary import summarise

_CONFIG = "config.gin"


class Setup(Settings, kind="Setup", configurable=False):
    """What a run starts from. `opening` is the game's own strategies, then any saved ones."""

    experiment: Experiment
    opening: tuple[Entry, ...]

    @classmethod
    def of(cls, experiment: Experiment, saved: Sequence[Entry] = ()) -> "Setup":
        """A saved strategy that is already there is not added again."""
        population = Population()
        for side in Side:
            for strategy in experiment.game.opening(side):
                population = population.plus([population.named(side, strategy.label, strategy)])
        for entry in saved:
            if entry.strategy not in population.strategies(entry.side):
                population = population.plus(
                    [population.named(entry.side, entry.name, entry.strategy)]
                )
        return cls(experiment=experiment, opening=population.entries)

    def config(self) -> str:
        own = sum(len(self.experiment.game.opening(side)) for side in Side)
        saved = ", ".join(repr(entry.name) for entry in self.opening[own:])
        note = f"# This run also opened with saved strategies, given by --strategies: {saved}\n"
        return note * bool(saved) + render(self.experiment)


class RunFolder:
    """Holds the folder's lock. Each change writes its files first and the manifest last."""

    manifest: Manifest
    setup: Setup
    record: Record
    population: Population
    states: dict[Side, Any]

    def __init__(self, path: Path, *, trust: bool, setup: Setup | None = None) -> None:
        """setup: what the folder was just made from, which then need not be read back."""
        Manifest.read(path)
        self.path, self._trust, self._lock = path, trust, _lock(path)
        try:
            self._read(setup)
        except BaseException:
            self.close()
            raise

    @classmethod
    def create(cls, path: Path, setup: Setup) -> Self:
        """The folder appears whole or not at all."""
        refuse_existing(path)
        game = setup.experiment.game
        data, config = game.load(), setup.config().encode()
        draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
        try:
            draft.mkdir(parents=True)
            name = "record/setup.pkl"
            Manifest(
                versions=installed_versions(),
                game=game.name,
                data=data,
                payoff_name=game.payoff_name,
                epoch_limit=setup.experiment.epochs,
                configs=(files.write(draft / _CONFIG, config),),
                setup=name,
                checksums={name: files.write(draft / name, pack("setup", setup))},
            ).write(draft)
            draft.rename(path)
            files.sync_folder(path.parent)
        except OSError as error:
            raise UserError(f"The run folder {path} cannot be made: {error.strerror}.") from error
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return cls(path, trust=False, setup=setup)

    @property
    def experiment(self) -> Experiment:
        return self.setup.experiment

    @property
    def journal(self) -> FileJournal:
        return FileJournal(self.path / "pending", len(self.record.history), self._trust)

    def commit(self, epoch: Epoch, added: Sequence[Entry], states: Mapping[Side, Any]) -> None:
        self.population, self.states = self.population.plus(added), dict(states)
        strategies = {self._file_of(x): pack_strategy(x, self.experiment.game) for x in added}
        epoch_file, states_file = (
            f"record/{x}-{epoch.number:04d}.pkl" for x in ("epoch", "oracles")
        )
        self.record.append(epoch)
        self._save(
            strategies
            | {epoch_file: pack("epoch", epoch), states_file: pack("states", self.states)},
            epochs=(*self.manifest.epochs, epoch_file),
            strategies=(*self.manifest.strategies, *strategies),
            states=states_file,
        )
        self.journal.clear()

    def conclude(self, verdict: Verdict) -> None:
        name = f"record/verdict-{len(self.record.history):04d}.pkl"
        self.record.verdict = verdict
        self._save({name: pack("verdict", verdict)}, verdict=name)
        self.journal.clear()

    def set_epoch_limit(self, epochs: int) -> None:
        """A limit above the completed epochs reopens a finished run, whatever stopped it."""
        done, verdict = len(self.record.history), self.record.verdict
        if epochs < done:
            raise UserError(
                f"--epochs {epochs} is below the {done} epochs that {self.path} has completed. "
                "It caps the total, so give a higher number."
            )
        changes: dict[str, Any] = {"epoch_limit": epochs}
        self.setup = self.setup.replace(experiment=self.experiment.replace(epochs=epochs))
        if verdict is not None and epochs > done:
            self.record.verdict = changes["verdict"] = None
            if verdict.stop_reason != "epoch_limit":
                changes["extended_after"] = done
        self.record.config = self.setup.config()
        config = self.record.config.encode()
        self._save({}, configs=(*self.manifest.configs, files.checksum(config)), **changes)
        files.write(self.path / _CONFIG, config)

    def close(self) -> None:
        self._lock.release()

    def _read(self, setup: Setup | None) -> None:
        path, trust = self.path, self._trust
        manifest = self.manifest = Manifest.read(path)
        setup = setup or manifest.open(path, manifest.setup, "setup").value(trust=trust)
        self.setup = setup.replace(experiment=setup.experiment.replace(epochs=manifest.epoch_limit))
        game = self.experiment.game
        if game.load() != manifest.data:
            raise UserError(f"The game's data are not those that {path} was started with.")
        self.record = read_record(path, manifest, self.setup.config())
        self.population = Population(
            unpack_strategy(manifest.open(path, name, "strategy"), path / name, game, trust=trust)
            for name in manifest.strategies
        )
        self.states = {}
        if manifest.states is not None:
            states = manifest.open(path, manifest.states, "states").value(trust=trust)
            self.states = {Side(side): state for side, state in states.items()}
        self._restore_views()

    def _restore_views(self) -> None:
        """A kill may have come between the manifest and the files that follow from it."""
        path, config = self.path / _CONFIG, self.record.config.encode()
        # Line ends may have been changed by a copy through Windows, which is no edit.
        found = files.read(path).replace(b"\r\n", b"\n") if path.exists() else None
        if found is not None and files.checksum(found) not in self.manifest.configs:
            raise UserError(
                f"{path} has been edited, but a run resumes only with its saved settings.\n"
                "Move that file elsewhere, and give it to --config for a new run."
            )
        if found != config:
            self._save({}, configs=(*self.manifest.configs, files.checksum(config)))
            files.write(path, config)
        self._write_summary()

    def _save(self, contents: Mapping[str, bytes], **changes: Any) -> None:
        old = self.manifest
        outdated = {getattr(old, name) for name in ("states", "verdict") if name in changes} - {
            None
        }
        kept = {name: digest for name, digest in old.checksums.items() if name not in outdated}
        written = {
            name: files.write(self.path / name, content) for name, content in contents.items()
        }
        self.manifest = old.replace(checksums=kept | written, **changes)
        self.manifest.write(self.path)
        self._write_summary()
        for name in outdated:
            (self.path / name).unlink(missing_ok=True)

    def _write_summary(self) -> None:
        files.write(self.path / "summary.json", files.as_json(summarise(self.record)))

    def _file_of(self, entry: Entry) -> str:
        place = self.population[entry.side].index(entry)
        stem = re.sub(r"[^A-Za-z0-9._-]+", "_", entry.name)[:60]
        return f"strategies/{entry.side}/{place:03d}-{stem}.pkl"


def refuse_existing(path: Path) -> None:
    if path.exists() or path.is_symlink():
        hint = f", or continue that run with --resume {path}" * (path / "manifest.json").is_file()
        raise UserError(f"{path} already exists. Give --out a new folder{hint}.")


def _lock(path: Path) -> filelock.BaseFileLock:
    lock = filelock.FileLock(path / "record" / "lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise UserError(f"Another process is running {path}. Let it end, or stop it.") from None
    except OSError as error:
        raise UserError(f"{path} cannot be opened for writing: {error.strerror}.") from error
    return lock
