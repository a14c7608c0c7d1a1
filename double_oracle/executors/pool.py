"""Runs jobs on worker processes that live as long as the executor."""

import contextlib
import weakref
from collections.abc import Iterable, Iterator, Sequence
from queue import Empty, SimpleQueue
from typing import Any

from double_oracle.executors.answers import settle, shared_message
from double_oracle.executors.base import Executor
from double_oracle.executors.batch import Batch, T, failure_of
from double_oracle.executors.worker import Answers, Worker


class Pool(Executor):
    """descriptors: open files that every worker inherits, under the same numbers.

    timeout: the seconds that a job may take. With None, it may take any while it computes.
    """

    def __init__(
        self,
        shared: object,
        size: int,
        descriptors: Sequence[int] = (),
        timeout: float | None = None,
    ) -> None:
        self._shared, self._timeout = shared_message(shared), timeout
        self.workers, self._descriptors = size, descriptors
        self._workers: list[Worker] = []
        self._running: dict[Worker, int] = {}
        self._stop = weakref.finalize(self, _stop_all, self._workers)
        self._workers.extend(Worker(self._shared, descriptors) for _ in range(size))

    def work(self, batch: Batch[T]) -> Iterator[tuple[int, T]]:
        _stop_all(list(self._running))
        # Each batch has its own queue, so a late answer to an earlier one goes nowhere.
        answers: Answers = SimpleQueue()
        self._running = {}
        running = self._running
        for worker in self._workers:
            worker.known_classes.clear()  # A script may have changed them since the last batch.
        try:
            while running or batch.waiting:
                self._start_what_fits(batch, answers)
                if not running:
                    break
                worker, answer = _next_of(answers, running)
                self._check_open()
                number = running.pop(worker)
                if answer is None:
                    worker.stop()
                    batch.lost(number, worker.fate)
                    continue
                results = settle(batch, number, answer)
                # Before yielding, so that the workers are busy while the caller saves the result.
                self._start_what_fits(batch, answers)
                yield from results
                if (running or batch.waiting) and running is not self._running:
                    raise RuntimeError("A later batch of jobs has replaced this one.")
        finally:
            _stop_all(list(running))

    def close(self) -> None:
        self._stop()

    def _check_open(self) -> None:
        if not self._stop.alive:
            raise RuntimeError("The executor is closed.")

    def _start_what_fits(self, batch: Batch[Any], answers: Answers) -> None:
        """No job overtakes another, so small ones cannot starve a large one."""
        jobs, waiting = batch.jobs, batch.waiting
        while waiting:
            self._check_open()
            job = jobs[waiting[0]]
            cores = sum(max(jobs[i].cores, 1) for i in (waiting[0], *self._running.values()))
            if self._running and cores > len(self._workers):
                return
            worker = self._idle_worker()
            self._running[worker] = number = waiting.popleft()
            try:
                worker.submit(job, answers, self._timeout)
            except Exception as error:
                failure = failure_of(job.name, error, "cannot be sent to a worker")
            else:
                continue
            # It would be taken to know the classes in a message that it never got.
            worker.stop()
            del self._running[worker]
            batch.fail(number, failure)

    def _idle_worker(self) -> Worker:
        idle = [worker for worker in self._workers if worker not in self._running]
        for worker in idle:
            if worker.alive:
                return worker
        idle[0].stop()
        replacement = Worker(self._shared, self._descriptors)
        self._workers[self._workers.index(idle[0])] = replacement
        return replacement


def _next_of(answers: Answers, running: Iterable[Worker]) -> tuple[Worker, bytearray | None]:
    # A signal delivered to another thread does not wake this one, which alone runs its handler.
    while True:
        with contextlib.suppress(Empty):
            return answers.get(timeout=0.1)
        for worker in running:
            worker.stop_if_hung()


def _stop_all(workers: list[Worker]) -> None:
    for worker in workers:
        worker.stop()
