"""Turns what a user names as a defence, be it a rule, a strategy file or a run, into a strategy."""

import os
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from double_oracle.base import files
from double_oracle.base.errors import Caution, UserError
from double_oracle.base.settings import Settings
from double_oracle.base.sides import Side
from double_oracle.base.wording import as_title
from double_oracle.config.calls import build_call
from double_oracle.core.game import Auditable, Game
from double_oracle.core.population import Entry, Population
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
