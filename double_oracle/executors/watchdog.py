"""Tells a worker that has hung from one that is busy."""

import contextlib
import time

import psutil

# A job may take days, so without a time limit only idleness gives a hang away.
IDLE_SECONDS = 120.0
_IDLE_SHARE = 0.005
# Seconds. Between two looks that are further apart, the run was suspended or busy with answers.
_LONGEST_GAP = 1.0


class Watchdog:
    """For one job. timeout: the seconds that it may take, in place of the test of idleness."""

    def __init__(self, pid: int, timeout: float | None) -> None:
        self._pid, self._timeout = pid, timeout
        self._looked, self._waited, self._ran = time.monotonic(), 0.0, 0.0
        self._spent: float | None = None
        self._loaded = False

    def loaded(self) -> None:
        """The timeout counts from here, since a new worker takes seconds to start."""
        self._loaded = True

    def complaint(self) -> str | None:
        """What is wrong, as in "the worker ran for over 5 seconds". Is asked often."""
        now = time.monotonic()
        gap, self._looked = min(now - self._looked, _LONGEST_GAP), now
        if self._timeout is not None and self._loaded:
            self._ran += gap
            return overdue(self._timeout) if self._ran > self._timeout else None
        self._waited = waited = self._waited + gap
        # Most jobs end before the first measurement, which takes milliseconds.
        if waited < IDLE_SECONDS / (10 if self._spent is None else 1):
            return None
        before, self._spent, self._waited = self._spent, self._cpu_seconds(), 0.0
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
