"""Tells what another process can find by name from what has to be sent to it whole."""

import contextlib
import contextvars
import functools
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_INSTALLED_ONLY = contextvars.ContextVar("installed only", default=False)


@contextlib.contextmanager
def installed_only() -> Iterator[None]:
    """For another machine, which has the same libraries but none of the user's own files."""
    token = _INSTALLED_ONLY.set(True)
    try:
        yield
    finally:
        _INSTALLED_ONLY.reset(token)


def is_importable(definition: Any) -> bool:
    """Whether importing a class's or function's module elsewhere gives the same definition."""
    module = definition.__module__
    found: object = sys.modules.get(module)
    for part in definition.__qualname__.split("."):
        found = getattr(found, part, None)
    return found is definition and is_importable_module(module)


def is_importable_module(name: str) -> bool:
    """False for the main script, a notebook, and a file loaded by path from outside sys.path."""
    package = name.partition(".")[0]
    if package == "__main__" or package not in sys.modules:
        return False
    origin = getattr(getattr(sys.modules[package], "__spec__", None), "origin", None)
    if package == "double_oracle":
        return True
    if _INSTALLED_ONLY.get() and not _is_installed(package):
        return False
    return _leads_to(package, origin, tuple(sys.path))


def _is_installed(package: str) -> bool:
    module = sys.modules[package]
    place = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    return place is None or _is_library(place)


@functools.cache
def _is_library(place: str) -> bool:
    folders = {"site-packages", "dist-packages"} & {*Path(place).parts}
    return bool(folders) or Path(place).is_relative_to(sysconfig.get_path("stdlib"))


@functools.cache
def _leads_to(package: str, origin: str | None, path: tuple[str, ...]) -> bool:
    # importlib.util.find_spec would answer from sys.modules, which a worker does not share.
    for finder in sys.meta_path:
        if spec := finder.find_spec(package, None):
            return origin is None or spec.origin == origin
    return False
