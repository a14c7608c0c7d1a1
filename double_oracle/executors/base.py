"""What every executor promises."""

import abc
from collections.abc import Iterator, Sequence
from typing import Self

from double_oracle.executors.batch import Batch, Job, T


class Executor(abc.ABC):
    """Runs batches of jobs, one batch at a time, until it is closed.

    device: the one that its workers have, for jobs that can use it.
    """

    workers: int = 1
    device: str = "cpu"

    @abc.abstractmethod
    def work(self, batch: Batch[T]) -> Iterator[tuple[int, T]]:
        """Starts the jobs in order, and yields (number, result) as each one finishes.

        A job's UserError arrives as a UserError, and any other exception as a JobError. Either
        ends the batch, as does dropping the iterator or starting on another batch.
        """

    @abc.abstractmethod
    def close(self) -> None:
        """Ends all work at once. Closing twice is harmless."""

    def run(self, jobs: Sequence[Job[T]]) -> Iterator[tuple[int, T]]:
        """Works through a batch of just these jobs."""
        batch = Batch[T]()
        batch.add(jobs)
        return self.work(batch)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
