"""manifest.json, which is written last. Only the files that it lists belong to the run.

A run's record is read through it, without building the game or the strategies.
"""

import functools
import importlib
import json
import platform
import shutil
import subprocess
import warnings
from collections.abc import Mapping
from pathlib import Path

from double_oracle import __version__
from double_oracle.base import files
from double_oracle.base.checking import Count, Natural
from double_oracle.base.errors import Caution, UserError
from double_oracle.base.folders import is_unfinished
from double_oracle.base.settings import Settings, settings_of
from double_oracle.results.record import Epoch, Record
from double_oracle.store.pickles import FORMAT, Packed, check_format
from double_oracle.store.user_code import Fingerprint, changes

NAME = "manifest.json"
CONFIG = "config.gin"
_OWN = "own_checksum"
# These are left out while they are empty, because the first release refuses keys that it lacks.
_OPTIONAL = ("code", "code_changes")


class Manifest(Settings):
    """The list of a run's files, with paths relative to the run folder.

    game, data: the game's name, and the fingerprint of its data.
    code: the fingerprint of the user's own code, as the run last played it.
    code_changes: each change of that code with which the run was continued, in words.
    epoch_limit: the cap in force, which a resume may have raised.
    extended_after: the epoch after which patience and the time limit began anew.
    configs: the checksums of every config.gin that the run has written.
    challengers: the new attackers of every final evaluation so far.
    verdict: the file of the current final evaluation.
    checksums: one for every file of the run, outdated final evaluations included.
    """

    format: Count = FORMAT
    versions: Mapping[str, str]
    game: str
    data: str
    code: Fingerprint = ()
    code_changes: tuple[str, ...] = ()
    payoff_name: str
    quick: bool = False
    epoch_limit: Count
    extended_after: Natural = 0
    configs: tuple[str, ...]
    setup: str
    epochs: tuple[str, ...] = ()
    strategies: tuple[str, ...] = ()
    challengers: tuple[str, ...] = ()
    states: str | None = None
    verdict: str | None = None
    checksums: Mapping[str, str]

    def validate(self) -> None:
        for name in (
            self.setup,
            *self.epochs,
            *self.strategies,
            *self.challengers,
            self.states,
            self.verdict,
        ):
            if name is not None and (
                name not in self.checksums or name[:1] == "/" or ".." in name.split("/")
            ):
                self.refuse("checksums", f"has no place for {name}.")

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / NAME
        if not path.is_file():
            problem = f"it has no {NAME}" if folder.exists() else "it does not exist"
            if (folder / "study.json").is_file():
                problem = "it is a study. Give one of the seed folders within it"
            elif (folder / "audit.json").is_file() or (folder / "plan.json").is_file():
                problem = "it is an audit, which `audit --resume` continues"
            elif (folder / "score.json").is_file():
                problem = (
                    "`score` wrote it, and `score --resume` continues it. "
                    "It holds an audit for each stage that was reached, beginning with heat-1"
                )
            elif is_unfinished(folder):
                problem = "its command has saved nothing. If that was killed, give it again"
            raise UserError(f"{folder} is not a run folder: {problem}.")
        data = files.read_json(path)
        check_format(path, data.get("format"))
        if data.pop(_OWN, None) != _checksum(data):
            raise UserError(f"{path} is damaged: it has changed since the run wrote it.")
        try:
            return cls(**data)
        except (UserError, TypeError) as error:
            raise UserError(f"{path} is damaged ({error}).") from None

    def config(self, folder: Path) -> str | None:
        """Returns the text of config.gin, or None if it is missing or has been edited."""
        if not (folder / CONFIG).exists():
            return None
        # Line ends may have been changed by a copy through Windows, which is no edit.
        content = files.read(folder / CONFIG).replace(b"\r\n", b"\n")
        return content.decode() if files.checksum(content) in self.configs else None

    def changed_versions(self) -> list[str]:
        return changed_versions(self.versions)

    def continued_with(self, code: Fingerprint) -> "Manifest":
        """Returns the manifest of a run that goes on with this code, noting what has changed."""
        when = f"after epoch {len(self.epochs)}" if self.epochs else "in epoch 1"
        noted = (f"{x} {when}" for x in changes(self.code, code))
        return self.replace(code=code, code_changes=(*self.code_changes, *noted))

    def as_json(self) -> bytes:
        data = {name: x for name, x in settings_of(self).items() if x or name not in _OPTIONAL}
        return files.as_json(data | {_OWN: _checksum(data)})

    def open(self, folder: Path, name: str, holds: str) -> Packed:
        """Opens one of the listed files, after checking it against its checksum."""
        return Packed(folder / name, files.read(folder / name, self.checksums[name]), holds)


def _checksum(data: Mapping[str, object]) -> str:
    """Hashes only the JSON values, so that an editor may change the layout and the line ends."""
    return files.checksum(json.dumps(data, sort_keys=True).encode())


def installed_versions() -> dict[str, str]:
    libraries = {
        name: str(importlib.import_module(name).__version__) for name in ("numpy", "scipy", "torch")
    }
    return {"double-oracle": __version__, "python": platform.python_version()} | libraries


@functools.cache
def installed_commit() -> str | None:
    """Returns the commit of the clone that this package lies in, with "-dirty" after any edit."""
    root = Path(__file__).parents[2]
    if not ((root / ".git").exists() and (root / "run_do.py").exists() and shutil.which("git")):
        return None
    command = "git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"
    return subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.strip() or None


def changed_versions(versions: Mapping[str, str]) -> list[str]:
    """Describes each library that has been upgraded or downgraded since these versions."""
    now = installed_versions()
    return [
        f"{x} {then} is now {now[x]}" for x, then in versions.items() if now.get(x, then) != then
    ]


def read_record(folder: Path, manifest: Manifest, config: str = "") -> Record:
    if manifest.code_changes:
        text = f"{folder} mixes versions of your code: {'; '.join(manifest.code_changes)}."
        warnings.warn(text, Caution, stacklevel=1)
    record = Record(payoff_name=manifest.payoff_name, config=config, quick=manifest.quick)
    record.code_changes = manifest.code_changes
    for name in manifest.epochs:
        record.append(manifest.open(folder, name, "epoch").value(trust=False))
    if manifest.verdict is not None:
        record.final = manifest.open(folder, manifest.verdict, "verdict").value(trust=False)
    return record


def read_run(folder: Path) -> Record:
    """Returns a run's record. It holds config.gin as unparsed text, unless that was edited."""
    manifest = Manifest.read(folder)
    return read_record(folder, manifest, manifest.config(folder) or "")


def last_epoch(folder: Path, record: Record) -> Epoch:
    if not record.history:
        raise UserError(f"{folder} has no completed epoch yet. Continue it with --resume.")
    return record.history[-1]
