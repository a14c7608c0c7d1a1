"""What a Ray worker does. It shares no files with the driver, and has only what is installed."""

import faulthandler
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import double_oracle
from double_oracle.executors.answers import Loaded, answer, load

# The one shared object that this process holds, by its reference's name.
_HELD: dict[str, Loaded] = {}


class Parcel(NamedTuple):
    """A pickle, and references to its large arrays, which lie in the object store."""

    message: bytes
    arrays: Sequence[Any]


def run(name: str, version: str, shared: list[Any], job: Parcel, timeout: float | None) -> bytes:
    """shared: a reference to its pickle. It is in a list, or Ray would fetch it for every job."""
    import ray

    if version != double_oracle.__version__:
        raise ImportError(f"It has version {double_oracle.__version__}, and the driver {version}.")
    if (key := shared[0].hex()) not in _HELD:
        _HELD.clear()
        _HELD[key] = load(ray.get(shared[0]))
    # Copies, because the store's memory is read-only.
    loaded = load(job.message, [bytearray(x) for x in ray.get(list(job.arrays))])
    if timeout is not None:
        # It needs no interpreter lock, and shows where the job hung.
        faulthandler.dump_traceback_later(timeout, exit=True, file=sys.__stderr__ or 2)
    try:
        return answer(name, _HELD[key], loaded)
    finally:
        faulthandler.cancel_dump_traceback_later()
