"""Finds games and learners by name, so that the core need not import them."""

import functools
import importlib
import pkgutil

from double_oracle.settings import KINDS, Settings

_CORE_MODULES = ("double_oracle.experiment",)
_PACKAGES = ("double_oracle.games", "double_oracle.strategies")


def known_kinds() -> dict[str, type[Settings]]:
    """Every registered class by its kind: the shipped ones, and any that the user has defined."""
    _import_shipped()
    return KINDS


@functools.cache
def _import_shipped() -> None:
    for name in _CORE_MODULES:
        importlib.import_module(name)
    for name in _PACKAGES:
        package = importlib.import_module(name)
        for module in pkgutil.walk_packages(package.__path__, f"{name}."):
            importlib.import_module(module.name)
