"""Turns jobs and results into bytes for another process of the same run. Not for files."""

import functools
import io
import pickle
import sys
import threading
from collections.abc import Sequence
from types import CellType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeVar

import dill
import numpy as np
from numpy.typing import NDArray

from double_oracle.executors import classes, functions
from double_oracle.executors.importable import is_importable, is_importable_module

_CACHED_FUNCTION = type(functools.cache(len))
_REENTRANT_LOCK = type(threading.RLock())
_FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, io.FileIO)
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8  # CPython's type flags.


class Aside(NamedTuple):
    """Gathers the contents of arrays of at least `least` bytes, which the message then lacks."""

    buffers: list[pickle.PickleBuffer]
    least: int

    def keeps(self, buffer: pickle.PickleBuffer) -> bool:
        """Whether it stays in the message."""
        if buffer.raw().nbytes < self.least:
            return True
        self.buffers.append(buffer)
        return False


def dumps(value: object, known: set[str], aside: Aside | None = None) -> bytes:
    """`known` holds the tokens of the classes that the receiver has, and gains those sent."""
    try:
        return _dump(_FastPickler, value, known, aside)
    except Exception:
        return _dump(_DillPickler, value, known, aside)


def loads(message: bytes | bytearray, buffers: Sequence[bytearray] = ()) -> Any:
    return dill.loads(message, ignore=True, buffers=buffers)


class _Rules:
    """What both picklers do differently from the standard one."""

    def __init__(self, known: set[str], whole_classes: bool) -> None:
        self._known, self._whole_classes = known, whole_classes
        self._scopes: dict[int, functions.Scope] = {}
        self.sent: set[str] = set()

    def reduce(self, value: Any) -> Any:
        if isinstance(value, type):
            return self._reduce_class(value)
        if isinstance(value, FunctionType | _CACHED_FUNCTION):
            return self._reduce_function(value)
        if type(value) is np.ndarray and not (value.flags.forc or value.dtype.hasobject):
            return _strided, (value.copy(), value.strides, value.flags.writeable)
        if type(value) is np.ndarray:
            return value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)  # dill's way sets nothing aside.
        if isinstance(value, CellType):
            return functions.reduce_cell(value)
        if isinstance(value, ModuleType):
            return functions.reduce_module(value, self._scopes)
        if isinstance(value, TypeVar) and not is_importable_module(value.__module__):
            return TypeVar, (value.__name__,)
        if isinstance(value, _REENTRANT_LOCK):
            # dill's copy can never be acquired, and before Python 3.12 cached_property holds one.
            return threading.RLock, ()
        if isinstance(value, _FILES) and value not in (sys.__stdout__, sys.__stderr__):
            # dill would open the file again, which empties it.
            raise pickle.PicklingError(f"cannot pickle the open file {value.name!r}")
        return NotImplemented

    def _reduce_class(self, cls: type) -> Any:
        if is_importable(cls):
            return cls.__qualname__  # dill would copy a named tuple even so.
        if cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) != _HEAP_TYPE:
            return NotImplemented
        if (token := classes.token_of(cls)) in self._known:
            return classes.class_of, (token,)
        if not self._whole_classes:
            raise pickle.PicklingError("The contents of a class need dill.")
        self.sent.add(token)
        return classes.reduce_class(cls)

    def _reduce_function(self, function: Any) -> Any:
        if is_importable(function):
            return function.__qualname__
        if isinstance(function, FunctionType):
            return functions.reduce_function(function, self._scopes)
        return _cached, (function.__wrapped__, function.cache_parameters())


class _FastPickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, known: set[str], aside: Aside | None) -> None:
        super().__init__(
            file, pickle.HIGHEST_PROTOCOL, buffer_callback=aside.keeps if aside else None
        )
        self.rules = _Rules(known, whole_classes=False)

    def reducer_override(self, value: Any) -> Any:
        return self.rules.reduce(value)


class _DillPickler(dill.Pickler):  # type: ignore[misc]
    """Slow, being pure Python, but it knows properties, dataclass fields, locks and the like."""

    def __init__(self, file: io.BytesIO, known: set[str], aside: Aside | None) -> None:
        super().__init__(
            file, pickle.HIGHEST_PROTOCOL, buffer_callback=aside.keeps if aside else None
        )
        self.rules = _Rules(known, whole_classes=True)

    def reducer_override(self, value: Any) -> Any:
        return self.rules.reduce(value)


def _dump(
    kind: type[_FastPickler | _DillPickler], value: object, known: set[str], aside: Aside | None
) -> bytes:
    if aside:
        aside.buffers.clear()  # Of an attempt that failed.
    file = io.BytesIO()
    pickler = kind(file, known, aside)
    pickler.dump(value)
    known |= pickler.rules.sent
    return file.getvalue()


def _cached(function: FunctionType, parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


def _strided(values: NDArray[Any], strides: tuple[int, ...], writeable: bool) -> NDArray[Any]:
    """Restores a view's layout, which pickle drops and which decides the order of a sum."""
    reach = [stride * (size - 1) for stride, size in zip(strides, values.shape, strict=True)]
    memory = np.empty(sum(map(abs, reach)) + values.itemsize, np.uint8)
    offset = -sum(step for step in reach if step < 0)
    array: NDArray[Any] = np.ndarray(values.shape, values.dtype, memory.data, offset, strides)
    array[...] = values
    array.flags.writeable = writeable
    return array
