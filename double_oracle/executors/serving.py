"""What a worker process does.

It receives the shared object, then two messages for each job: the driver's working directory and
sys.path with the job's name, then the job. It answers with (result, None) or (None, error).
"""

import contextlib
import os
import pickle
import signal
import socket
import sys
from typing import Any

from double_oracle.errors import UserError
from double_oracle.executors import classes, pickling
from double_oracle.executors.base import failure_of
from double_oracle.executors.channel import Channel
from double_oracle.executors.threads import one_thread


def serve(descriptor: int) -> None:
    """Runs jobs until the driver goes away."""
    # A terminal set to `tostop` would otherwise suspend a worker that prints.
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    os.set_inheritable(descriptor, False)
    channel = Channel(socket.socket(fileno=descriptor))
    os.register_at_fork(after_in_child=channel.close)
    with contextlib.suppress(EOFError, OSError):
        shared, trouble = _load(channel.receive())
        while True:
            folder, path, name = pickle.loads(channel.receive())
            sys.path[:] = path
            with contextlib.suppress(OSError):
                os.chdir(folder)
            job, error = _load(channel.receive())
            if error := trouble or error:
                channel.send(_report(name, error, "could not be loaded by its worker"))
            else:
                channel.send(_answer(name, job, shared))
            del job


def _load(message: bytearray) -> tuple[Any, BaseException | None]:
    try:
        return pickling.loads(message), None
    except BaseException as error:
        return None, error


def _answer(name: str, job: Any, shared: object) -> bytes:
    try:
        with one_thread():
            result = job.run(shared)
    except BaseException as error:
        return _report(name, error, "failed")
    try:
        return pickling.dumps((result, None), known=classes.borrowed())
    except Exception as error:
        return _report(name, error, "gave a result that cannot be sent back")


def _report(name: str, error: BaseException, what: str) -> bytes:
    if isinstance(error, UserError):
        return pickle.dumps((None, UserError(str(error))))
    return pickle.dumps((None, failure_of(name, error, what)))
