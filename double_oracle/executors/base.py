"""What a job is, and what every executor promises."""

import abc
import traceback
from collections.abc import Iterator, Sequence
from typing import Any, Protocol, Self, TypeVar

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

# How often a job may lose its worker.
ATTEMPTS = 3


class Job(Protocol[T_co]):
    """Pure, seeded work: it may run in any process, and more than once."""

    @property
    def name(self) -> str:
        """What error messages call the job."""

    @property
    def cores(self) -> int:
        """How many processes the job keeps busy. Each has one thread for torch and BLAS."""

    def run(self, shared: Any) -> T_co:
        """Does the work. `shared` is what the executor was opened with, and must not be changed."""


class JobError(RuntimeError):
    """A job raised an exception, could not travel, or kept killing its worker."""


def failure_of(name: str, error: BaseException, what: str = "failed") -> JobError:
    """Holds the traceback as text, because the exception itself may not survive pickling."""
    trace = "".join(traceback.format_exception(error)).rstrip()
    return JobError(f"Job '{name}' {what}:\n{trace}")


def lost(name: str, fate: str) -> JobError:
    return JobError(f"Job '{name}' lost its worker {ATTEMPTS} times. The last one {fate}.")


class Executor(abc.ABC):
    """Runs batches of jobs, one batch at a time, until it is closed.

    device: the one that its workers have, for jobs that can use it.
    """

    workers: int = 1
    device: str = "cpu"

    @abc.abstractmethod
    def run(self, jobs: Sequence[Job[T]]) -> Iterator[tuple[int, T]]:
        """Starts the jobs in order, and yields (index, result) as each one finishes.

        A job's UserError arrives as a UserError, and any other exception as a JobError. Either
        ends the batch, as does dropping the iterator or starting on another batch.
        """

    @abc.abstractmethod
    def close(self) -> None:
        """Ends all work at once. Closing twice is harmless."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
