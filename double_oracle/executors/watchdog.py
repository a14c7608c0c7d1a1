"""Tells a worker that has hung from one that is busy."""

import contextlib
import time

import psutil

# A job may take days, so without a time limit only idleness gives a hang away.
IDLE_SECONDS = 120.0
_IDLE_SHARE = 0.005


class Watchdog:
    """For one job. timeout: the seconds that it may take, in place of the test of idleness."""

    def __init__(self, pid: int, timeout: float | None) -> None:
        self._pid, self._timeout = pid, timeout
        self._since = time.monotonic()
        self._spent: float | None = None

    def complaint(self) -> str | None:
        """What is wrong, as in "the worker ran for over 5 seconds"."""
        waited = time.monotonic() - self._since
        if self._timeout is not None:
            return overdue(self._timeout) if waited > self._timeout else None
        # Most jobs end before the first look, which takes milliseconds.
        if waited < IDLE_SECONDS / (10 if self._spent is None else 1):
            return None
        before, self._spent, self._since = self._spent, self._cpu_seconds(), time.monotonic()
        if before is None or abs(self._spent - before) > _IDLE_SHARE * waited:
            return None
        return (
            f"hung: it computed nothing for {IDLE_SECONDS:g} seconds. "
            "If the job is meant to wait that long, give --job-timeout"
        )

    def _cpu_seconds(self) -> float:
        """Of the worker and all that it has started."""
        total = 0.0
        with contextlib.suppress(psutil.Error):
            worker = psutil.Process(self._pid)
            for process in (worker, *worker.children(recursive=True)):
                with contextlib.suppress(psutil.Error):
                    total += sum(process.cpu_times()[:4])
        return total


def overdue(timeout: float) -> str:
    return f"ran for over the --job-timeout of {timeout:g} seconds"
