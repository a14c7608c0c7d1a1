import os
import sys

import pytest
import threadpoolctl
from toy_jobs import Call, results_of, run_script

from double_oracle.executors import JobError, open_executor


def test_the_drivers_settings_return_after_a_job_that_fails(monkeypatch):
    def counts():
        return {library["num_threads"] for library in threadpoolctl.threadpool_info()}

    def fail(_):
        raise RuntimeError(f"saw {counts()} and {os.environ['MKL_NUM_THREADS']}")

    monkeypatch.setenv("MKL_NUM_THREADS", "3")
    environment = dict(os.environ)
    with threadpoolctl.threadpool_limits(2), open_executor(None, 1) as executor:
        before = counts()
        with pytest.raises(JobError, match=r"saw (\{1\}|set\(\)) and 1"):
            results_of(executor, [Call(fail)])
        assert counts() == before
    assert dict(os.environ) == environment
    # threadpoolctl cannot reach torch's MKL, whose two threads would slow every later test.
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(torch.get_num_threads())


@pytest.mark.slow
def test_torch_has_one_thread_whenever_it_is_imported_and_results_are_identical(tmp_path):
    source = """
        import os, re
        os.environ.update(OMP_NUM_THREADS="2", MKL_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2")
        from double_oracle.executors import open_executor
        from toy_jobs import Call, results_of

        def compute(_):
            import numpy, threadpoolctl, torch
            assert torch.get_num_threads() == 1
            assert {x["num_threads"] for x in threadpoolctl.threadpool_info()} <= {1}
            mkl = re.findall(r"mkl_get_max_threads\\(\\) : (.*)", torch.__config__.parallel_info())
            assert set(mkl) <= {"1"}
            data = numpy.random.default_rng(0).normal(size=(8, 100_000)).astype("float32")
            tensor = torch.tensor(data)
            return tensor.sum(), tensor @ tensor.T, torch.tensor(data @ data.T)

        with open_executor(None, 1) as here, open_executor(None, 2) as pool:
            for executor in (here, pool):
                assert results_of(executor, [Call(lambda _: "torch" in sys.modules)]) == [False]
            [first] = results_of(here, [Call(compute)])
            import torch
            assert torch.get_num_threads() == 2
            torch.set_num_threads(3)
            meddle = Call(lambda _: torch.set_num_threads(4))
            for executor in (here, pool):
                results_of(executor, [meddle])
                [again] = results_of(executor, [Call(compute)])
                assert all(map(torch.equal, first, again))
                assert torch.get_num_threads() == 3

            import threadpoolctl
            with threadpoolctl.threadpool_limits(1):  # This leaves torch's own MKL as it is.
                results_of(here, [Call(compute)])

            results_of(pool, [Call(lambda _: again[0].zero_())])
            assert again[0] != 0 and not again[0].is_shared()
    """
    run_script(tmp_path, source)
