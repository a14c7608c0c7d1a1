"""The driver's hold on one worker process, and on everything that the worker starts."""

import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import Sequence
from queue import SimpleQueue
from typing import Any, TypeAlias

import double_oracle
from double_oracle.executors import pickling
from double_oracle.executors.batch import Job
from double_oracle.executors.channel import Channel
from double_oracle.executors.threads import ONE_THREAD_ENVIRONMENT
from double_oracle.executors.watchdog import Watchdog

# Each worker with its answer, or with None if it died.
Answers: TypeAlias = SimpleQueue[tuple["Worker", bytearray | None]]

# Unlike multiprocessing, this never runs the user's main script. The package is loaded by its
# file, since the driver's sys.path may by now lead to another copy or to none.
_START = """
import sys
descriptor, package, *sys.path[:] = sys.argv[1:]
del sys.argv[1:]
from importlib.util import module_from_spec, spec_from_file_location
spec = spec_from_file_location("double_oracle", package)
sys.modules[spec.name] = module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
from double_oracle.executors.serving import serve
serve(int(descriptor))
"""

# The guard's input closes however the driver ends, and it then kills its process group. A thread
# in the worker could not do this while a job holds the interpreter lock.
_GUARD = "trap '' HUP INT TERM; read line; kill -s KILL 0"

_WORKERS: weakref.WeakSet["Worker"] = weakref.WeakSet()


class Worker:
    """A worker and its guard, in a process group of their own that Ctrl-C does not reach.

    Threads do the waiting, so that neither starting nor submitting blocks the driver.
    """

    def __init__(self, shared: bytes, descriptors: Sequence[int]) -> None:
        self.known_classes: set[str] = set()
        self._requests: SimpleQueue[tuple[bytes, bytes, Answers, Watchdog] | None] = SimpleQueue()
        self._stopped = False
        self._watchdog: Watchdog | None = None
        self._complaint: str | None = None
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD], stdin=subprocess.PIPE, bufsize=0, process_group=0
        )
        ours, theirs = socket.socketpair()
        self._channel = Channel(ours)
        try:
            with theirs:
                self._process = _start(theirs.fileno(), self._guard.pid, descriptors)
        except BaseException:
            self._release()
            self._guard.wait()
            raise
        _WORKERS.add(self)
        threading.Thread(target=self._converse, args=(shared,), daemon=True).start()
        threading.Thread(target=self._await_death, daemon=True).start()

    @property
    def alive(self) -> bool:
        return not self._stopped and self._process.returncode is None

    @property
    def fate(self) -> str:
        """How a stopped worker ended, as in "the worker was killed by SIGKILL"."""
        status = self._process.wait()
        if self._complaint:
            return self._complaint
        if status == -signal.SIGKILL:
            return "was killed by SIGKILL, which often means that memory ran out"
        if status < 0:
            return f"was killed by signal {-status} ({signal.strsignal(-status)})"
        return f"exited with status {status}"

    def submit(self, job: Job[Any], answers: Answers, timeout: float | None) -> None:
        self._watchdog = Watchdog(self._process.pid, timeout)
        header = pickle.dumps((_working_directory(), sys.path, job.name))
        self._requests.put(
            (header, pickling.dumps(job, self.known_classes), answers, self._watchdog)
        )

    def stop_if_hung(self) -> None:
        """Its job is then answered as if it had died."""
        if self.alive and self._watchdog and (complaint := self._watchdog.complaint()):
            self._complaint = complaint
            self.stop()

    def stop(self) -> None:
        """Kills the worker and its descendants. Jobs are pure, so there is nothing to save."""
        if self._stopped:
            return
        # The guard is reaped only below, so the group's number cannot have been reused.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, signal.SIGKILL)
        self._process.kill()  # In case a job moved it to another group.
        self._stopped = True
        self._requests.put(None)
        self._process.wait()
        self._guard.wait()
        self._cut_lifeline()

    def _converse(self, shared: bytes) -> None:
        with contextlib.suppress(OSError):
            self._channel.send(shared)
        while request := self._requests.get():
            header, job, answers, watchdog = request
            answer = None
            try:
                self._channel.send(header)
                self._channel.send(job)
                self._channel.receive()
                watchdog.loaded()
                answer = self._channel.receive()
            except (EOFError, OSError, MemoryError):
                pass
            answers.put((self, answer))
            del request, job, answer
        self._channel.close()

    def _await_death(self) -> None:
        # A child that a job forked keeps the socket open, so its closing cannot be relied on.
        self._process.wait()
        self._channel.hang_up()

    def _cut_lifeline(self) -> None:
        if self._guard.stdin:
            self._guard.stdin.close()

    def _release(self) -> None:
        self._stopped = True
        self._cut_lifeline()
        self._channel.close()


def _start(descriptor: int, group: int, others: Sequence[int]) -> subprocess.Popen[bytes]:
    path = [entry for entry in sys.path if isinstance(entry, str)]
    # -u, because workers end by being killed, which would lose what they had printed.
    return subprocess.Popen(
        [sys.executable, "-u", "-c", _START, str(descriptor), double_oracle.__file__, *path],
        stdin=subprocess.DEVNULL,
        pass_fds=[descriptor, *others],
        env=os.environ | ONE_THREAD_ENVIRONMENT,
        process_group=group,
    )


def _working_directory() -> str:
    try:
        return os.getcwd()  # noqa: PTH109
    except FileNotFoundError:
        return os.curdir


def _disown_workers() -> None:
    """A fork of the driver must neither keep the workers alive nor stop them as it exits."""
    for worker in _WORKERS:
        worker._release()


os.register_at_fork(after_in_child=_disown_workers)
