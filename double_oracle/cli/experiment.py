"""Turns the flags into an experiment, and into the workers that run it."""

import argparse
import contextlib
import functools
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from double_oracle.base.errors import UserError
from double_oracle.base.sides import Side
from double_oracle.config import load
from double_oracle.config.unused import Unread
from double_oracle.core.game import Game
from double_oracle.executors import Executor, open_executor
from double_oracle.psro.experiment import Experiment
from double_oracle.psro.runner import JobRunner
from double_oracle.reporting.terminal.display import Terminal
from double_oracle.runs import sweeps, unread
from double_oracle.runs.capacity import check_capacity
from double_oracle.store.saved import moved_files
from double_oracle.store.study_plan import Point


def build_experiment(
    arguments: argparse.Namespace, swept: Mapping[str, str] | None = None
) -> Experiment:
    """Builds the experiment. `swept` holds the --sweep values of one point, by setting."""
    flags = {name: getattr(arguments, name, None) for name in ("seed", "epochs")}
    return load(
        Experiment,
        arguments.config,
        bindings=arguments.set,
        swept=[f"{name}={text}" for name, text in (swept or {}).items()],
        flags={name: value for name, value in flags.items() if value is not None},
        quick=arguments.quick,
        unread=functools.partial(_unread, arguments),
        moves=moved_files(arguments.config),
    )


def build_grid(arguments: argparse.Namespace) -> list[tuple[Point, Experiment]]:
    """Returns each point with its first seed's experiment, so that a mistake in any shows early."""
    if arguments.seed is not None and arguments.seeds and not sweeps.is_count(arguments.seeds):
        raise UserError("--seed is the first of a count of --seeds, and cannot go with a list.")
    grid, points, built = sweeps.grid_of(arguments.sweep), list[Point](), list[Experiment]()
    for binding in arguments.set:
        if (name := binding.partition("=")[0].strip()) in grid[0]:
            raise UserError(f"--set and --sweep both give {name}. Leave one out.")
    for number, values in enumerate(grid, start=1):
        experiment = build_experiment(arguments, values)
        seeds = sweeps.seeds_of(arguments.seeds or ["1"], experiment.seed)
        if (runs := len(grid) * len(seeds)) > sweeps.MOST_RUNS:
            raise UserError(f"That is {runs:,} runs, and a study may have {sweeps.MOST_RUNS:,}.")
        points.append(Point.of(number, values, seeds))
        built.append(experiment.replace(seed=seeds[0]))
    read = [*map(unread.read_by_audit, built)] if arguments.command == "audit" else built
    sweeps.refuse_equal(points, read, "--sweep")
    return list(zip(sweeps.with_words(points, built), built, strict=True))


def _unread(arguments: argparse.Namespace, experiment: Experiment) -> Iterator[Unread]:
    seeds = getattr(arguments, "seeds", None)
    listed = bool(seeds) and not sweeps.is_count(arguments.seeds)
    match arguments.command:
        case "audit":
            return unread.in_audit(experiment, named=arguments.defence, seeds_listed=listed)
        case "respond":
            side = Side(arguments.side)
            return unread.in_respond(experiment, side, against=bool(arguments.against))
        case "heterogeneity":
            return unread.in_heterogeneity(experiment, trained=arguments.policy == "trained")
    return unread.in_run(experiment, seeds_listed=listed)


def load_experiment(arguments: argparse.Namespace) -> Experiment:
    """Builds the experiment, and reads and checks its game's data."""
    experiment = build_experiment(arguments)
    experiment.game.load()
    return experiment


def check_fits(
    experiment: Experiment, arguments: argparse.Namespace, sides: Sequence[Side] = tuple(Side)
) -> None:
    """Refuses an experiment that needs more memory than its workers have, if these sides train."""
    device = getattr(arguments, "device", None) or "cpu"
    workers, cluster = arguments.workers, arguments.cluster
    check_capacity(experiment, sides, workers=workers, cluster=cluster, device=device)


def executor_for(shared: object, arguments: argparse.Namespace) -> Executor:
    """Starts workers for one game or several. Load their data first, so the workers get it."""
    return open_executor(
        shared,
        arguments.workers,
        cluster=arguments.cluster,
        job_timeout=arguments.job_timeout,
        device=getattr(arguments, "device", None) or "cpu",
    )


@contextlib.contextmanager
def open_runner(game: Game, arguments: argparse.Namespace) -> Iterator[tuple[JobRunner, Terminal]]:
    """Starts the workers, and yields a runner with the terminal that shows its progress."""
    with executor_for(game, arguments) as executor, Terminal() as terminal:
        yield JobRunner(game=game, executor=executor, progress=terminal.progress), terminal


def command_line(*words: object) -> str:
    """Returns the command that started this program, with `words` as its arguments."""
    program = [sys.executable, sys.argv[0]] if sys.argv[0].endswith(".py") else [sys.argv[0]]
    return shlex.join([*program, *map(str, words)])


@contextlib.contextmanager
def resumable(path: Path, arguments: argparse.Namespace, *command: str) -> Iterator[None]:
    """Adds the command that resumes the work to any exception that stops it."""
    try:
        yield
    except BaseException as stop:
        words: list[object] = [*command, "--resume", path]
        for name in ("workers", "cluster", "device", "job_timeout", "data_dir"):
            if (value := getattr(arguments, name)) is not None:
                words += [f"--{name.replace('_', '-')}", value]
        for module in arguments.imports:
            words += ["--import", module]
        if arguments.trust_pickles:
            words.append("--trust-pickles")
        stop.add_note(f"All finished work is saved. To continue:\n  {command_line(*words)}")
        raise
