"""The Python API's `audit`."""

import contextlib
import inspect
import itertools
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from double_oracle.base.checking import Count, Natural
from double_oracle.base.errors import Caution, UserError
from double_oracle.base.exits import refusing_exit
from double_oracle.base.folders import claim
from double_oracle.base.memory import explaining_shortage
from double_oracle.base.settings import Settings, difference, parts_of, settings_of
from double_oracle.base.sides import Side
from double_oracle.config import load
from double_oracle.config.quick import cap_objects
from double_oracle.executors import open_executor
from double_oracle.psro.experiment import Experiment
from double_oracle.reporting.audits.results import by_seed
from double_oracle.runs import sweeps, unread
from double_oracle.runs.api import absolute, checked
from double_oracle.runs.audits import Audits, Grid
from double_oracle.runs.capacity import check_capacity
from double_oracle.runs.defences import Defence, Given, read_defence
from double_oracle.store.audit_plan import is_audit
from double_oracle.store.saved import moved_files
from double_oracle.store.study_plan import Point

Configs = str | Path | Sequence[str | Path]


@refusing_exit()
def audit(
    experiment: Experiment | Configs,
    defences: Given | Sequence[Given] | Mapping[str, Given] = (),
    *,
    seeds: int | Iterable[int] | None = None,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    out: str | Path | None = None,
    quick: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    device: str = "cpu",
    trust_pickles: bool = False,
) -> list[dict[str, Any]]:
    """Finds each defence's worst case, and returns the rows of by-seed.csv.

    experiment: an `Experiment`, the name of a config, or a list of them, in which later ones win.
    defences: rules, strategies, or what --defence takes. A mapping gives them by their titles.
    seeds: a count, or the seeds themselves. Each also deals the data anew.
    sweep: the values of each "Kind.setting". Every object of that kind gets them.
    out: the audit's folder. If that exists, its finished results are reused, and the rows cover
        all that it holds. With None nothing is kept.
    The other keywords mean what the flags of those names do.
    """
    workers = checked("workers", workers, Count | None)
    grid = _grid(_experiment(experiment, quick), seeds, sweep or {})
    for _, x in grid:
        x.game.load()
        check_capacity(x, [Side.ATTACKER], workers=workers, cluster=cluster, device=device)
    named = list(_defences(grid, defences, trust_pickles))
    _warn_of_idle_sweeps(grid, named)
    with contextlib.ExitStack() as stack:
        stack.enter_context(explaining_shortage())
        path = absolute(out or Path(stack.enter_context(tempfile.TemporaryDirectory()), "audit"))
        if is_audit(path):
            audits = stack.enter_context(Audits.open(path, trust=trust_pickles))
            _extend(audits, grid, named, deals=seeds is not None)
        else:
            folder, deals = stack.enter_context(claim(path)), seeds is not None
            # Any code in a new folder's files is the caller's own.
            made = Audits.create(folder, grid, named, deals=deals, quick=quick, trust=True)
            audits = stack.enter_context(made)
        waiting = audits.prepare()
        place = {"cluster": cluster, "device": device} if waiting else {}
        with open_executor(audits.games, workers if waiting else 1, **place) as executor:  # type: ignore[arg-type]
            if failures := audits.advance(executor, lambda *_: None, lambda _: None):
                raise failures[0]
        return list(by_seed(audits.plan, audits.results))


def _experiment(given: Experiment | Configs, quick: bool) -> Experiment:
    given = [given] if isinstance(given, str | Path) else given
    if isinstance(given, Sequence) and given and all(isinstance(x, str | Path) for x in given):
        return load(Experiment, given, quick=quick, moves=moved_files(given))
    experiment: Experiment = checked("experiment", given, Experiment)
    return cap_objects(experiment) if quick else experiment


def _grid(
    experiment: Experiment, seeds: int | Iterable[int] | None, sweep: Mapping[str, Iterable[Any]]
) -> Grid:
    if isinstance(seeds, Iterable):
        listed = checked("seeds", list(seeds), tuple[Natural, ...])
    else:
        count = checked("seeds", seeds, Count | None) or 1
        listed = range(experiment.seed, experiment.seed + count)
    if not listed or len(set(listed)) < len(listed):
        raise UserError("seeds must be a count, or a list of different seeds.")
    lists = {}
    for name, values in checked("sweep", sweep, Mapping[str, Any]).items():
        lists[name] = (
            [] if isinstance(values, str) or not isinstance(values, Iterable) else [*values]
        )
        if not lists[name]:
            raise UserError(f"sweep must give a list of values for {name}.")
    points, built = [], list[Experiment]()
    for number, choice in enumerate(itertools.product(*lists.values()), start=1):
        values = dict(zip(lists, choice, strict=True))
        points.append(Point.of(number, {x: sweeps.as_text(y) for x, y in values.items()}, listed))
        built.append(sweeps.swept(experiment, values).replace(seed=listed[0]))
    sweeps.refuse_equal(points, [unread.read_by_audit(x) for x in built], "sweep")
    return list(zip(sweeps.with_words(points, built), built, strict=True))


def _defences(
    grid: Grid, given: Given | Sequence[Given] | Mapping[str, Given], trust: bool
) -> Iterator[Defence]:
    if isinstance(given, str | Settings) or not isinstance(given, Iterable):
        given = [given]
    titled = given.items() if isinstance(given, Mapping) else ((None, x) for x in given)
    for key, item in titled:
        title = None if key is None else str(key)
        if inspect.isfunction(item):
            raise UserError(
                f"The defence {item.__name__} is a plain function. To make it an aggregation rule, "
                "put @custom.rule above it."
            )
        if isinstance(item, type) and issubclass(item, Settings):
            item = item.__name__ if item.kind is None else item.kind
        item = checked("Each defence", item, Settings | str)
        try:
            defence = read_defence([x.game for _, x in grid], item, title, trust=trust)
        except UserError as error:
            raise UserError(f"The defence {title or item} cannot be audited: {error}") from None
        yield defence


def _warn_of_idle_sweeps(grid: Grid, defences: Sequence[Defence]) -> None:
    """Names each swept setting that an audit does not read, or that a named defence keeps."""
    point, experiment = grid[0]
    idle = unread.in_audit(experiment, named=["defence"] * len(defences))
    reasons = {f"{x.owner.kind}.{x.setting}": f"has no effect, because {x.why}" for x in idle}
    for defence in defences:
        for part in parts_of(defence.entry):
            why = f"stays as it is in {defence.entry.name}. Name a defence for each value"
            reasons |= {f"{part.kind}.{x}": why for x in settings_of(part)}
    for name in point.values.keys() & reasons.keys():
        warnings.warn(f"The swept {name} {reasons[name]}.", Caution, stacklevel=1)


def _extend(audits: Audits, grid: Grid, defences: Sequence[Defence], *, deals: bool) -> None:
    """Adds the seeds and the defences to a saved audit, which must have the same settings."""
    problem = None
    if [x.values for x in audits.plan.points] != [point.values for point, _ in grid]:
        problem = "it sweeps other values"
    for saved, (_, new) in zip(audits.experiments, grid, strict=False):
        problem = problem or difference(saved, new.replace(seed=saved.seed) if deals else new)
    if audits.plan.deals and not deals:
        problem = "it has seeds, and this call has none"
    if not defences and not audits.plan.opening:
        problem = "it lacks the opening defences"
    if problem:
        raise UserError(f"{audits.path} holds another audit: {problem}. Give `out` a new folder.")
    audits.extend(defences, grid[0][0].seeds if deals else ())
