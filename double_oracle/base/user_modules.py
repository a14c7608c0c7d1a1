"""Imports the user's own games, rules and learners."""

import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType

from double_oracle.base.errors import UserError

# The names of the modules that the user has asked for. A run fingerprints their code.
IMPORTED: set[str] = set()
# By a module's name: its spec, which a reload replaces, and its file's content at that time.
_SOURCES: dict[str, tuple[object, bytes | None]] = {}


def source_as_loaded(name: str) -> bytes | None:
    """Returns a loaded module's file as it was when this was first asked, since its last import."""
    module = sys.modules.get(name)
    loading = getattr(module, "__spec__", None) or module
    if name not in _SOURCES or _SOURCES[name][0] is not loading:
        path = Path(getattr(module, "__file__", None) or "")
        _SOURCES[name] = loading, path.read_bytes() if path.is_file() else None
    return _SOURCES[name][1]


def import_user_module(name: str) -> None:
    """Imports a module by its name, or a .py file by its path."""
    is_file = name.lower().endswith(".py") or "/" in name
    path = Path(name).absolute()
    if is_file and not path.is_file():
        raise UserError(f"--import {name}: there is no such file.")
    # The file's folder goes last on the path, so that a user's random.py hides no library.
    if (folder := str(path.parent)) not in sys.path:
        sys.path.append(folder)
    importlib.invalidate_caches()
    try:
        module = _import_file(path) if is_file else importlib.import_module(name)
    except Exception as error:
        raise UserError(f"--import {name} failed: {explain(error)}") from error
    IMPORTED.add(module.__name__)


def explain(error: Exception) -> str:
    """Describes an error in the user's code, with the last line of that code in its traceback."""
    libraries = (sys.prefix, sys.base_prefix, "<")
    ours = Path(__file__).parents[1]
    places = [
        f" ({frame.f_code.co_filename}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_code.co_filename.startswith((*libraries, str(ours)))
        and not frame.f_globals.get("__name__", "").startswith("double_oracle.")
    ]
    kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
    return f"{kind}{error}{''.join(places[-1:])}"


def _import_file(path: Path) -> ModuleType:
    name = path.stem if path.stem.isidentifier() else "user_module"
    # The plain name may be a library's, or that of another of the user's files.
    while (origin := _origin_of(name)) is not None and Path(origin).resolve() != path.resolve():
        name += "_"
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _origin_of(name: str) -> str | None:
    spec = importlib.util.find_spec(name)
    return None if spec is None else spec.origin or ""
