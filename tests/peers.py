"""Loads the arithmetic of Flower and ByzFL, which are installed without their dependencies."""

import functools
import importlib
import importlib.metadata
import runpy
import sys
from types import SimpleNamespace
from unittest import mock


@functools.cache
def flower():
    """flwr.server.strategy.aggregate. What it imports from Flower serves only its annotations."""
    path = importlib.metadata.distribution("flwr").locate_file("flwr/server/strategy/aggregate.py")
    names = ("flwr", "flwr.common", "flwr.server", "flwr.server.client_proxy")
    with mock.patch.dict(sys.modules, {name: mock.MagicMock() for name in names}):
        return SimpleNamespace(**runpy.run_path(str(path)))


@functools.cache
def byzfl():
    """Without byzfl.benchmark, which needs torchvision."""
    sys.modules["byzfl.benchmark"] = type(sys)("byzfl.benchmark")
    return importlib.import_module("byzfl")
