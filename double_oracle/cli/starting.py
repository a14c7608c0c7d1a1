"""What the commands that simulate share."""

import argparse
import itertools
import time
from pathlib import Path

from double_oracle.config import load
from double_oracle.executors import Executor, open_executor
from double_oracle.experiment import Experiment
from double_oracle.game import Game
from double_oracle.store.folder import refuse_existing


def load_experiment(arguments: argparse.Namespace) -> Experiment:
    """With its game's data read and checked."""
    flags = {name: getattr(arguments, name, None) for name in ("seed", "epochs")}
    experiment = load(
        Experiment,
        arguments.config,
        bindings=arguments.set,
        flags={name: value for name, value in flags.items() if value is not None},
        quick=arguments.quick,
    )
    experiment.game.load()
    return experiment


def new_folder(
    arguments: argparse.Namespace, prefix: str = "", named_after: Path | None = None
) -> Path:
    """--out, or a name under runs/. It does not exist yet."""
    if arguments.out is not None:
        refuse_existing(arguments.out)
        return Path(arguments.out)
    source = named_after.resolve().name if named_after else Path(arguments.config[0]).stem
    stem = f"{prefix}{source}-{time.strftime('%Y%m%d-%H%M%S')}"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(path for path in (Path("runs", name) for name in names) if not path.exists())


def executor_for(game: Game, arguments: argparse.Namespace) -> Executor:
    """Its game's data must be loaded, so that they travel with it."""
    return open_executor(
        game,
        arguments.workers,
        cluster=arguments.cluster,
        job_timeout=arguments.job_timeout,
        device=getattr(arguments, "device", None) or "cpu",
    )
