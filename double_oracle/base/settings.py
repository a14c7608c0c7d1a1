"""The base class of everything that a config can build, and the registry of its subclasses."""

import dataclasses
import functools
import importlib
import pkgutil
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, NoReturn, Self, dataclass_transform

import numpy as np

from double_oracle.base.checking import Mismatch, conform
from double_oracle.base.errors import SettingError, UserError
from double_oracle.base.user_modules import source_as_loaded

KINDS: dict[str, type["Settings"]] = {}
# This prefix renames a built-in kind when a user's class has taken its name.
BUILT_IN = "BuiltIn"
_HINTS: dict[type["Settings"], dict[str, Any]] = {}


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Settings:
    """A frozen, keyword-only dataclass that checks its fields against their annotations.

    `class Krum(Rule, kind="Krum")` registers the class. The kind is its name in gin and in saved
    files, so the class itself may be renamed or moved. With `configurable=False` it is known to
    files only. A constructor must not touch files, because opening a saved strategy calls it.

    A built-in kind that is newer than the first release has `yields=True`, since users may have
    taken its name by then. If a user's class has the name, the built-in gets the prefix `BuiltIn`.
    """

    # The heading under which the `list` command shows the subclasses. "" hides them.
    HEADING: ClassVar[str] = ""

    kind: ClassVar[str | None] = None
    configurable: ClassVar[bool] = False
    _yields: ClassVar[bool] = False
    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    def __init_subclass__(
        cls, *, kind: str | None = None, configurable: bool = True, yields: bool = False
    ) -> None:
        if "__dataclass_fields__" in vars(cls):
            return  # dill is rebuilding a notebook's class, which is already whole.
        if not cls.__module__.startswith("double_oracle."):
            source_as_loaded(cls.__module__)  # An audit must notice a later edit of the file.
        dataclasses.dataclass(cls, frozen=True, kw_only=True, eq=False)
        cls.kind, cls.configurable = kind, configurable and kind is not None
        cls._yields = yields
        if kind is None:
            return
        # A notebook cell that runs twice defines the same class twice; the newer one wins.
        taken = KINDS.get(kind, cls)
        if _path(taken) == _path(cls):
            KINDS[kind] = cls
        elif taken._yields != yields:
            ours, theirs = (cls, taken) if yields else (taken, cls)
            ours.kind = BUILT_IN + kind
            KINDS.update({kind: theirs, BUILT_IN + kind: ours})
        else:
            raise UserError(f"{_path(cls)} cannot take the name {kind}: {_path(taken)} has it.")

    def __post_init__(self) -> None:
        for name, hint in hints_of(type(self)).items():
            try:
                object.__setattr__(self, name, conform(getattr(self, name), hint))
            except Mismatch as mismatch:
                self.refuse(name, f"{mismatch}.")
        self.validate()

    def validate(self) -> None:
        """Override this to refuse combinations of settings. Each one alone is already checked."""

    def refuse(self, setting: str, problem: str) -> NoReturn:
        """Raises an error that reads "Kind.setting problem"."""
        raise SettingError(self.kind or type(self).__name__, setting, problem)

    def pin_path(self, setting: str) -> None:
        """Makes a path absolute, so that a run resumes from any directory."""
        path = getattr(self, setting)
        try:
            object.__setattr__(self, setting, str(Path(path).expanduser().absolute()))
        except RuntimeError:
            self.refuse(setting, f"= {path!r} begins with a home folder that does not exist.")

    def replace(self, **changes: Any) -> Self:
        """Returns a checked copy with some settings changed."""
        return type(self)(**(settings_of(self) | changes))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Settings)
            and type(other) is type(self)
            and _same(settings_of(self), settings_of(other))
        )

    def __hash__(self) -> int:
        simple = (x for x in settings_of(self).values() if isinstance(x, int | float | str))
        return hash((type(self), *simple))


def hints_of(cls: type[Settings]) -> dict[str, Any]:
    """Returns each field's annotation, with its Bounds and Quick marks."""
    if cls not in _HINTS:
        hints = typing.get_type_hints(cls, include_extras=True)
        _HINTS[cls] = {field.name: hints[field.name] for field in dataclasses.fields(cls)}
    return _HINTS[cls]


def required_of(cls: type[Settings]) -> list[str]:
    """Returns the names of the settings that have no default."""
    fields = dataclasses.fields(cls)
    return [x.name for x in fields if x.default is x.default_factory is dataclasses.MISSING]


def settings_of(item: Settings) -> dict[str, Any]:
    return {name: getattr(item, name) for name in hints_of(type(item))}


def parts_of(value: object) -> Iterator[Settings]:
    """Yields every Settings object within a value, the outermost first."""
    if isinstance(value, Settings):
        yield value
        value = settings_of(value)
    if isinstance(value, Mapping):
        value = tuple(value.values())
    if isinstance(value, tuple):
        for item in value:
            yield from parts_of(item)


def difference(first: object, second: Settings) -> str | None:
    """Describes the first setting in which the two differ, or returns None if they are equal."""
    if not isinstance(first, Settings) or type(first) is not type(second):
        return f"{type(first).__name__} is not {type(second).__name__}"
    for (name, a), b in zip(settings_of(first).items(), settings_of(second).values(), strict=True):
        if isinstance(a, Settings) and isinstance(b, Settings):
            if found := difference(a, b):
                return found
        elif not _same(a, b):
            if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
                place = [*map(_same, a, b)].index(False)
                if isinstance(a[place], Settings) and isinstance(b[place], Settings):
                    return f"{difference(a[place], b[place])}, in {name}[{place}]"
                if len(a) > 3:
                    name, a, b = f"{name}[{place}]", a[place], b[place]
            return f"{first.kind or type(first).__name__}.{name} is {a!r:.60} and {b!r:.60}"
    return None


def _path(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return bool(np.array_equal(a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_same(a[key], b[key]) for key in a)
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    return bool(a == b)


_CORE_MODULES = tuple(
    f"double_oracle.{x}" for x in ("psro.experiment", "evaluation.memory", "results.audits")
)
_PACKAGES = ("double_oracle.games", "double_oracle.strategies")


def known_kinds() -> dict[str, type[Settings]]:
    """Returns every registered class by its kind: the shipped ones, and the user's own."""
    _import_shipped()
    return KINDS


@functools.cache
def _import_shipped() -> None:
    """Registers the shipped games and learners, which the core knows only by their kinds."""
    for name in _CORE_MODULES:
        importlib.import_module(name)
    for name in _PACKAGES:
        package = importlib.import_module(name)
        for module in pkgutil.walk_packages(package.__path__, f"{name}."):
            if "._" not in module.name:
                importlib.import_module(module.name)
