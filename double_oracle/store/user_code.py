"""Fingerprints the user's own code, so that a run notices an edit between its parts.

Imports are read from the source, so a module that a function imports later is covered too.
"""

import ast
import contextlib
import functools
import importlib.machinery
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path

from double_oracle.base import files
from double_oracle.base.errors import UserError
from double_oracle.base.settings import KINDS, Settings, parts_of, settings_of
from double_oracle.base.user_modules import IMPORTED, source_as_loaded
from double_oracle.store.plain import NotPlain, to_plain

# Each file's name within its package, and the checksum of its code.
Fingerprint = tuple[tuple[str, str], ...]

_DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def fingerprint_code(setup: Settings) -> Fingerprint:
    """Covers the modules that the setup needs or that were asked for, and all that they import.

    A module in site-packages is covered only if it defines one of the setup's classes.
    """
    modules = _modules(setup, IMPORTED & sys.modules.keys())
    return _fingerprint({x: _code(name, files.read(x))[0] for name, x in modules.items()})


def fingerprint_played(setup: Settings) -> Fingerprint:
    """Covers only what the setup can reach, so that its files may gain other definitions.

    It refuses a file that has been edited since its import, as that is not the code that plays.
    """
    modules, classes = _modules(setup, set()), _classes(setup)
    imported = {x for name, path in modules.items() for x in _imports(name, path)}
    codes: dict[Path, bytes] = {}
    for name, path in modules.items():
        # Another file may use any definition of a module that it imports.
        own = [x for x in classes if x.__module__ == name and name not in imported]
        roots = frozenset(x.__qualname__.partition(".")[0] for x in own)
        codes[path] = _code(name, files.read(path), roots)[0]
        if (loaded := source_as_loaded(name)) and _code(name, loaded, roots)[0] != codes[path]:
            raise UserError(
                f"{path} has been edited since it was imported, so the old code would play. "
                "Start the command again, or in Python reload that module."
            )
    homeless = (x for x in classes if x.__module__ == "__main__" and not _file_of("__main__"))
    sources = {(x.__qualname__, files.checksum(_source(x))) for x in homeless}
    return (*_fingerprint(codes), *sorted(sources))


def _classes(setup: Settings) -> set[type]:
    # A suite tries every registered attack, whether or not the settings name it.
    classes = {*map(type, parts_of(setup)), *(x for x in KINDS.values() if x.HEADING == "attacks")}
    return {x for cls in classes for x in cls.__mro__ if issubclass(x, Settings)}


def _modules(setup: Settings, asked: set[str]) -> dict[str, Path]:
    """Returns the files of the user's modules that the setup or the `asked` ones lead to."""
    defining = {x.__module__ for x in _classes(setup)}
    waiting, seen, found = defining | asked, set[str](), {}
    try:
        to_plain(setup)
    except NotPlain:
        waiting.update(x for part in parts_of(setup) for x in _modules_of(settings_of(part)))
        seen.add("__main__")  # The run holds a copy of the script's code, and plays that.
    while waiting := {x for x in waiting - seen if x.partition(".")[0] != "double_oracle"}:
        seen.add(name := waiting.pop())
        if (path := _file_of(name)) and (name in defining or not _is_library(path)):
            found[name] = path
            waiting.update(_imports(name, path))
    return found


def _imports(name: str, path: Path) -> Iterator[str]:
    """Yields a module's own package, and whatever it imports."""
    package = name.split(".") if path.stem == "__init__" else name.split(".")[:-1]
    yield ".".join(package)
    for level, target in _code(name, files.read(path))[1]:
        base = package[: len(package) - level + 1] if level else []
        yield ".".join([*base, target])


def _fingerprint(codes: Mapping[Path, bytes]) -> Fingerprint:
    return tuple(sorted({(_short_name(x), files.checksum(y)) for x, y in codes.items() if y}))


def changes(then: Fingerprint, now: Fingerprint) -> list[str]:
    """Describes each file of the first fingerprint that is not the same in the second."""
    edited = {name for name, _ in set(now) - set(then)}
    return [
        f"{name} {'was edited' if name in edited else 'was left out'}"
        for name in sorted({name for name, _ in set(then) - set(now)})
    ]


def _modules_of(value: object) -> Iterator[str]:
    """Yields the modules that define the functions and other objects within a value."""
    if isinstance(value, functools.partial):
        value = value.func, value.args, value.keywords
    if isinstance(value, Mapping):
        value = tuple(value.values())
    if isinstance(value, tuple | list):
        for item in value:
            yield from _modules_of(item)
    elif isinstance(name := getattr(value, "__module__", None), str):
        yield name


def _source(cls: type) -> bytes:
    """Returns the source of the functions of a class that has no file, as in a notebook."""
    texts = []
    for member in vars(cls).values():
        if inspect.isfunction(function := getattr(member, "__func__", member)):
            with contextlib.suppress(OSError):
                texts.append(inspect.getsource(function))
    return "".join(texts).encode()


def _file_of(name: str) -> Path | None:
    """Returns a module's source file, without importing anything."""
    file = getattr(sys.modules.get(name), "__file__", None)
    if name not in sys.modules and (spec := _spec_of(name)):
        file = spec.origin
    return path if (path := Path(str(file))).suffix == ".py" and path.is_file() else None


def _spec_of(name: str) -> importlib.machinery.ModuleSpec | None:
    package, _, last = name.rpartition(".")
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    if not package:
        return importlib.util.find_spec(name) if name else None
    folders = getattr(_spec_of(package), "submodule_search_locations", None)
    return importlib.machinery.PathFinder.find_spec(last, list(folders)) if folders else None


def _is_library(path: Path) -> bool:
    installed = {"site-packages", "dist-packages"} & {*path.parts}
    return bool(installed) or path.is_relative_to(sysconfig.get_path("stdlib"))


def _short_name(path: Path) -> str:
    top = next(x for x in path.absolute().parents if not (x / "__init__.py").is_file())
    return path.absolute().relative_to(top).as_posix()


@functools.lru_cache(maxsize=1024)
def _code(
    name: str, source: bytes, roots: frozenset[str] = frozenset()
) -> tuple[bytes, tuple[tuple[int, str], ...]]:
    """Returns the code without its comments, docstrings and layout, and the names it imports.

    Each name comes with its number of leading dots, and may be a module's or a member's.

    roots: if there are any, the functions and classes that they do not lead to are left out.
    """
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return source, ()
    body = [x for x in tree.body if not _is_main_block(x)]
    tree.body = _definitions(body) if name == "__main__" and body == tree.body else body
    tree.body = _reached(tree.body, roots) if roots else tree.body
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, *_DEFINITIONS)) and ast.get_docstring(node) is not None:
            del node.body[0]
        elif isinstance(node, ast.Import):
            imports += [(0, x.name) for x in node.names]
        elif isinstance(node, ast.ImportFrom):
            prefix = f"{node.module}." if node.module else ""
            imports += [(node.level, prefix + x.name) for x in node.names]
    targets = [(level, name.split(".")) for level, name in imports]
    steps = [(level, ".".join(x[: end + 1])) for level, x in targets for end in range(len(x))]
    return ast.unparse(tree).encode(), tuple(steps)


def _is_main_block(node: ast.stmt) -> bool:
    guarded = isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"
    return guarded and not _defines(node)


def _defines(node: ast.stmt) -> bool:
    return any(isinstance(x, _DEFINITIONS) for x in ast.walk(node))


def _definitions(body: list[ast.stmt]) -> list[ast.stmt]:
    """Keeps a script's classes and functions and what they use, but not its lines that run."""
    kept = set(filter(_defines, body))
    while True:
        used = {x.id for node in kept for x in ast.walk(node) if isinstance(x, ast.Name)}
        more = {node for node in body if not {*used, "*"}.isdisjoint(_bound_by(node))} - kept
        if not more:
            return [node for node in body if node in kept]
        kept |= more


def _reached(body: list[ast.stmt], roots: frozenset[str]) -> list[ast.stmt]:
    """Keeps the named definitions, all other statements, and the definitions that those use."""
    kept = {x for x in body if not isinstance(x, _DEFINITIONS) or x.name in roots}
    while True:
        used = {x.id for node in kept for x in ast.walk(node) if isinstance(x, ast.Name)}
        if not (more := {x for x in body if isinstance(x, _DEFINITIONS) and x.name in used} - kept):
            return [node for node in body if node in kept]
        kept |= more


def _bound_by(node: ast.stmt) -> Iterator[str]:
    for part in ast.walk(node):
        if isinstance(part, ast.alias):
            yield part.asname or part.name.partition(".")[0]
        elif isinstance(getattr(part, "ctx", None), ast.Store):
            yield from (x.id for x in ast.walk(part) if isinstance(x, ast.Name))
