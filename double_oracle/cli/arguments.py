"""The flags."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from double_oracle.errors import suggest

_DESCRIPTION = """\
Finds the attack that breaks a defence, and the defence that holds, by double oracle.

  %(prog)s --config fl_krum.gin
  %(prog)s --config fl_krum.gin --set Federated.malicious=30 --out runs/thirty
  %(prog)s --resume runs/thirty --epochs 10
"""
_FIXED_ON_RESUME = ("config", "set", "out", "seed", "quick", "strategies")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Exits with status 2 on a mistake."""
    parser = _run_parser()
    arguments, unknown = parser.parse_known_args(argv)
    if unknown:
        flags = [flag for action in parser._actions for flag in action.option_strings]
        word = unknown[0].partition("=")[0]
        hint = suggest(word, flags) if word.startswith("-") else "A config goes after --config."
        parser.error(f"{word} is not understood. {hint}")
    if arguments.resume is None and not arguments.config:
        parser.error("give --config NAME to start a run, or --resume DIR to continue one.")
    if arguments.resume is not None:
        for name in _FIXED_ON_RESUME:
            if getattr(arguments, name) is not parser.get_default(name):
                parser.error(
                    f"--{name} cannot go with --resume, which keeps the run's saved settings. "
                    "To build on a run with other settings, start a new one with --strategies DIR."
                )
    return arguments


def _run_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        usage="%(prog)s (--config NAME | --resume DIR) [options]",
        description=_DESCRIPTION,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.set_defaults(command="run")
    add = parser.add_argument
    add(
        "--config",
        action="append",
        default=[],
        metavar="NAME",
        help="a shipped config or a path; repeatable, later ones win",
    )
    add(
        "--set",
        action="append",
        default=[],
        metavar="BINDING",
        help="override one setting, as in TD3.steps=20000; repeatable",
    )
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help="the new run's folder (default: a new one under runs/)",
    )
    add("--seed", type=int, metavar="N", help="the one seed that decides the run")
    add(
        "--epochs",
        type=_count,
        metavar="N",
        help="the most epochs in all; epoch 1 holds the opening strategies",
    )
    add(
        "--workers",
        type=_count,
        metavar="N",
        help="processes (default: one a core, at most 8); results do not depend on it",
    )
    add("--quick", action="store_true", help="a tiny budget, for checking a set-up")
    add(
        "--resume",
        type=Path,
        metavar="DIR",
        help="continue a run, finished or killed; a higher --epochs extends it",
    )
    add(
        "--strategies",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="PATH",
        help="add saved strategies (files, folders or runs) to the opening sets",
    )
    add("--trust-pickles", action="store_true", help="open pickles that hold code, which runs it")
    return parser


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number, at least 1, not {text}")
    return int(text)
