"""Runs jobs one after another in the driver, where a debugger can reach them."""

from collections.abc import Iterator, Sequence

from double_oracle.errors import UserError
from double_oracle.executors.base import Executor, Job, T, failure_of
from double_oracle.executors.threads import one_thread


class InProcess(Executor):
    def __init__(self, shared: object) -> None:
        self._shared = shared
        self._closed = False

    def run(self, jobs: Sequence[Job[T]]) -> Iterator[tuple[int, T]]:
        for index, job in enumerate(jobs):
            if self._closed:
                raise RuntimeError("The executor is closed.")
            try:
                with one_thread():
                    result = job.run(self._shared)
            except UserError:
                raise
            # SystemExit and KeyboardInterrupt pass: here they may come from the driver's signals.
            except Exception as error:
                raise failure_of(job.name, error) from error
            yield index, result

    def close(self) -> None:
        self._closed = True
