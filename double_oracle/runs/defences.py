"""Turns what a user names as a defence, be it a rule, a strategy file or a run, into a strategy."""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from double_oracle.base import files
from double_oracle.base.errors import Caution, UserError
from double_oracle.base.settings import Settings, parts_of
from double_oracle.base.sides import Side
from double_oracle.base.wording import as_title
from double_oracle.config.building import defaults_of
from double_oracle.config.calls import build_call
from double_oracle.core.game import Auditable, Game
from double_oracle.core.population import Entry, Population, numbered, unique
from double_oracle.core.strategy import Strategy
from double_oracle.store.manifest import NAME, Manifest, last_epoch, read_record
from double_oracle.store.strategy_files import load_strategies, unpack_strategy

Given = str | Path | Settings

# A longer description would not fit a legend.
_LONGEST_TITLE = 72
_TITLED = re.compile(r"([^=(]*(?:\([^()]*\)[^=(]*)*)=(.*)", re.DOTALL)


class Defence(NamedTuple):
    """A defence to audit.

    title: its name in words.
    known: further attackers to try on it, such as those of the run that found it.
    titled: whether the user chose the title.
    """

    entry: Entry
    title: str
    known: tuple[Entry, ...] = ()
    titled: bool = False

    @classmethod
    def of(cls, name: str, strategy: Strategy, known: Sequence[Entry] = ()) -> "Defence":
        words = strategy.describe()
        words = words if len(words) <= _LONGEST_TITLE else name.replace("-", " ")
        entry = Entry(side=Side.DEFENDER, name=name, strategy=strategy)
        return cls(entry, as_title(words), tuple(known))


def distinct(have: Sequence[Defence], more: Sequence[Defence]) -> list[Defence]:
    """Appends the new defences under unique names and titles, and merges those that repeat one."""
    defences = list(have)
    for new in more:
        strategies = [x.entry.strategy for x in defences]
        place = strategies.index(new.entry.strategy) if new.entry.strategy in strategies else None
        others = {x.title: x for i, x in enumerate(defences) if i != place}
        if new.titled and (owner := others.get(new.title)) and owner.titled:
            raise UserError(
                f"The title {new.title} already belongs to {owner.entry.strategy.describe()}. Give "
                f"{new.entry.strategy.describe()} another, or first give that one a new title."
            )
        new = new._replace(title=unique(new.title, others))
        if place is None:
            entry = numbered([*(x.entry for x in defences), new.entry])[-1]
            defences.append(new._replace(entry=entry))
        else:
            defences[place] = _merged(defences[place], new, saved=place < len(have))
    return defences


def _merged(old: Defence, new: Defence, *, saved: bool) -> Defence:
    """Returns a defence that was named twice, with the attackers that came with either."""
    if not saved and old.titled and new.titled and old.title != new.title:
        raise UserError(f"{old.title} and {new.title} are the same defence. Leave one out.")
    known = tuple(dict.fromkeys((*old.known, *new.known)))
    if old.known and known != old.known:
        text = f"{old.title} is named twice, with other known attackers. It has one row, and its "
        warnings.warn(f"{text}unfinished audits try all of them.", Caution, stacklevel=1)
    merged = old._replace(known=known)
    return merged._replace(title=new.title, titled=True) if new.titled else merged


def kept_settings(defence: Defence) -> Iterator[str]:
    """Yields a sentence for each setting of the user's own classes that is not at its default.

    A saved defence holds all its settings, so an edited default does not reach it.
    """
    for part in parts_of(defence.entry.strategy):
        if not type(part).__module__.startswith("double_oracle."):
            for name, default in defaults_of(type(part)).items():
                if (value := getattr(part, name)) != default:
                    yield (
                        f"{defence.title} keeps {name} = {value!r}. To audit the default, "
                        f"{default!r}, name the defence again under another title."
                    )


def from_flag(games: Sequence[Game], text: str, *, trust: bool) -> Defence:
    """Reads the text of --defence, which may begin with a title and "="."""
    titled = None if os.path.lexists(text) else _TITLED.fullmatch(text)
    title, given = (titled[1], os.path.expanduser(titled[2].strip())) if titled else (None, text)  # noqa: PTH111
    try:
        return read_defence(games, given, title, trust=trust)
    except UserError as error:
        raise UserError(f"--defence {text}: {error}") from None


def read_defence(games: Sequence[Game], given: Given, title: str | None, *, trust: bool) -> Defence:
    """Returns the defence, after checking that each of these games can play it."""
    if title is not None and not title.strip():
        raise UserError("its title is empty.")
    first, *others = (_read(game, given, trust) for game in dict.fromkeys(games))
    known = tuple(dict.fromkeys(y for x in (first, *others) for y in x.known))
    return first._replace(title=(title or first.title).strip(), known=known, titled=bool(title))


def _read(game: Game, given: Given, trust: bool) -> Defence:
    if isinstance(given, Strategy):
        game.check(Side.DEFENDER, given)
        return Defence.of(given.label, given)
    if isinstance(given, Settings):
        strategy = _auditable(game).defence(given)
        return Defence.of(strategy.label, strategy)
    path, text = Path(given), str(given)
    try:
        if os.path.isfile(path / NAME):  # noqa: PTH113 - a long rule is no valid file name
            return _of_run(game, path, trust)
        if path.suffix.lower() == ".pkl":
            (entry,) = load_strategies([path], game, trust=trust)
            if entry.side is not Side.DEFENDER:
                raise UserError("that file holds an attacker.")
            return Defence.of(entry.name, entry.strategy)
        if "/" in text and "(" not in text:
            Manifest.read(path)
        strategy = _auditable(game).defence(build_call(text))
    except UserError:
        files.refuse_forbidden(path)
        files.refuse_forbidden(path / NAME)
        raise
    return Defence.of(text.strip() if "=" in text else strategy.label, strategy)


def _auditable(game: Game) -> Auditable:
    if not isinstance(game, Auditable):
        raise UserError(
            f"{game.name} has no defences by name. Give a .pkl file or a run's folder, or "
            "leave --defence out for the opening defences."
        )
    return game


def _of_run(game: Game, path: Path, trust: bool) -> Defence:
    """Returns the run's recommended defence, with those of its attackers that the game allows."""
    manifest = Manifest.read(path)
    record = read_record(path, manifest)
    name, weights = "equilibrium", last_epoch(path, record).equilibrium[Side.DEFENDER]
    if record.final and "recommended" in record.final.defences:
        name, weights = "recommended", record.recommended(record.final).weights
    entries, barred = [], []
    for file in (*manifest.strategies, *manifest.challengers):
        packed = manifest.open(path, file, "strategy")
        packed.stored(trust=trust)
        try:
            entries.append(unpack_strategy(packed, path / file, game, trust=trust))
        except UserError as error:
            if packed.header("side") == Side.DEFENDER:
                raise
            barred.append(error)
    if barred:
        text = f"{len(barred)} of the attackers of {path} are left out. The first: {barred[0]}"
        warnings.warn(text, Caution, stacklevel=1)
    saved = Population(entries)
    entry = Entry(side=Side.DEFENDER, name=name, strategy=saved.mixture(Side.DEFENDER, weights))
    return Defence(entry, f"{as_title(name)} defence", tuple(saved[Side.ATTACKER]))
