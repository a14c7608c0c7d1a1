"""Runs jobs on a Ray cluster."""

import contextlib
import hashlib
import pickle
import time
from collections.abc import Iterator
from typing import Any

import double_oracle
from double_oracle.devices import check_name
from double_oracle.errors import UserError
from double_oracle.executors import pickling, ray_task
from double_oracle.executors.answers import result_of, shared_message
from double_oracle.executors.base import Executor
from double_oracle.executors.batch import Batch, Job, T, failure_of
from double_oracle.executors.importable import installed_only
from double_oracle.executors.ray_start import connected
from double_oracle.executors.ray_task import Parcel
from double_oracle.executors.watchdog import overdue

# Bytes. A smaller array travels within its job.
_STORED_FROM = 8192
# An array leaves the store after so many stages without use: about ten epochs of one run.
_KEPT_STAGES = 50
# Jobs in flight for each core, so that none waits for the driver.
_AHEAD = 4


class Cluster(Executor):
    """The shared object and each large array, such as a strategy's weights, are stored once.

    cores: of a private cluster. timeout: the seconds that a job may take.
    """

    def __init__(
        self, shared: object, address: str, cores: int, timeout: float | None, device: str = "cpu"
    ) -> None:
        check_name(device)
        if device not in ("cpu", "cuda"):
            raise UserError(f"Ray chooses each job's GPU, so give the device cuda, not {device}.")
        self.device, gpus = device, int(device == "cuda")
        self._timeout, self._stage, self._open = timeout, 0, True
        self._stored: dict[bytes, tuple[Any, int]] = {}
        self._running: dict[Any, int] = {}
        with installed_only():
            message = shared_message(shared)
        with contextlib.ExitStack() as stack:
            self._ray = ray = stack.enter_context(connected(address, cores))
            # Ray would retry a task that ran out of memory for ever.
            # It would also give each job on a GPU a new process, which loads the data anew.
            self._task = ray.remote(max_retries=0, max_calls=0, num_gpus=gpus)(ray_task.run)
            if gpus and not self._cores():
                raise UserError("The device cuda is missing: no node of the cluster has a GPU.")
            self._shared = ray.put(message)
            self.workers = max(1, sum(self._cores()))
            self._leave = stack.pop_all().close

    def work(self, batch: Batch[T]) -> Iterator[tuple[int, T]]:
        self._check_open()
        self._cancel(self._running)
        self._running = {}
        running, cores, before = self._running, self._cores(), self._stage
        try:
            while batch.waiting or running:
                self._enter(before + batch.additions)
                while batch.waiting and len(running) < _AHEAD * max(1, sum(cores)):
                    number = batch.waiting.popleft()
                    running[self._submit(batch.jobs[number], max(cores, default=1))] = number
                # Ray would turn what a signal's handler raises during its wait into Ctrl-C.
                if not (ready := self._ray.wait(list(running), timeout=0)[0]):
                    time.sleep(0.005)
                for task in ready:
                    number = running.pop(task)
                    try:
                        answer = self._ray.get(task)
                    except self._ray.exceptions.RayError as error:
                        _refuse_unfit_node(error)
                        batch.lost(number, self._fate(error))
                        cores = self._cores()
                        continue
                    yield number, result_of(batch.jobs.pop(number), answer)
                    self._check_open()
                    if (batch.waiting or running) and running is not self._running:
                        raise RuntimeError("A later batch of jobs has replaced this one.")
        finally:
            self._cancel(running)

    def close(self) -> None:
        self._cancel(self._running)
        self._open = False
        self._leave()

    def _check_open(self) -> None:
        if not self._open:
            raise RuntimeError("The executor is closed.")

    def _enter(self, stage: int) -> None:
        if stage != self._stage:
            self._stage = stage
            self._stored = {k: x for k, x in self._stored.items() if stage - x[1] <= _KEPT_STAGES}

    def _cores(self) -> list[int]:
        """Of each living node that has the device."""
        nodes = [x["Resources"] for x in self._ray.nodes() if x["Alive"]]
        return [int(x.get("CPU", 0)) for x in nodes if self.device == "cpu" or x.get("GPU")]

    def _submit(self, job: Job[Any], most_cores: int) -> Any:
        buffers: list[pickle.PickleBuffer] = []
        try:
            with installed_only():
                message = pickling.dumps(job, set(), pickling.Aside(buffers, _STORED_FROM))
        except Exception as error:
            raise failure_of(job.name, error, "cannot be sent to a worker") from None
        parcel = Parcel(message, [self._store(x) for x in buffers])
        # A job that asked for more than any node has would wait for ever.
        task = self._task.options(num_cpus=max(1, min(job.cores, most_cores)), name=job.name)
        version = double_oracle.__version__
        return task.remote(job.name, version, [self._shared], parcel, self._timeout)

    def _store(self, buffer: pickle.PickleBuffer) -> Any:
        key = hashlib.blake2b(buffer.raw(), digest_size=16).digest()
        known = self._stored.get(key)
        reference = known[0] if known else self._ray.put(bytes(buffer.raw()))
        self._stored[key] = reference, self._stage
        return reference

    def _cancel(self, running: dict[Any, int]) -> None:
        while running and self._open:
            self._ray.cancel(running.popitem()[0], force=True)

    def _fate(self, error: Exception) -> str:
        timed = f", or {overdue(self._timeout)}" if self._timeout else ""
        return f"was lost{timed}. Ray says: {str(error).strip():.1000}"


def _refuse_unfit_node(error: Exception) -> None:
    """A job's own exceptions come as answers, so this one arose before it could start."""
    cause = str(error).strip().splitlines()[-1]
    if cause.startswith(("ImportError", "ModuleNotFoundError")):
        raise UserError(
            f"A node cannot load double-oracle. {cause}\nInstall the same version on every node."
        ) from None
