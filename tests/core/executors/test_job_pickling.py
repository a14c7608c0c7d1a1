import pickle
import threading
from inspect import Arguments

import numpy as np
import pytest

from double_oracle.executors import pickling

GRID = np.arange(120.0).reshape(4, 5, 6)


def round_trip(value):
    return pickling.loads(pickling.dumps(value, set()))


@pytest.mark.parametrize(
    "array",
    [
        GRID.T,
        GRID.transpose(1, 0, 2),
        GRID[::-1, 1:3, ::2],
        np.broadcast_to(GRID[0, 0], (3, 6)),
        GRID.astype("datetime64[s]")[..., ::3],
    ],
)
def test_an_array_keeps_its_layout(array):
    copy = round_trip(array)
    assert np.array_equal(copy, array)
    assert (copy.strides, copy.flags.writeable) == (array.strides, array.flags.writeable)
    assert not np.shares_memory(copy, array)


def test_closures_go_on_sharing_their_variables():
    count = 0

    def add(times):
        nonlocal count
        count += 1
        return add(times - 1) if times > 1 else None

    add_copy, read_copy = round_trip((add, lambda: count))
    add_copy(3)
    assert (read_copy(), count) == (3, 0)


def test_a_class_is_sent_whole_only_once():
    class Local:
        table = bytes(10_000)

    known = set()
    first, second = pickling.dumps(Local(), known), pickling.dumps(Local(), known)
    assert len(second) < len(Local.table) < len(first)
    assert type(pickling.loads(first)) is type(pickling.loads(second)) is Local


def test_an_importable_named_tuple_keeps_its_class_beside_something_that_needs_dill():
    _, copy = round_trip((threading.Lock(), Arguments([], None, None)))
    assert type(copy) is Arguments


def test_a_reentrant_lock_arrives_free():
    assert round_trip(threading.RLock()).acquire(blocking=False)


def test_an_open_file_is_refused_rather_than_emptied(tmp_path):
    with (tmp_path / "log").open("w") as log:
        print("kept", file=log, flush=True)
        with pytest.raises(pickle.PicklingError, match="open file"):
            round_trip(lambda: log)
    assert (tmp_path / "log").read_text() == "kept\n"
