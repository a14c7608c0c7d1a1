"""Tells what another process can find by name from what has to be sent to it whole."""

import functools
import sys
from typing import Any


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
    return package == "double_oracle" or _leads_to(package, origin, tuple(sys.path))


@functools.cache
def _leads_to(package: str, origin: str | None, path: tuple[str, ...]) -> bool:
    # importlib.util.find_spec would answer from sys.modules, which a worker does not share.
    for finder in sys.meta_path:
        if spec := finder.find_spec(package, None):
            return origin is None or spec.origin == origin
    return False
