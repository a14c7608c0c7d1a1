"""Holds torch and BLAS to one thread: a sum split across threads rounds differently."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator

import threadpoolctl

from double_oracle.executors.cores import usable_cores
from double_oracle.executors.environment import environment

# A library reads these as it loads, so they bind whatever a job imports or starts.
ONE_THREAD_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "BLIS_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
}

_Dial = tuple[Callable[[], int], Callable[[int], object]]


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Limits every numerical library, loaded or not yet, and restores them afterwards."""
    counts = {library: get() for library, (get, _) in _dials(len(sys.modules)).items()}
    try:
        with environment(ONE_THREAD_ENVIRONMENT):
            _turn(lambda library: 1)
            yield
    finally:
        _turn(lambda library: counts.get(library) or _default_count())


def _turn(count_for: Callable[[str], int]) -> None:
    for library, (get, set_count) in _dials(len(sys.modules)).items():
        if get() != (count := count_for(library)):
            set_count(count)


@functools.lru_cache(maxsize=1)
def _dials(modules_loaded: int) -> dict[str, _Dial]:
    """Each loaded library's thread count. Looking takes milliseconds, so it waits for an import."""
    dials: dict[str, _Dial] = {}
    # torch goes first: it reports OpenMP's count, but also sets that of its private copy of MKL.
    if (torch := sys.modules.get("torch")) and hasattr(torch, "set_num_threads"):
        dials["torch"] = torch.get_num_threads, torch.set_num_threads
    for library in threadpoolctl.ThreadpoolController().lib_controllers:
        dials[library.filepath] = library.get_num_threads, library.set_num_threads
    return dials


def _default_count() -> int:
    """What a library that a job loaded would have chosen, had it not been limited."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return (int(asked) if asked.isdecimal() else 0) or usable_cores()
