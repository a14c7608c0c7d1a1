"""Reads and writes whole files. A kill leaves the old content or the new, never a part."""

import contextlib
import hashlib
import json
import os
from pathlib import Path

from double_oracle.errors import UserError, unwritable


def write(path: Path, content: bytes) -> str:
    """Returns the content's checksum."""
    temporary = path.with_name(f".{path.name}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
        sync_folder(path.parent)
    except OSError as error:
        with contextlib.suppress(OSError):
            temporary.unlink()
        raise unwritable(path, error) from error
    return checksum(content)


def read(path: Path, expected: str | None = None) -> bytes:
    """expected: the checksum that the content must have."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error
    if expected not in (None, checksum(content)):
        raise UserError(f"{path} is damaged: it has changed since the run wrote it.")
    return content


def sync_folder(folder: Path) -> None:
    """Makes a rename within the folder survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def as_json(data: dict[str, object]) -> bytes:
    """Strict JSON, with each top-level key on a line of its own."""
    lines = (f"  {json.dumps(key)}: {json.dumps(x, allow_nan=False)}" for key, x in data.items())
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()
