"""However the driver ends, no worker and no child of a worker outlives it."""

import os
import signal

import pytest
from toy_jobs import PATIENCE, is_running, pids_in, run_script, start_script, wait_until

BUSY_DRIVER = """
    import os, signal, time
    from pathlib import Path
    from double_oracle.executors import open_executor
    from toy_jobs import Call, hang_with_a_child, is_running, pids_in, wait_until

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with open_executor(Path.cwd(), 2) as pool:
            list(pool.run([Call(hang_with_a_child)]))
    except KeyboardInterrupt:
        wait_until(lambda: not any(map(is_running, pids_in(Path.cwd(), 2))))
        print("all ended before the driver")
"""


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_busy_workers_and_their_children_quietly(tmp_path, ending):
    driver = start_script(tmp_path, BUSY_DRIVER)
    try:
        pids = pids_in(tmp_path, 2)
        # A terminal sends Ctrl-C to the driver's whole process group.
        (os.killpg if ending == signal.SIGINT else os.kill)(driver.pid, ending)
        # Every descendant shares these pipes, so they close only when the last has gone.
        output, errors = driver.communicate(timeout=PATIENCE)
    finally:
        driver.kill()
    assert errors == ""
    assert output == ("" if ending == signal.SIGKILL else "all ended before the driver\n")
    wait_until(lambda: not any(map(is_running, pids)))


def test_a_fork_of_the_driver_neither_stops_the_workers_nor_keeps_them_alive(tmp_path):
    source = """
        import os, warnings
        from pathlib import Path
        from double_oracle.executors import open_executor
        from toy_jobs import *

        warnings.simplefilter("ignore", DeprecationWarning)
        pool = open_executor(Path.cwd(), 2)
        ask = [Call(lambda _: os.getpid())] * 2
        workers = results_of(pool, ask)
        if not os.fork():
            sys.exit()
        os.wait()
        assert results_of(pool, ask) == workers

        batch = pool.run([Call(hang_with_a_child), echo(0)])
        next(batch)
        pids = pids_in(Path.cwd(), 2)
        if not os.fork():
            wait_until(lambda: not any(map(is_running, pids)))
            print("outlived them")
            sys.exit()
        os._exit(0)
    """
    assert run_script(tmp_path, source) == "outlived them\n"
