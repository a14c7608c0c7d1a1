import contextlib
import gc
import os

import pytest

# Set before torch loads. The tests run side by side, and their tensors are small.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_addoption(parser):
    parser.addoption("--everything", action="store_true", help="also run the tests marked slow")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left to make test-all")
    config.addinivalue_line(
        "markers", "pictures: renders TensorBoard's pictures, as a user's run does"
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--everything"):
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_collection_finish():
    """Keeps the garbage collector from walking through the libraries and all the tests again."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A hook, so that it also covers the runs that shared fixtures make."""
    from unrendered import unrendered

    with contextlib.nullcontext() if item.get_closest_marker("pictures") else unrendered():
        return (yield)


@pytest.fixture(autouse=True, scope="module")
def only_its_own_attacks(request):
    """Unregisters other files' attacks while a test file runs, or the suite would try them."""
    from double_oracle.base.settings import KINDS

    others = {
        name: KINDS.pop(name)
        for name, kind in list(KINDS.items())
        if kind.HEADING == "attacks"
        and not kind.__module__.startswith("double_oracle.")
        and kind.__module__ != request.module.__name__
    }
    yield
    KINDS.update(others)


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """Works in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
