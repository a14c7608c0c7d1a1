"""Starts or resumes a run, and shows it in the terminal and in TensorBoard."""

import argparse
import contextlib
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from double_oracle.cli.starting import executor_for, load_experiment, new_folder
from double_oracle.errors import NoRoom
from double_oracle.executors import Executor, open_executor
from double_oracle.executors.threads import one_thread
from double_oracle.forecast import forecast
from double_oracle.game import Picture
from double_oracle.luck import derive
from double_oracle.record import Epoch
from double_oracle.reporting.board import Board
from double_oracle.reporting.terminal import Terminal
from double_oracle.run import advance
from double_oracle.store.folder import RunFolder
from double_oracle.store.saved import Setup
from double_oracle.store.strategy_files import load_strategies


def main(arguments: argparse.Namespace) -> None:
    with contextlib.ExitStack() as stack:
        folder, executor = (_start if arguments.resume is None else _resume)(arguments, stack)
        try:
            _drive(folder, executor)
        except BaseException as stop:
            command = _resume_command(folder.path, arguments)
            stop.add_note(f"All finished work is saved. To continue:\n  {command}")
            if isinstance(stop, Exception) and not isinstance(stop, NoRoom):
                stop.add_note(
                    f"If a setting must change, start a new run with --strategies {folder.path}"
                )
            raise


def _start(
    arguments: argparse.Namespace, stack: contextlib.ExitStack
) -> tuple[RunFolder, Executor]:
    """Everything that can be checked is, before the folder exists."""
    path, experiment = new_folder(arguments), load_experiment(arguments)
    saved = load_strategies(arguments.strategies, experiment.game, trust=arguments.trust_pickles)
    setup = Setup.of(experiment, saved)
    executor = stack.enter_context(executor_for(experiment.game, arguments))
    folder = RunFolder.create(path, setup, quick=arguments.quick)
    return stack.enter_context(contextlib.closing(folder)), executor


def _resume(
    arguments: argparse.Namespace, stack: contextlib.ExitStack
) -> tuple[RunFolder, Executor]:
    folder = RunFolder(arguments.resume, trust=arguments.trust_pickles)
    stack.callback(folder.close)
    if arguments.epochs is not None:
        folder.set_epoch_limit(arguments.epochs)
    game = folder.experiment.game
    executor = open_executor(game, 1) if folder.record.verdict else executor_for(game, arguments)
    return folder, stack.enter_context(executor)


def _drive(folder: RunFolder, executor: Executor) -> None:
    experiment, record = folder.experiment, folder.record

    def illustrate(epoch: Epoch) -> Mapping[str, Picture]:
        players = folder.population.mixtures(epoch.equilibrium)
        with one_thread():
            return experiment.game.pictures(players, derive(experiment.seed, "pictures"))

    with (
        Board(folder.path / "tensorboard", illustrate) as board,
        Terminal() as terminal,
    ):
        terminal.start(
            record,
            folder=folder.path,
            epochs=experiment.epochs,
            workers=executor.workers,
            time_limit=folder.stopping.seconds_left,
        )
        if record.verdict is None and (changes := folder.manifest.changed_versions()):
            terminal.warn(f"{'; '.join(changes)}. Results may differ from an unbroken run's.")
        if len(record.history) < 2 and record.verdict is None and experiment.time_limit is None:
            terminal.forecast(forecast(experiment, executor.workers), executor.device)
        board.show(record)
        for _ in advance(folder, executor, terminal.progress):
            if record.verdict is None:
                terminal.epoch(record)
            board.show(record)
        terminal.finish(record, folder=folder.path)


def _resume_command(path: Path, arguments: argparse.Namespace) -> str:
    words = [sys.executable, sys.argv[0]] if sys.argv[0].endswith(".py") else [sys.argv[0]]
    words += ["--resume", str(path)]
    for name in ("workers", "cluster", "device", "job_timeout", "data_dir"):
        if (value := getattr(arguments, name)) is not None:
            words += [f"--{name.replace('_', '-')}", str(value)]
    for module in arguments.imports:
        words += ["--import", module]
    words += ["--trust-pickles"] * arguments.trust_pickles
    return shlex.join(words)
