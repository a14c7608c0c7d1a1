"""Starts or resumes a study: a run for each seed, at each point of the sweeps."""

import argparse
import itertools
import os
import shlex
import warnings
from collections.abc import Iterator
from pathlib import Path

from double_oracle.base.errors import Caution, UserError
from double_oracle.base.folders import Folder
from double_oracle.base.sides import Side
from double_oracle.cli.experiment import (
    build_grid,
    check_fits,
    command_line,
    executor_for,
    resumable,
)
from double_oracle.cli.output_folder import new_folder
from double_oracle.config import render
from double_oracle.executors import Executor
from double_oracle.reporting import findings, formatting
from double_oracle.reporting.studies import study_tables
from double_oracle.reporting.terminal.display import Terminal
from double_oracle.results.record import FinalEvaluation, Record
from double_oracle.runs import preflight
from double_oracle.runs.forecast import forecast
from double_oracle.runs.study import LOCK, RESULTS, Study, create_study
from double_oracle.store.folder import discarded_if_blank
from double_oracle.store.manifest import Manifest
from double_oracle.store.saved import Setup
from double_oracle.store.strategy_files import load_strategies
from double_oracle.store.study_plan import Point


def main(arguments: argparse.Namespace) -> None:
    if arguments.print_config:
        for point, experiment in build_grid(arguments):
            print(f"# The settings of {point.runs[0]}\n{render(experiment)}")
        return
    if arguments.resume:
        _resume(arguments)
    else:
        with new_folder(arguments, prefix="study-") as out:
            _start(arguments, out)


def _start(arguments: argparse.Namespace, out: Folder) -> None:
    points = _setups(arguments)
    # The other runs of a point differ from its first only in their seeds.
    for _, (first, *_) in points:
        first.experiment.game.load()
        check_fits(first.experiment, arguments)
        preflight.rehearse(first.experiment, first.opening)
        preflight.warn_of_unused_controls(first.experiment)
    create_study(out, points, quick=arguments.quick)
    names = [name for point, _ in points for name in point.runs]
    with discarded_if_blank(out, names), Folder(out.path, lock=LOCK) as folder:
        study = Study(folder, points, trust=arguments.trust_pickles)
        with executor_for(study.games, arguments) as executor:
            _run(study, executor, arguments)


def _resume(arguments: argparse.Namespace) -> None:
    with Folder(arguments.resume, lock=LOCK) as folder:
        study = Study(folder, trust=arguments.trust_pickles)
        for name in study.make_missing_runs():
            text = f"{study.path / name} is missing, so it is made again from its seed."
            warnings.warn(text, Caution, stacklevel=1)
        with executor_for(study.games, arguments) as executor:
            if arguments.epochs is not None and (past := study.set_epoch_limit(arguments.epochs)):
                text = f"--epochs does not apply to the runs already past it: {', '.join(past)}."
                warnings.warn(text, Caution, stacklevel=1)
            _check_unfinished(study, arguments)
            _run(study, executor, arguments)


def _run(study: Study, executor: Executor, arguments: argparse.Namespace) -> None:
    with resumable(study.path, arguments), Terminal() as terminal:
        runs, workers = len(study.sound), executor.workers
        terminal.heading(
            f"{'Resuming' if arguments.resume else 'Starting'} {study.path}: "
            f"{formatting.count(runs, 'run')} on {formatting.count(workers, 'worker')}"
        )
        for member in study.members.values():
            if member.problem:
                terminal.warn(f"{member.name} is not continued. {member.problem}")
        first = None if arguments.resume else next(iter(study.runs.values())).experiment
        if first and first.time_limit is None:
            each = forecast(first, 1)
            terminal.forecast(each and each * runs / min(workers, 2 * runs), executor.device)
        _drive(study, executor, terminal)


def _setups(arguments: argparse.Namespace) -> list[tuple[Point, list[Setup]]]:
    points = []
    for point, first in build_grid(arguments):
        saved = load_strategies(arguments.strategies, first.game, trust=arguments.trust_pickles)
        points.append((point, [Setup.of(first.replace(seed=x), saved) for x in point.seeds]))
    return points


def _check_unfinished(study: Study, arguments: argparse.Namespace) -> None:
    """Rehearses one unfinished run of each point."""
    unfinished = {}
    for name, setup in study.sound.items():
        if Manifest.read(study.path / name).verdict is None:
            unfinished[study.members[name].point.runs[0]] = setup
    for setup in unfinished.values():
        check_fits(setup.experiment, arguments)
        preflight.rehearse(setup.experiment, setup.opening)


def _drive(study: Study, executor: Executor, terminal: Terminal) -> None:
    ended: list[str] = []
    total = len(study.sound)

    def show(name: str, news: Record | Exception) -> None:
        if isinstance(news, Exception):
            terminal.warn(f"{name} has failed: {(str(news) or repr(news)).splitlines()[-1]}")
        elif news.final:
            terminal.say(f"{name}: {_outcome(news, news.final)} after epoch {len(news.history)}")
        if isinstance(news, Exception) or news.final:
            ended.append(name)
        terminal.progress("runs", len(ended), total)

    terminal.progress("runs", 0, total)
    failures = study.advance(executor, show)
    if groups := study.conclude():
        terminal.table(study_tables.stability(groups))
        terminal.threat_model(study_tables.threat_model(groups))
        terminal.table(study_tables.answer(groups, narrow=True))
        terminal.table(study_tables.floors(groups))
        terminal.warnings(study_tables.warnings(groups, rest="The study's report"))
        terminal.heading(f"Saved {study.path / RESULTS}. For a page with figures and tables:")
        terminal.command(command_line("report", study.path))
    problems = "\n".join(_problems(study))
    for name, error in failures.items():
        error.add_note(f"That stopped {name}. {len(failures)} of {total} runs failed.")
        if problems:
            error.add_note(problems)
        raise error
    if problems:
        raise UserError(problems)


def _problems(study: Study) -> Iterator[str]:
    """Yields lines that name each run that cannot be continued, and what to do about it."""
    if not (bad := [member for member in study.members.values() if member.problem]):
        return
    runs = formatting.count(len(study.members), "run")
    yield f"The study cannot continue {len(bad)} of its {runs}."
    for member in bad:
        yield f"{member.name}: {member.problem}"
        if os.path.lexists(path := study.path / member.name):
            names = (Path(f"{path}.set-aside-{number}") for number in itertools.count(1))
            aside = next(name for name in names if not os.path.lexists(name))
            yield "To have --resume make it again, first move it aside:"
            yield f"  {shlex.join(['mv', str(path), str(aside)])}"
        if member.manifest and not study.sweeps_epochs:
            limit = max(member.manifest.epoch_limit, member.epoch_limit or 0)
            yield f"Or extend all runs alike, by adding --epochs {limit} to --resume."


def _outcome(record: Record, final: FinalEvaluation) -> str:
    if findings.general_sum(record, final):
        return ", ".join(
            f"{side} {formatting.Digits.of(record, side).number(found.payoff.mean)}"
            for side, found in findings.stability(record, final).items()
        )
    worst = final.recommended.worst_case.payoff
    return f"{final.suite} worst case {formatting.Digits.of(record, Side.DEFENDER).estimate(worst)}"
