"""Pickles functions that cannot be imported, with only the globals that they use.

dill alone either leaves a script's globals behind or, with `recurse`, disassembles every function
that they reach on every call.
"""

import builtins
import dis
import functools
import importlib
import marshal
import sys
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from double_oracle.executors.importable import is_importable_module

_ATTRIBUTES = ("__module__", "__name__", "__qualname__", "__defaults__", "__kwdefaults__")


class Scope:
    """Arrives as an empty module, which a module's contents and its functions then share."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return _empty_module, (self._name,)


def reduce_function(function: FunctionType, scopes: dict[int, Scope]) -> tuple[Any, ...]:
    """`scopes` lets the functions of one script, in one message, go on sharing their globals."""
    source = function.__globals__
    home = source.get("__name__", "")
    scope: ModuleType | Scope
    used: dict[str, Any] = {}
    submodules: list[ModuleType] = []
    if is_importable_module(home) and getattr(sys.modules.get(home), "__dict__", None) is source:
        scope = sys.modules[home]
    else:
        scope = scopes.setdefault(id(source), Scope(home))
        variables, attributes = _names_in(function.__code__)
        used = {name: source[name] for name in variables if name in source}
        for value in used.values():
            submodules += _submodules(value, attributes)
    state = {name: getattr(function, name) for name in _ATTRIBUTES} | vars(function)
    # Built empty and filled afterwards, because a function may refer to itself.
    empty = marshal.dumps(function.__code__), scope, function.__closure__
    return _empty_function, empty, (submodules, used, state), None, None, _fill_function


def reduce_cell(cell: CellType) -> tuple[Any, ...]:
    try:
        return _empty_cell, (), (cell.cell_contents,), None, None, _fill_cell
    except ValueError:
        return _empty_cell, ()


def reduce_module(module: ModuleType, scopes: dict[int, Scope]) -> tuple[Any, ...]:
    if is_importable_module(module.__name__):
        return importlib.import_module, (module.__name__,)
    contents = {k: x for k, x in vars(module).items() if k == "__file__" or not k.startswith("__")}
    return _itself, (scopes.setdefault(id(vars(module)), Scope(module.__name__)),), contents


@functools.lru_cache(maxsize=4096)
def _names_in(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that some code reads, and every name that it mentions."""
    reads = ("LOAD_GLOBAL", "LOAD_NAME")
    variables = {step.argval for step in dis.get_instructions(code) if step.opname in reads}
    mentioned = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            inner_variables, inner_mentioned = _names_in(constant)
            variables |= inner_variables
            mentioned |= inner_mentioned
    return frozenset(variables), frozenset(mentioned)


def _submodules(value: object, attributes: frozenset[str]) -> list[ModuleType]:
    """After `import a.b`, code that says `a.b.c` needs a.b imported, though it holds only a."""
    found = []
    if isinstance(value, ModuleType):
        for attribute in attributes:
            name = f"{value.__name__}.{attribute}"
            if getattr(module := sys.modules.get(name), "__name__", None) == name and module:
                found += [module, *_submodules(module, attributes)]
    return found


def _empty_function(
    code: bytes, scope: ModuleType, closure: tuple[CellType, ...] | None
) -> FunctionType:
    variables = vars(scope)
    variables.setdefault("__builtins__", vars(builtins))
    return FunctionType(marshal.loads(code), variables, closure=closure)


def _fill_function(
    function: FunctionType, state: tuple[object, dict[str, Any], dict[str, Any]]
) -> None:
    _, used, attributes = state
    function.__globals__.update(used)
    for name, value in attributes.items():
        setattr(function, name, value)


def _empty_cell() -> CellType:
    return CellType()


def _fill_cell(cell: CellType, state: tuple[object]) -> None:
    (cell.cell_contents,) = state


def _empty_module(name: str) -> ModuleType:
    return ModuleType(name)


def _itself(module: ModuleType) -> ModuleType:
    return module
