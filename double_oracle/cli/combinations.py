"""Refuses flags that contradict each other, and warns of those that others make idle."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

# The flags whose values a folder has saved, and which --resume therefore cannot take.
_SAVED = ("config", "set", "out", "seed", "quick", "sweep", "track")


def check(parser: ArgumentParser, arguments: Namespace) -> None:
    """Exits with status 2 if the parsed flags cannot go together."""
    match arguments.command:
        case "run":
            _check_run(parser, arguments)
        case "audit":
            _check_start(parser, arguments, ["config"])
        case "score":
            _check_start(parser, arguments, ["track", "defence"])
        case "evaluate" if arguments.record:
            _check_recording(parser, arguments)
        case "heterogeneity":
            _check_subjects(parser, arguments)
        case "solve" if not arguments.all:
            _warn_of(parser, arguments, ["time_limit"], "only --all is timed")
    if getattr(arguments, "print_config", False):
        _warn_of(parser, arguments, ["out"], "--print-config only prints")
    if getattr(arguments, "cluster", None) not in (None, "local"):
        _warn_of(parser, arguments, ["workers"], "jobs run on all of the cluster's cores")


def _check_run(parser: ArgumentParser, arguments: Namespace) -> None:
    if arguments.resume is None:
        if not arguments.config:
            parser.error("give --config NAME to start a run, or --resume DIR to continue one.")
        return
    if arguments.print_config:
        parser.error("--print-config goes with --config. A run's settings are in its config.gin.")
    for flag in _given(parser, arguments, [*_SAVED, "strategies", "seeds"]):
        parser.error(
            f"{flag} cannot go with --resume, which keeps the run's saved settings. "
            "To build on a run with other settings, start a new one with --strategies DIR."
        )


def _check_start(parser: ArgumentParser, arguments: Namespace, needed: Sequence[str]) -> None:
    """Checks a command that either starts from the needed flags or resumes."""
    if arguments.resume is not None:
        for flag in _given(parser, arguments, _SAVED):
            parser.error(f"{flag} cannot go with --resume, which keeps the saved settings.")
    elif not all(getattr(arguments, name) for name in needed):
        flags = " and ".join(f"--{name}" for name in needed)
        parser.error(f"give {flags} to start, or --resume DIR to continue.")


def _check_recording(parser: ArgumentParser, arguments: Namespace) -> None:
    if arguments.out is None:
        parser.error("--record needs --out, a new folder for the trajectories.")
    if len(arguments.runs) > 1:
        parser.error("--record takes one run. Give another run's strategies as .pkl files.")
    if arguments.set:
        parser.error("--set changes only the learners, and --record trains nothing.")
    names = ("workers", "device", "cluster", "job_timeout")
    _warn_of(parser, arguments, names, "--record plays in this process, on the CPU")


def _check_subjects(parser: ArgumentParser, arguments: Namespace) -> None:
    if bool(arguments.run) == bool(arguments.config):
        parser.error("give either --config NAME for its clients, or a RUN for its strategies.")
    if (arguments.bin_width or 1) < 0.01:
        parser.error("--bin-width must be at least 0.01.")
    for name in ("set", "policy", "clients") if arguments.run else ("side",):
        if getattr(arguments, name):
            parser.error(f"--{name} cannot go with {'a run' if arguments.run else '--config'}.")


def _warn_of(parser: ArgumentParser, arguments: Namespace, names: Sequence[str], why: str) -> None:
    for flag in _given(parser, arguments, names):
        print(f"warning: {flag} has no effect, because {why}.", file=sys.stderr)


def _given(parser: ArgumentParser, arguments: Namespace, names: Sequence[str]) -> list[str]:
    """Returns the flags of those names that the user gave."""
    given = (x for x in names if getattr(arguments, x, None) is not parser.get_default(x))
    return [f"--{name.replace('_', '-')}" for name in given]
