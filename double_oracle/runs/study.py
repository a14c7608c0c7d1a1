"""Creates a study's folder, and runs all its runs to their end on shared workers."""

import functools
import os
from collections.abc import Callable, Sequence

from double_oracle.base import files
from double_oracle.base.errors import NoRoom, UserError
from double_oracle.base.folders import Folder, claim, is_unfinished
from double_oracle.base.sides import Side
from double_oracle.core.game import Game, load_once
from double_oracle.executors import Executor
from double_oracle.executors.sharing import share
from double_oracle.reporting import exports
from double_oracle.reporting.studies.results import Group, groups_of, tidy
from double_oracle.results.record import Record
from double_oracle.runs.driver import advance_with_charts
from double_oracle.store.folder import RunFolder, refuse_another_run, write_blank_run
from double_oracle.store.manifest import Manifest
from double_oracle.store.saved import Setup
from double_oracle.store.study_members import Member, read_members
from double_oracle.store.study_plan import Plan, Point, Stamp, read_plan, write_plan

RESULTS = "results.csv"
LOCK = ".lock"


def create_study(
    out: Folder, points: Sequence[tuple[Point, Sequence[Setup]]], *, quick: bool
) -> None:
    """Fills a claimed folder with a blank run for every seed, so that resuming needs no config."""
    out.own(LOCK, RESULTS)
    stamps = {}
    for point, setups in points:
        for name, setup in zip(point.runs, setups, strict=True):
            with Folder(out.subfolder(name)) as folder:
                stamps[name] = Stamp.of(write_blank_run(folder, setup, quick=quick))
        with Folder(out.subfolder(_spare(point))) as folder:
            write_blank_run(folder, setups[0], quick=quick)
    write_plan(out, Plan(points=tuple(point for point, _ in points), stamps=stamps))


def _spare(point: Point) -> str:
    """Names the blank run that keeps a point's settings in case all its runs are lost."""
    return f".spare/{point.runs[0]}"


class Study:
    """The runs of a study's folder.

    games: its distinct games, with their data loaded. Open the executor with them.
    members: every run as it was found, by the name of its folder.
    runs: the setup of each run that is the study's own, and is whole.
    """

    def __init__(
        self,
        folder: Folder,
        points: Sequence[tuple[Point, Sequence[Setup]]] = (),
        *,
        trust: bool,
    ) -> None:
        """points: the setups of a study that was just made, which need not be read again."""
        self.path, self._folder, self._trust = folder.path, folder, trust
        self._plan = read_plan(self.path)
        self.members = {member.name: member for member in read_members(self.path)}
        self.games: list[Game] = []
        self.runs: dict[str, Setup] = {}
        self._manifests: dict[str, Manifest] = {}
        known = {x: y for point, setups in points for x, y in zip(point.runs, setups, strict=True)}
        for name, member in self.members.items():
            if member.manifest and self._is_whole(member, member.manifest):
                setup = known.get(name) or Setup.read(self.path / name, trust=trust)
                self.runs[name], self._manifests[name] = self._sharing_games(setup), member.manifest

    def make_missing_runs(self) -> list[str]:
        """Makes a blank run in place of each one whose folder is gone, and returns their names."""
        made = []
        for name, member in self.members.items():
            if not os.path.lexists(self.path / name) or is_unfinished(self.path / name):
                try:
                    self._make_again(member)
                    made.append(name)
                except NoRoom:
                    raise
                except UserError as error:
                    member.reject(f"Its folder is missing, and cannot be made again. {error}")
        return made

    @property
    def sweeps_epochs(self) -> bool:
        swept = any("Experiment.epochs" in point.values for point in self._plan.points)
        return swept or len({setup.experiment.epochs for setup in self.runs.values()}) > 1

    def set_epoch_limit(self, epochs: int) -> list[str]:
        """Sets the epoch limit of every run, and returns the names of those already past it."""
        if self.sweeps_epochs:
            raise UserError(
                "This study sweeps the number of epochs, so --epochs would make its labels false. "
                "Leave it out."
            )
        # A run that is lost gets the new limit too, when it is made again.
        stamps = {name: x.replace(epoch_limit=epochs) for name, x in self._plan.stamps.items()}
        past = []
        for name in self.runs:
            try:
                with self._open(name) as folder:
                    done = len(folder.record.history)
                    if epochs < done:
                        past.append(name)
                        stamps.pop(name, None)
                        continue
                    if folder.record.final and epochs > done:
                        # An extended study's old figures must not pass for its new ones.
                        self._folder.remove(RESULTS)
                    folder.set_epoch_limit(epochs)
                    stamps[name], self.members[name].problem = Stamp.of(folder.manifest), ""
            except NoRoom:
                raise
            except UserError as error:
                self.members[name].reject(str(error))
        self._restamp(stamps)
        return past

    @property
    def sound(self) -> dict[str, Setup]:
        """The runs that `advance` continues."""
        return {name: x for name, x in self.runs.items() if not self.members[name].problem}

    def advance(
        self, executor: Executor, notify: Callable[[str, Record | Exception], None]
    ) -> dict[str, Exception]:
        """Finishes the sound runs, and returns the errors by run. A failure stops only its run.

        notify: is called with a run's name, and with its record after each change or its error.
        """
        failures: dict[str, Exception] = {}

        def drive(name: str, lane: Executor) -> None:
            try:
                with self._open(name) as folder:
                    if folder.record.final:
                        notify(name, folder.record)
                        return
                    for record in advance_with_charts(folder, lane, lambda *_: None):
                        notify(name, record)
            except NoRoom:
                raise
            except Exception as error:
                self._folder.check()
                failures[name] = error
                notify(name, error)

        tasks = (
            (self.games.index(setup.experiment.game), functools.partial(drive, name))
            for name, setup in self.sound.items()
        )
        share(executor, tasks)
        return failures

    def conclude(self) -> list[Group]:
        """Writes results.csv if any run is sound, and returns the results by point."""
        self._folder.check()
        members = read_members(self.path)
        for member in (x for x in members if x.problem):
            known = self.members[member.name]
            known.problem = f"{known.problem or member.problem} The results leave it out."
        if groups := groups_of(members):
            self._folder.save({RESULTS: exports.as_csv(tidy(groups))})
        return groups

    def _open(self, name: str) -> RunFolder:
        self._folder.check()
        refuse_another_run(self.path / name, self._manifests[name])
        return RunFolder(self.path / name, trust=self._trust, setup=self.runs[name])

    def _is_whole(self, member: Member, manifest: Manifest) -> bool:
        """Checks the files that continuing a run needs besides its record."""
        states = [manifest.states] if manifest.states else []
        try:
            for name in (manifest.setup, *manifest.strategies, *manifest.challengers, *states):
                files.read(self.path / member.name / name, manifest.checksums[name])
        except UserError as error:
            member.reject(str(error))
        return member.manifest is not None

    def _sharing_games(self, setup: Setup) -> Setup:
        """Returns the setup with the study's own copy of its game, so that data load only once."""
        game = load_once(setup.experiment.game, self.games)
        return setup.replace(experiment=setup.experiment.replace(game=game))

    def _make_again(self, member: Member) -> None:
        """Makes a run from another of its point, which differs from it only in its seed."""
        source = next((x for x in member.point.runs if x in self.runs), _spare(member.point))
        if not os.path.lexists(path := self.path / source):
            raise UserError("No run of its point is left to take the settings from.")
        manifest, other = Manifest.read(path), Setup.read(path, trust=self._trust)
        own = sum(len(other.experiment.opening(side)) for side in Side)
        experiment = self._sharing_games(other).experiment.replace(seed=member.seed)
        if experiment.game.load() != manifest.data:
            raise UserError("The game's data are not those that the study was started with.")
        setup = Setup.of(experiment, other.opening[own:])
        self._folder.check()
        with (
            claim(self.path / member.name) as out,
            RunFolder.create_in(out, setup, quick=manifest.quick) as folder,
        ):
            if member.epoch_limit and member.epoch_limit != experiment.epochs:
                folder.set_epoch_limit(member.epoch_limit)
        self.runs[member.name], self._manifests[member.name] = setup, folder.manifest
        member.manifest, member.record, member.problem = folder.manifest, folder.record, ""
        self._restamp({member.name: Stamp.of(folder.manifest)})

    def _restamp(self, stamps: dict[str, Stamp]) -> None:
        if self._plan.stamps:
            self._plan = self._plan.replace(stamps={**self._plan.stamps, **stamps})
            write_plan(self._folder, self._plan)
