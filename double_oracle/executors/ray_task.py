"""What a Ray worker does. It shares no files with the driver, and has only what is installed."""

import faulthandler
import sys
from typing import Any

import double_oracle
from double_oracle.executors.answers import Loaded, answer, load

# The one shared object that this process holds, by its reference's name.
_HELD: dict[str, Loaded] = {}


def run(
    name: str, version: str, shared: list[Any], timeout: float | None, job: bytes, *arrays: bytes
) -> bytes:
    """shared: a reference to its pickle. It is in a list, or Ray would fetch it for every job.

    job, arrays: a pickle, and its large arrays, which Ray has fetched from the object store.
    """
    import ray

    if version != double_oracle.__version__:
        raise ImportError(f"It has version {double_oracle.__version__}, and the driver {version}.")
    if (key := shared[0].hex()) not in _HELD:
        _HELD.clear()
        _HELD[key] = load(ray.get(shared[0]))
    # Copies, because bytes are read-only.
    loaded = load(job, [bytearray(x) for x in arrays])
    if timeout is not None:
        # It needs no interpreter lock, and shows where the job hung.
        faulthandler.dump_traceback_later(timeout, exit=True, file=sys.__stderr__ or 2)
    try:
        return answer(name, _HELD[key], loaded)
    finally:
        faulthandler.cancel_dump_traceback_later()
