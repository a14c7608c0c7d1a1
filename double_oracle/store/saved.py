"""A run's settings, strategies and record, read without changing its folder."""

import contextlib
import itertools
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from double_oracle.base.errors import Caution, UserError
from double_oracle.base.settings import Settings
from double_oracle.base.sides import Side
from double_oracle.config import load, render
from double_oracle.config.loading import read_config
from double_oracle.core.mixture import Mixture
from double_oracle.core.population import Entry, Population, entries_of
from double_oracle.core.strategy import Strategy
from double_oracle.psro.experiment import Experiment
from double_oracle.psro.schedule import Stopping
from double_oracle.store.data_files import Moves, find_data, moved, paths_in
from double_oracle.store.manifest import CONFIG, Manifest, last_epoch, read_record
from double_oracle.store.pickles import Packed
from double_oracle.store.strategy_files import unpack_strategy
from double_oracle.store.user_code import changes, fingerprint_code


class Setup(Settings, kind="Setup", configurable=False):
    """What a run starts from. `opening` is the game's own strategies, then any saved ones."""

    experiment: Experiment
    opening: tuple[Entry, ...]

    @classmethod
    def of(cls, experiment: Experiment, saved: Sequence[Entry] = ()) -> "Setup":
        """Returns the setup of a new run. A saved strategy that the game also has is left out."""
        experiment.scheme.check(experiment.game, experiment.oracles)
        population = Population(
            x for side in Side for x in entries_of(side, experiment.opening(side))
        )
        for entry in saved:
            experiment.scheme.check_opponent(entry, experiment.opening(entry.side))
            population = population.including(entry.side, entry.name, entry.strategy)
        return cls(experiment=experiment, opening=population.entries)

    @classmethod
    def read(cls, folder: Path, *, trust: bool) -> "Setup":
        """Returns a run's setup, with the paths at which its data files lie now."""
        manifest = Manifest.read(folder)
        packed = manifest.open(folder, manifest.setup, "setup")
        return cls.unpack(packed, manifest.data, folder, trust=trust)

    @classmethod
    def unpack(cls, packed: Packed, data: str, folder: Path, *, trust: bool) -> "Setup":
        """Builds a setup that `folder` saved, whose game's data had the fingerprint `data`."""
        # The paths change before anything is built, because an experiment's checks read the data.
        stored = packed.stored(trust=trust)
        paths = paths_in(
            stored.experiment.game
            if isinstance(stored, Setup)
            else stored["settings"]["experiment"]["settings"]["game"]
        )

        def build(moves: Moves) -> tuple[Setup, str]:
            setup: Setup = packed.build(moved(stored, moves))
            return setup, setup.experiment.game.load() if paths else data

        return find_data(paths, build, data, folder)

    def config(self) -> str:
        own = sum(len(self.experiment.opening(side)) for side in Side)
        saved = ", ".join(repr(entry.name) for entry in self.opening[own:])
        note = f"# This run also opened with saved strategies, given by --strategies: {saved}\n"
        return (note if saved else "") + render(self.experiment)


def moved_files(configs: Sequence[str | Path]) -> Moves:
    """Returns the new places of the lost files that a moved run's config.gin names."""
    moves: Moves = {}
    for config in (x for x in map(Path, configs) if x.name == CONFIG):
        # Without the run or its data, building the game will name the file that is missing.
        with contextlib.suppress(UserError):
            moves |= _moved_files_of(config)
    return moves


def _moved_files_of(config: Path) -> Moves:
    def build(moves: Moves) -> tuple[Moves, str]:
        return moves, load(Experiment, [config], moves=moves).game.load()

    paths = paths_in([x.value for x in read_config(config)])
    if not (lost := list(itertools.filterfalse(os.path.exists, paths))):
        return {}
    run = config.expanduser().parent
    return find_data(lost, build, Manifest.read(run).data, run)


class SavedRun:
    """A run folder that is open for reading."""

    def __init__(self, path: Path, *, trust: bool, setup: Setup | None = None) -> None:
        """setup: the folder's own setup, if it is at hand, so that the data load only once."""
        manifest = Manifest.read(path)
        setup = setup or Setup.read(path, trust=trust)
        self.path, self.manifest = path, manifest
        self.setup: Setup = setup.replace(
            experiment=setup.experiment.replace(epochs=manifest.epoch_limit)
        )
        game = self.experiment.game
        if game.load() != manifest.data:
            raise UserError(f"The game's data are not those that {path} was started with.")
        if manifest.code and (edits := changes(manifest.code, fingerprint_code(setup))):
            text = (
                f"Your code is not what the run last played: {'; '.join(edits)}. New results may "
                "belong to another game. To avoid that, --import the old code, or start a new run."
            )
            warnings.warn(text, Caution, stacklevel=1)
        self.record = read_record(path, manifest, self.setup.config())

        def entry(name: str) -> Entry:
            return unpack_strategy(
                manifest.open(path, name, "strategy"), path / name, game, trust=trust
            )

        self.population = Population(map(entry, manifest.strategies))
        self.challengers = [entry(name) for name in manifest.challengers]
        self.states: dict[str, Any] = {}
        if manifest.states is not None:
            self.states = manifest.open(path, manifest.states, "states").value(trust=trust)

    @property
    def experiment(self) -> Experiment:
        return self.setup.experiment

    @property
    def equilibrium(self) -> dict[Side, Mixture]:
        return self.population.mixtures(last_epoch(self.path, self.record).equilibrium)

    @property
    def recommended(self) -> Mixture:
        if self.record.final is None:
            raise UserError(f"{self.path} recommends no defence yet. Finish it with --resume.")
        weights = self.record.recommended(self.record.final).weights
        return self.population.mixture(Side.DEFENDER, weights)

    def strategies(self, side: Side) -> dict[str, Strategy]:
        """Returns strategies by name: the payoff matrix's in order, then the challengers."""
        entries = (*self.population.entries, *self.challengers)
        found: dict[str, Strategy] = {}
        for entry in (x for x in entries if x.side is side):
            found.setdefault(entry.name, entry.strategy)
        return found

    @property
    def stopping(self) -> Stopping:
        return Stopping(self.experiment, self.record, self.manifest.extended_after)
