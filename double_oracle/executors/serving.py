"""What a worker process does.

It receives the shared object, then two messages for each job: the driver's working directory and
sys.path with the job's name, then the job. It sends an empty message once that is loaded, and
then its answer.
"""

import contextlib
import os
import pickle
import signal
import socket
import sys

from double_oracle.executors.answers import answer, load
from double_oracle.executors.channel import Channel


def serve(descriptor: int) -> None:
    """Runs jobs until the driver goes away."""
    # A terminal set to `tostop` would otherwise suspend a worker that prints.
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    os.set_inheritable(descriptor, False)
    channel = Channel(socket.socket(fileno=descriptor))
    os.register_at_fork(after_in_child=channel.close)
    with contextlib.suppress(EOFError, OSError):
        shared = load(channel.receive())
        while True:
            folder, path, name = pickle.loads(channel.receive())
            sys.path[:] = path
            with contextlib.suppress(OSError):
                os.chdir(folder)
            job = load(channel.receive())
            channel.send(b"")
            channel.send(answer(name, shared, job))
            del job
