"""What a job is, and the jobs that an executor is working through."""

import traceback
from collections import Counter, deque
from collections.abc import Iterable
from typing import Any, Generic, Protocol, TypeVar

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


class Batch(Generic[T]):
    """Jobs numbered as they were added. More may be added between any two results.

    jobs: the unfinished ones, by number.
    waiting: the numbers of those that have not started, in order.
    additions: how often jobs were added.
    """

    def __init__(self) -> None:
        self.jobs: dict[int, Job[T]] = {}
        self.waiting: deque[int] = deque()
        self.additions = self._count = 0
        self._deaths: Counter[int] = Counter()

    def add(self, jobs: Iterable[Job[T]]) -> range:
        """Returns their numbers."""
        added = dict(enumerate(jobs, start=self._count))
        numbers = range(self._count, self._count + len(added))
        self.jobs |= added
        self.waiting.extend(numbers)
        self.additions, self._count = self.additions + 1, numbers.stop
        return numbers

    def withdraw(self, numbers: range) -> None:
        """Those of these jobs that have not started never will."""
        for number in [x for x in self.waiting if x in numbers]:
            self.waiting.remove(number)
            del self.jobs[number]

    def fail(self, number: int, error: Exception) -> None:
        """This job will give no result. That ends the batch, unless a subclass spares the rest."""
        raise error

    def lost(self, number: int, fate: str) -> None:
        """Its worker has died, as `fate` says. It goes first again, if it has attempts left."""
        self._deaths[number] += 1
        if self._deaths[number] < ATTEMPTS:
            self.waiting.appendleft(number)
            return
        name = self.jobs[number].name
        words = f"Job '{name}' lost its worker {ATTEMPTS} times. The last one {fate}."
        self.fail(number, JobError(words))
