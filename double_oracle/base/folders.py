"""Claims the folder that a command writes, and keeps every write inside that very folder.

A name does not identify a folder: while a command runs, its folder may be renamed or deleted, and
another may take the name. So a `Folder` holds the folder open, and writes through that handle.
"""

import contextlib
import functools
import itertools
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Self

from double_oracle.base import files
from double_oracle.base.errors import UserError, unwritable

# This file is in a new folder, and locked, until the folder holds a result.
_CLAIM = ".claimed"
# This one lists what has been written until then, so that it can be cleared after a kill.
_DRAFTS = ".drafts"
# With one of these files a folder can be resumed, as its advice says.
_RESUMABLE = {
    "manifest.json": "continue that run with",
    "study.json": "continue that run with",
    "plan.json": "continue that audit, or add a --defence to it, with audit",
    "score.json": "continue it, or add a --defence to it, with score",
}


class Folder:
    """An existing folder that is open for writing. Names are relative to it.

    lock: the name of a lock file, which keeps other processes out until the folder is closed.
    """

    def __init__(self, path: Path, *, lock: str | None = None) -> None:
        self.path = path
        self._written: set[str] = set()
        with contextlib.ExitStack() as held:
            try:
                self._handle = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
                held.callback(os.close, self._handle)
                self._landmarks = {".": os.fstat(self._handle)}
                if lock is not None:
                    held.callback(files.lock(path, lock).release)
                    # A folder that was emptied is still the same folder, but has lost this file.
                    self._landmarks[lock] = (path / lock).stat()
            except OSError as error:
                raise UserError(f"{path} cannot be opened for writing: {error.strerror}.") from None
            self._held = held.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Closes the folder. If it has gone, that is reported in place of the error it caused."""
        with contextlib.closing(self):
            if isinstance(error, Exception):
                self.check()

    def close(self) -> None:
        self._held.close()
        self._handle = -1  # The system gives the old number to the next file that is opened.

    def check(self) -> None:
        """Refuses to go on unless `path` still leads to this folder."""
        with contextlib.suppress(OSError):
            if all(os.path.samestat((self.path / x).stat(), y) for x, y in self._landmarks.items()):
                return
        raise UserError(
            f"{self.path} was renamed, deleted or replaced while it was in use, so the work has "
            "stopped. If it was renamed, it holds what was finished, and --resume with the new "
            "name continues a run, a study or an audit."
        )

    def write(self, name: str | Path, content: bytes) -> str:
        """Writes a file atomically, even if the folder was renamed, and returns its checksum."""
        with self._writing(name):
            self._make(Path(name).parent)
            files.replace(Path(name), content, within=self._handle)
        return files.checksum(content)

    def save(self, contents: Mapping[str, bytes]) -> None:
        """Writes the files of a result. A renamed folder gets them all before the work stops."""
        for name, content in contents.items():
            self.write(name, content)
        self.keep()
        self.check()

    def subfolder(self, name: str | Path) -> Path:
        """Makes a folder within this one, and returns its path for a writer that needs a path."""
        self.check()
        with self._writing(name):
            self._make(Path(name))
        return self.path / name

    def remove(self, *names: str) -> None:
        """Removes these files and folders, as far as they exist and can be removed."""
        for name in names:
            shutil.rmtree(name, ignore_errors=True, dir_fd=self._handle)
            with contextlib.suppress(OSError):
                os.unlink(name, dir_fd=self._handle)

    def keep(self) -> None:
        """Declares that the folder holds a result, so that no later failure removes it."""

    def own(self, *names: str) -> None:
        """Counts these files and folders as written through this object."""
        self._written.update(names)

    def discard(self) -> None:
        """Removes what was written through this object, and nothing that others put there."""
        self.remove(*self._written)

    def _make(self, folder: Path) -> None:
        for part in (*reversed(folder.parents), folder)[1:]:
            with contextlib.suppress(FileExistsError):
                os.mkdir(part, dir_fd=self._handle)

    @contextlib.contextmanager
    def _writing(self, name: str | Path) -> Iterator[None]:
        self.own(*Path(name).parts[:1])
        try:
            yield
        except OSError as error:
            self.check()
            raise unwritable(self.path / name, error) from error


class _NewFolder(Folder):
    """A claimed folder, which is removed on closing unless it holds something."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, lock=_CLAIM)
        self._kept = False

    def own(self, *names: str) -> None:
        if not self._kept and (new := set(names) - self._written):
            opener = functools.partial(os.open, mode=0o666, dir_fd=self._handle)
            # Whatever stops this write stops the one that follows too, which reports it.
            with contextlib.suppress(OSError), open(_DRAFTS, "ab", opener=opener) as file:
                file.writelines(os.fsencode(f"{x}\n.{x}.part\n") for x in new)
        super().own(*names)

    def keep(self) -> None:
        self._kept = True
        self._landmarks.pop(_CLAIM, None)
        self.remove(_DRAFTS, _CLAIM)

    def close(self) -> None:
        if not self._kept:
            self.discard()
        self.keep()
        with contextlib.suppress(UserError, OSError):
            self.check()
            self.path.rmdir()
        super().close()


@contextlib.contextmanager
def claim(path: Path, *, alternatives: Iterable[Path] = ()) -> Iterator[Folder]:
    """Makes a new, writable folder that no other command can get. Without a result it goes again.

    alternatives: the paths beside `path` to try in turn if that is taken.
    """
    with contextlib.ExitStack() as stack:
        try:
            for parent in reversed(path.parents):
                if not parent.is_dir():
                    parent.mkdir(exist_ok=True)
                    stack.callback(_remove_if_empty, parent)
            folder = next(filter(None, map(_take, itertools.chain([path], alternatives))), None)
        except FileExistsError as error:
            problem = f"{error.filename} is not a folder"
            raise UserError(f"The folder {path} cannot be made: {problem}.") from None
        except OSError as error:
            raise UserError(f"The folder {path} cannot be made: {error.strerror}.") from None
        if folder is None:
            raise _taken(path)
        stack.enter_context(folder)
        folder.write(".trial", b"A full disk has room for a folder, but not for this.")
        folder.remove(".trial")
        yield folder


def _take(path: Path) -> Folder | None:
    """Makes the folder, or takes over one whose command was killed before it had a result."""
    try:
        path.mkdir()
    except FileExistsError:
        if not is_unfinished(path):
            return None
    try:
        folder = _NewFolder(path)
    except files.Locked:
        return None
    except UserError:
        _remove_if_empty(path)
        raise
    if is_unfinished(path):
        folder.remove(*(x.name for x in path.glob("*") if x.name not in (_CLAIM, _DRAFTS)))
        return folder
    folder.close()
    return None


def is_unfinished(path: Path) -> bool:
    """Whether a command has claimed the folder, which holds only what that wrote, and no result."""
    try:
        names = {x.name for x in path.iterdir()}
        drafts = os.fsdecode((path / _DRAFTS).read_bytes()).split("\n") if _DRAFTS in names else []
    except OSError:
        return False
    return names - {_DRAFTS, *drafts} == {_CLAIM} and names.isdisjoint(_RESUMABLE)


def _taken(path: Path) -> UserError:
    if is_unfinished(path):
        return UserError(
            f"{path} already exists: another command took it. Give --out a new folder."
        )
    hints = (x for name, x in _RESUMABLE.items() if os.path.lexists(path / name))
    hint = next((f", or {x} --resume {path}" for x in hints), "")
    return UserError(f"{path} already exists. Give --out a new folder{hint}.")


def _remove_if_empty(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.rmdir()
