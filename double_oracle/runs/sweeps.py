"""Reads the texts of --sweep and --seeds, and puts the swept settings into words."""

import itertools
import math
import re
import typing
from collections.abc import Mapping, Sequence

from double_oracle.base.errors import UserError, near_match
from double_oracle.base.settings import Settings, hints_of, parts_of, settings_of
from double_oracle.base.wording import Words, as_title, in_words
from double_oracle.config.building import defaults_of
from double_oracle.store.study_plan import Point

T = typing.TypeVar("T", bound=Settings)

# Each run has a folder, and they are all made at the start.
MOST_RUNS = 10_000
_PIECE = re.compile(r"""'[^']*'|"[^"]*"|.""", re.DOTALL)


def grid_of(sweeps: Sequence[str]) -> list[dict[str, str]]:
    """Returns every combination, as the values' texts by setting. The last varies fastest."""
    values: dict[str, list[str]] = {}
    for text in sweeps:
        name, _, listed = (part.strip() for part in text.partition("="))
        if name in values:
            raise UserError(f"--sweep names {name} twice. Give all its values at once.")
        values[name] = _split(listed)
        if not name or not all(values[name]):
            raise UserError(f"--sweep {text}: write Kind.setting=a,b,c, with no empty value.")
        if name == "Experiment.seed":
            raise UserError(f"--sweep {text}: give seeds with --seeds, which averages over them.")
    if (points := math.prod(map(len, values.values()))) > MOST_RUNS:
        raise UserError(
            f"--sweep makes {points:,} runs or more, and a study may have {MOST_RUNS:,}."
        )
    return [dict(zip(values, x, strict=True)) for x in itertools.product(*values.values())]


def seeds_of(words: Sequence[str], first: int) -> list[int]:
    """Returns the seeds. One number is a count from `first`; else they are listed, as in 0,3-7."""
    text, seeds = ",".join(words), list[int]()
    if is_count(words):
        text = f"{first}-{first + int(text) - 1}" if int(text) else ""
    for part in re.split(r"[\s,]+", text.strip(", ")):
        found = re.fullmatch(r"([0-9]+)(?:-([0-9]+))?", part)
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not span or span.stop - span.start > MOST_RUNS:
            raise UserError(
                f"--seeds {' '.join(words)}: give a count up to {MOST_RUNS:,} such as 5, or seeds "
                "such as 0,1,4-6."
            )
        seeds += span
    if len(set(seeds)) < len(seeds):
        raise UserError(f"--seeds {' '.join(words)} repeats a seed, which would count twice.")
    return seeds


def refuse_equal(points: Sequence[Point], built: Sequence[object], flag: str) -> None:
    """Refuses two points whose settings made the same, since they would count twice."""
    for place, point in enumerate(points):
        if (first := built.index(built[place])) < place:
            one, other = (
                ", ".join(map("=".join, x.values.items())) for x in (points[first], point)
            )
            raise UserError(f"{flag} gives the same settings at {one} and at {other}.")


def with_words(points: Sequence[Point], built: Sequence[Settings]) -> list[Point]:
    """Returns the points with their words. `built` holds what each point's settings made."""
    words: list[dict[str, tuple[str, str]]] = [{} for _ in points]
    names = {x: _name_in_words(x, built) for x in points[0].values}
    for setting, name in names.items():
        texts = [point.values[setting] for point in points]
        said = {x: _value_in_words(x, setting, y) for x, y in zip(texts, built, strict=True)}
        # Words that would not tell two settings or two values apart give way to their texts.
        name = name if [*names.values()].count(name) == 1 else setting
        for own, text in zip(words, texts, strict=True):
            own[setting] = name, said[text] if len({*said.values()}) == len(said) else text
    return [point.replace(words=own) for point, own in zip(points, words, strict=True)]


def _owners(setting: str, built: Settings) -> tuple[list[Settings], str]:
    """Returns the objects that may have a swept setting, and its name within them."""
    path, _, name = setting.rpartition("/")[2].rpartition(".")
    kind = path.rpartition(".")[2]
    return [x for x in parts_of(built) if x.kind == kind and name in hints_of(type(x))], name


def _name_in_words(setting: str, built: Sequence[Settings]) -> str:
    name = _owners(setting, built[0])[1]
    owners = [x for item in built for x in _owners(setting, item)[0]]
    marks = typing.get_args(hints_of(type(owners[0]))[name]) if owners else ()
    for mark in (x for x in marks if isinstance(x, Words)):
        wholes = {getattr(x, mark.out_of) for x in owners if mark.out_of}
        return f"{mark.text} (of {wholes.pop()})" if len(wholes) == 1 else mark.text
    # A symbol such as q means nothing without its owner.
    return f"{name} ({owners[0].kind})" if owners and len(name) < 4 else in_words(name)


def _value_in_words(text: str, setting: str, built: Settings) -> str:
    owners, name = _owners(setting, built)
    if "@" not in text:
        return text.strip("'\"")
    value = getattr(owners[0], name) if len(set(owners)) == 1 else None
    items = value if isinstance(value, tuple) else (value,)
    if all(hasattr(x, "describe") and hasattr(x, "label") for x in items):
        return "; ".join(as_title(x.describe()) for x in items)
    return as_title(in_words(re.sub(r"[@\[\]]|\(\)", "", text)))


def swept(built: T, values: Mapping[str, object]) -> T:
    """Returns a copy in which each `Kind.setting` has this value, in every object of that kind."""
    for setting in values:
        if setting == "Experiment.seed":
            raise UserError("sweep has Experiment.seed. Give `seeds`, which averages over them.")
        if "/" in setting or not _owners(setting, built)[0]:
            known = [f"{x.kind}.{name}" for x in parts_of(built) for name in hints_of(type(x))]
            problem = f"sweep has {setting}, which is no Kind.setting of this experiment."
            raise UserError(f"{problem} {near_match(setting, known)}".rstrip())

    def changed(value: typing.Any) -> typing.Any:
        if type(value) is tuple:
            return tuple(map(changed, value))
        if not isinstance(value, Settings):
            return value
        settings = {name: changed(x) for name, x in settings_of(value).items()}
        own = {x: values[key] for x in settings if (key := f"{value.kind}.{x}") in values}
        return value.replace(**settings | own)

    return typing.cast(T, changed(built))


def as_text(value: object) -> str:
    """Writes a Python value much as --sweep would be given it."""
    if isinstance(value, Settings):
        usual = defaults_of(type(value))
        own = [f"{x}={as_text(y)}" for x, y in settings_of(value).items() if usual.get(x) != y]
        return f"@{value.kind or type(value).__name__}({', '.join(own)})"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_text, value))}]"
    return repr(value) if isinstance(value, str) else str(value)


def is_count(words: Sequence[str]) -> bool:
    return len(words) == 1 and words[0].isascii() and words[0].isdecimal()


def _split(text: str) -> list[str]:
    """Splits the text at the commas outside brackets and quotes."""
    values, depth = [""], 0
    for piece in _PIECE.findall(text):
        depth += (piece in ("(", "[", "{")) - (piece in (")", "]", "}"))
        if piece == "," and not depth:
            values.append("")
        else:
            values[-1] += piece
    return [value.strip() for value in values]
