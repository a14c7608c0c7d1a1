"""Creates an audit's folder, and audits each defence in each of its cells on shared workers."""

import contextlib
import functools
import posixpath
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from double_oracle import __version__
from double_oracle.base import files
from double_oracle.base.errors import Caution, NoRoom, UserError
from double_oracle.base.folders import Folder
from double_oracle.base.sides import Side
from double_oracle.base.wording import listed
from double_oracle.config import render
from double_oracle.core.game import Game, load_once
from double_oracle.core.population import Entry
from double_oracle.evaluation.audit import audit
from double_oracle.executors import Executor
from double_oracle.executors.sharing import share
from double_oracle.psro.experiment import Experiment
from double_oracle.psro.responses import train_defences
from double_oracle.psro.runner import JobRunner, Progress
from double_oracle.reporting import exports
from double_oracle.reporting.audits import results as figures
from double_oracle.reporting.commands import audits as views
from double_oracle.results.audits import Audit
from double_oracle.runs import preflight
from double_oracle.runs.defences import Defence, distinct, kept_settings
from double_oracle.runs.sweeps import MOST_RUNS
from double_oracle.store.audit_plan import NAME, ONLY_CELL, AuditPlan, Result, Slot, read_result
from double_oracle.store.folder import FileJournal, discarded_if_blank
from double_oracle.store.manifest import installed_commit, installed_versions
from double_oracle.store.pickles import Packed, pack
from double_oracle.store.saved import Setup
from double_oracle.store.strategy_files import StrategyFile, file_name, pack_strategy
from double_oracle.store.study_plan import Point
from double_oracle.store.user_code import Fingerprint, fingerprint_played

RESULTS, BY_SEED = "results.csv", "by-seed.csv"
_LOCK, _PENDING, _ATTACKERS = ".lock", "pending", "worst-attackers"
_VIEWS = "config.gin", "audit.csv", "audit.json"

# Each point, with its experiment before a seed is applied.
Grid = Sequence[tuple[Point, Experiment]]


@dataclass(frozen=True)
class Cell:
    """One seed at one point. `name` is its folder."""

    name: str
    point: Point
    experiment: Experiment

    def file(self, name: str) -> str:
        return posixpath.normpath(f"{self.name}/{name}")


class Audits:
    """An audit's folder under its lock. Each change writes its files first and plan.json last.

    defences: the named ones. Their names and their titles are unique.
    games: the distinct games of the cells, with their data loaded. Open the executor with them.
    """

    def __init__(
        self, folder: Folder, plan: AuditPlan, grid: Grid, defences: Sequence[Defence], trust: bool
    ) -> None:
        self._folder, self._trust, self.plan = folder, trust, plan
        self.path, self.experiments = folder.path, [experiment for _, experiment in grid]
        self.defences, self.games = list(defences), list[Game]()
        self._found: dict[str, Audit] = {}
        # The fingerprint of the code that plays now, by each slot's file.
        self._codes: dict[str, Fingerprint] = {}
        for slot in (y for x in self.plan.slots.values() for y in x if y.checksum):
            try:
                self._found[slot.file] = read_result(self.path, slot)
            except UserError as error:
                warnings.warn(f"{error} That result is made again.", Caution, stacklevel=1)

    @classmethod
    @contextlib.contextmanager
    def create(
        cls,
        out: Folder,
        grid: Grid,
        defences: Sequence[Defence],
        *,
        deals: bool,
        quick: bool,
        trust: bool,
        brief: bool = False,
    ) -> Iterator[Self]:
        """Makes a claimed folder an audit. An error before any saved work empties it again.

        defences: without any, the games' opening defences are audited.
        brief: measures only the worst cases. Otherwise seeds or sweeps give the full detail.
        """
        _check_size(points := [point for point, _ in grid])
        if plain := not deals and not points[0].values:
            points = [points[0].replace(runs=(ONLY_CELL,))]
        out.own(_LOCK, _PENDING)
        for number, (_, experiment) in enumerate(grid, start=1):
            setup = Setup(experiment=experiment, opening=())
            out.write(f"record/point-{number}.pkl", pack("setup", setup))
        defences = distinct([], defences)
        for number, defence in enumerate(defences, start=1):
            _write_defence(out, number, defence)
        plan = AuditPlan(
            points=tuple(points),
            data=tuple(x.game.load() for _, x in grid),
            deals=deals,
            redealt=deals and all(x.game.with_data_seed(1) != x.game for _, x in grid),
            opening=not defences,
            defences=len(defences),
            detail="brief" if brief else "table" if plain else "full",
            quick=quick,
            payoff_names=tuple(x.game.payoff_name for _, x in grid),
            versions=installed_versions(),
        )
        out.save({NAME: plan.as_json()})
        work = (f"{_PENDING}/*", f"**/{_ATTACKERS}/*")
        with discarded_if_blank(out, ["."], work), Folder(out.path, lock=_LOCK) as folder:
            yield cls(folder, plan, grid, defences, trust)

    @classmethod
    @contextlib.contextmanager
    def open(cls, path: Path, *, trust: bool) -> Iterator[Self]:
        AuditPlan.read(path)  # No lock file is left in a folder that is no audit.
        with Folder(path, lock=_LOCK) as folder:
            plan, grid = AuditPlan.read(path), []
            for number, (point, data) in enumerate(zip(plan.points, plan.data, strict=True), 1):
                packed = _packed(path / f"record/point-{number}.pkl", "setup")
                experiment = Setup.unpack(packed, data, path, trust=trust).experiment
                if experiment.game.load() != data:
                    raise UserError(f"The game's data are not those that {path} was started with.")
                grid.append((point, experiment))
            names = (f"record/defence-{number + 1}.pkl" for number in range(plan.defences))
            saved = [_packed(path / x, "defence").value(trust=trust) for x in names]
            yield cls(folder, plan, grid, [Defence(*x) for x in saved], trust)

    def extend(self, defences: Sequence[Defence], seeds: Sequence[int] = ()) -> None:
        """Adds the defences and seeds that the audit lacks, and gives a defence any new title."""
        if seeds and not self.plan.deals:
            raise UserError(
                f"{self.path} was started without seeds, so it cannot take more. Start a new audit."
            )
        points = self.plan.points
        if seeds:
            seeds = list(dict.fromkeys([*points[0].seeds, *seeds]))
            points = tuple(
                Point.of(n, x.values, seeds).replace(words=x.words) for n, x in enumerate(points, 1)
            )
        _check_size(points)
        before, after = self.defences, distinct(self.defences, defences)
        # A defence that cannot play would stop every later resume.
        for experiment in self.experiments if after[len(before) :] else ():
            preflight.rehearse(experiment, [x.entry for x in after[len(before) :]])
        self.defences = after
        for number, defence in enumerate(self.defences, start=1):
            if defence not in before:
                _write_defence(self._folder, number, defence)
        self._save(points=points, defences=len(self.defences))

    @functools.cached_property
    def cells(self) -> list[Cell]:
        """Builds every cell's experiment and loads its data, so add any seeds before."""
        cells = []
        for index, seed, name in self.plan.cells():
            game = (experiment := self.experiments[index]).game
            game = game.with_data_seed(seed) if self.plan.deals and seed else game
            experiment = experiment.replace(game=load_once(game, self.games), seed=seed)
            cells.append(Cell(name, self.plan.points[index], experiment))
        return cells

    def prepare(self) -> int:
        """Rehearses what is left to play, and returns how many audits that is, or about."""
        waiting, rehearsed, stale = 0, [], set[str]()
        for cell in self.cells:
            defences = self._defences_of(cell, [])
            slots = self._slots(cell, defences, stale)
            left = [x for x, slot in zip(defences, slots, strict=True) if not slot.done]
            trains = self.plan.opening and cell.name not in self.plan.slots
            waiting += len(left) + len(cell.experiment.trained_defences) * trains
            if left and cell.point not in rehearsed:
                rehearsed.append(cell.point)
                players = [y for x in left for y in (x.entry, *self._known(cell, x))]
                preflight.rehearse(cell.experiment, players, suite=True)
        if stale:
            text = f"Your code has changed, so {listed(sorted(stale))} will be audited again."
            kept = (y for x in self.defences if x.entry.name in stale for y in kept_settings(x))
            warnings.warn(" ".join([text, *kept]), Caution, stacklevel=1)
        return waiting

    def advance(
        self, executor: Executor, progress: Progress, notify: Callable[[Result], None]
    ) -> list[Exception]:
        """Tries every slot, writes the tables, and returns the errors of the slots that failed.

        progress: follows each stage if the audits run one at a time, and otherwise their count.
        notify: is called with each new result.
        """
        trained = self._train(executor, progress)
        defences = {x.name: self._defences_of(x, trained.get(x.name, [])) for x in self.cells}
        self._save(slots={x.name: self._slots(x, defences[x.name], set()) for x in self.cells})
        waiting = [
            (cell, place)
            for cell in self.cells
            for place, slot in enumerate(self.plan.slots[cell.name])
            if not slot.done
        ]
        # Tables that lack some results, or hold those of older code, must not pass for the answer.
        self._folder.remove(BY_SEED, RESULTS)
        failures, ended = list[Exception](), list[Slot]()

        def count(*_: object) -> None:
            progress("audits", len(ended), len(waiting))

        def perform(cell: Cell, place: int, lane: Executor) -> None:
            slot, follow = self.plan.slots[cell.name][place], count
            if len(waiting) == 1 or executor.workers == 1:
                follow = progress  # type: ignore[assignment]
            try:
                notify(self._audit(cell, place, defences[cell.name][place], lane, follow))
            except NoRoom:
                raise
            except Exception as error:
                self._folder.check()
                where = "" if cell.name == ONLY_CELL else f" in {cell.name}"
                error.add_note(f"That stopped the audit of {slot.name}{where}.")
                failures.append(error)
            ended.append(slot)

        share(executor, [self._task(x, functools.partial(perform, x, y)) for x, y in waiting])
        if self.results:
            self._conclude()
        if not failures:
            self._folder.remove(_PENDING)
        return failures

    @property
    def results(self) -> list[Result]:
        return [
            Result(self.plan.points[index], seed, slot, self._found[slot.file])
            for index, seed, cell in self.plan.cells()
            for slot in self.plan.slots.get(cell, ())
            if slot.done and slot.file in self._found
        ]

    def worst_attacker(self, result: Result) -> Entry:
        path = self.path / _attacker_file(result.slot)
        return StrategyFile.read(path, trust=self._trust).entry

    def _audit(
        self, cell: Cell, place: int, defence: Defence, lane: Executor, progress: Progress
    ) -> Result:
        file, experiment = self.plan.slots[cell.name][place].file, cell.experiment
        journal = self._journal(_PENDING, file, code := self._codes[file])
        runner = JobRunner(game=experiment.game, executor=lane, progress=progress, journal=journal)
        known = self._known(cell, defence)
        found, attacker = audit(experiment, runner, defence.entry, known, detail=self.plan.detail)

        # Other slots of this cell may have been finished meanwhile.
        slots = list(self.plan.slots[cell.name])
        checksum = self._folder.write(file, pack("audit", found))
        slot = slots[place] = slots[place].replace(
            code=code,
            stale=False,
            checksum=checksum,
            version=__version__,
            commit=installed_commit(),
        )
        self._found[slot.file] = found
        self.plan = self.plan.replace(slots={**self.plan.slots, cell.name: slots})
        contents = {_attacker_file(slot): pack_strategy(attacker, experiment.game)}
        self._folder.save(contents | self._views(cell) | {NAME: self.plan.as_json()})
        journal.clear()
        return Result(cell.point, experiment.seed, slot, found)

    def _train(self, executor: Executor, progress: Progress) -> dict[str, list[Entry]]:
        """Returns each cell's trained opening defences. Their journal is kept, and saves them."""
        trained: dict[str, list[Entry]] = {}

        def train(cell: Cell, lane: Executor) -> None:
            code = _code_of(cell.experiment, [])
            journal, game = self._journal("record/trained", cell.name, code), cell.experiment.game
            runner = JobRunner(game=game, executor=lane, progress=progress, journal=journal)
            trained[cell.name] = list(train_defences(cell.experiment, runner))

        cells = [x for x in self.cells if self.plan.opening and x.experiment.trained_defences]
        share(executor, [self._task(x, functools.partial(train, x)) for x in cells])
        return trained

    def _task(
        self, cell: Cell, function: Callable[[Executor], None]
    ) -> tuple[int, Callable[[Executor], None]]:
        return self.games.index(cell.experiment.game), function

    def _journal(self, within: str, owner: str, code: Fingerprint) -> FileJournal:
        key = files.checksum(repr((owner, code)).encode())[:16]
        return FileJournal(self._folder, 0, self._trust, place=f"{within}/{key}")

    def _defences_of(self, cell: Cell, trained: Sequence[Entry]) -> list[Defence]:
        opening = cell.experiment.game.opening(Side.DEFENDER) if self.plan.opening else ()
        own = [Defence.of(x.name, x.strategy) for x in trained]
        return distinct([], [*own, *(Defence.of(x.label, x) for x in opening), *self.defences])

    def _slots(self, cell: Cell, defences: Sequence[Defence], stale: set[str]) -> list[Slot]:
        """Returns a slot for each defence. Those whose code has changed are added to `stale`."""
        saved, slots = {x.name: x for x in self.plan.slots.get(cell.name, ())}, []
        for number, (entry, title, known, _) in enumerate(defences, start=1):
            code = _code_of(cell.experiment, [entry, *known])
            file = cell.file(f"record/{file_name(number, entry.name)}")
            self._codes[file] = code
            slot = Slot(name=entry.name, title=title, code=code, file=file)
            if (old := saved.get(entry.name)) and old.checksum and old.file in self._found:
                missing = dict(old.code).keys() - dict(code).keys()
                if missing and set(code) <= set(old.code):
                    raise UserError(
                        f"{entry.name} was audited with your {listed(sorted(missing))}, which is "
                        "not loaded now. Give the same --import as before."
                    )
                slot = old.replace(title=title, stale=old.code != code)
                stale.update([entry.name] * slot.stale)
            slots.append(slot)
        return slots

    def _known(self, cell: Cell, defence: Defence) -> list[Entry]:
        """Returns the defence's known attackers that this cell's threat model allows."""
        allowed = []
        for entry in defence.known:
            with contextlib.suppress(UserError):
                cell.experiment.game.check(Side.ATTACKER, entry.strategy)
                allowed.append(entry)
        return allowed

    def _views(self, cell: Cell) -> dict[str, bytes]:
        """Returns the files that show one cell's results."""
        found = [self._found[x.file] for x in self.plan.slots[cell.name] if x.done]
        data = views.as_data(found, cell.experiment.game.payoff_name)
        return {
            cell.file("config.gin"): render(cell.experiment).encode(),
            cell.file("audit.csv"): exports.as_csv(views.as_rows(found)),
            cell.file("audit.json"): files.as_json(data),
        }

    def _conclude(self) -> None:
        """Writes the tables of the whole audit, and any cell's files that have been lost."""
        contents: dict[str, bytes] = {}
        for cell in self.cells:
            lost = not all((self.path / cell.file(x)).exists() for x in _VIEWS)
            if lost and any(x.done for x in self.plan.slots[cell.name]):
                contents |= self._views(cell)
        for name, rows in {BY_SEED: figures.by_seed, RESULTS: figures.over_seeds}.items():
            contents[name] = exports.dicts_as_csv(rows(self.plan, self.results))
        self._folder.save(contents)

    def _save(self, **changes: object) -> None:
        self.plan = self.plan.replace(**changes)
        self._folder.save({NAME: self.plan.as_json()})


def _check_size(points: Sequence[Point]) -> None:
    if (cells := sum(len(x.seeds) for x in points)) > MOST_RUNS:
        raise UserError(f"That is {cells:,} cells, and an audit may have {MOST_RUNS:,}.")


def _code_of(experiment: Experiment, entries: Sequence[Entry]) -> Fingerprint:
    return fingerprint_played(Setup(experiment=experiment, opening=tuple(entries)))


def _attacker_file(slot: Slot) -> str:
    cell, _, name = slot.file.rpartition("record/")
    return f"{cell}{_ATTACKERS}/{name}"


def _write_defence(folder: Folder, number: int, defence: Defence) -> None:
    folder.write(f"record/defence-{number}.pkl", pack("defence", tuple(defence)))


def _packed(path: Path, holds: str) -> Packed:
    return Packed(path, files.read(path), holds)
