"""Declares the flags. Each command has a function here, whose docstring is its --help text."""

import argparse
import functools
import inspect
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from double_oracle import __version__
from double_oracle.base.errors import suggest
from double_oracle.cli import combinations

_Add = Callable[..., Any]


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Parses the flags or exits with status 2. The result's `command` names a module of cli/."""
    command = argv[0] if argv and argv[0] in _COMMANDS else None
    declare = _COMMANDS[command] if command else _run
    parser = argparse.ArgumentParser(
        description=inspect.getdoc(declare),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.set_defaults(command=command or "run")
    if command:
        parser.prog += f" {command}"
    declare(parser.add_argument)
    arguments, unknown = parser.parse_known_args(argv[1:] if command else argv)
    if unknown:
        word, hint = unknown[0].partition("=")[0], ""
        if word.startswith("-"):
            hint = suggest(word, [flag for x in parser._actions for flag in x.option_strings])
        elif word == argv[0]:
            hint = f"Give --config NAME, or a sub-command. {suggest(word, _COMMANDS)}"
        parser.error(f"{word} is not understood. {hint}")
    combinations.check(parser, arguments)
    return arguments


def _run(add: _Add) -> None:
    """Finds the attack that breaks a defence, and the defence that holds, by double oracle.

      %(prog)s --config fl_krum.gin
      %(prog)s --config fl_krum.gin --set Federated.malicious=30 --out runs/thirty
      %(prog)s --resume runs/thirty --epochs 16
      %(prog)s --config fl_krum.gin --seeds 5 --sweep Federated.malicious=10,20,30

    sub-commands, each with its own --help:
      list             show the configs, games, rules, attacks, learners and solvers
      report RUN...    write a page about runs, studies or audits, with PDF and LaTeX
      audit            find the worst case of a defence, such as your own rule
      score            rank a defence on a track of the leaderboard
      leaderboard      show the tracks and their entries
      check ENTRY...   check entries by replaying their worst attackers
      respond          train a response to saved strategies or to a run's equilibrium
      heterogeneity    measure how unlike a config's clients or a run's strategies are
      solve FILE       solve a game file or a run's empirical game, or export it
      evaluate RUN...  measure saved runs again, and play them against each other
    """
    _config_flags(add)
    add("--epochs", type=_count, metavar="N", help="the most epochs, counting the opening one")
    add("--resume", type=_path, metavar="DIR", help="continue a run or study; --epochs extends it")
    add("--seeds", nargs="+", metavar="N", help="a study over so many seeds, or over as in 0,1,4-6")
    _repeatable(
        add,
        "--sweep",
        "NAME=A,B",
        "a study over these values of one setting; repeatable, for a grid",
    )
    add("--print-config", action="store_true", help="print every setting, and run nothing")
    add("--version", action="version", version=f"double-oracle {__version__}")
    _several(
        add,
        "--strategies",
        "PATH",
        "add saved strategies (files, folders or runs) to the opening sets",
        type=_path,
    )
    _simulation_flags(add)


def _list(add: _Add) -> None:
    """Shows the shipped configs, and the games, rules, attacks, learners, schemes and solvers.

    %(prog)s rules
    %(prog)s Krum
    """
    add("name", nargs="?", metavar="NAME", help="one heading, or a kind for its settings")
    _import_flag(add)


def _report(add: _Add) -> None:
    """Writes one self-contained page, its figures as PDF, and its tables as CSV and LaTeX."""
    add("sources", type=_path, nargs="+", metavar="SOURCE", help="a run, a study or an audit")
    add(
        "--baseline",
        metavar="NAME",
        help="the audited defence to compare with (default: the first)",
    )
    _repeatable(add, "--without", "NAME", "an audited defence to leave out; repeatable")
    add("--out", type=_path, metavar="DIR", help="a new folder (default: a new one under runs/)")


def _solve(add: _Add) -> None:
    """Prints a verified Nash equilibrium of a two-player game."""
    add("file", type=_path, metavar="FILE", help=".nfg, .csv, .tsv, .json, .npy, .npz or a run")
    add("--all", action="store_true", help="list every equilibrium of a small game")
    add("--json", action="store_true", help="print JSON")
    add(
        "--selection",
        choices=("first", "total", "defender", "entropy"),
        help="which equilibrium to take among several",
    )
    add("--time-limit", type=_seconds, default=10.0, metavar="SECONDS", help="for --all (10)")
    _repeatable(
        add, "--export", "FILE", "also write the game as .nfg, .csv or .tsv; repeatable", type=_path
    )


def _evaluate(add: _Add) -> None:
    """Measures saved runs again, with new episodes and newly trained responses.

    Several runs of one game also play each other. No run is changed. With --record it saves
    trajectories instead:

      %(prog)s runs/thirty --record equilibrium equilibrium --out recorded
    """
    add("runs", type=_path, nargs="+", metavar="RUN")
    add(
        "--episodes",
        type=functools.partial(_count, least=2),
        metavar="N",
        help="for each figure (default: twice the run's final_episodes) or recording (once)",
    )
    add("--seed", type=int, default=0, metavar="N", help="gives other episodes and responses")
    add("--out", type=_path, metavar="DIR", help="a new folder for evaluation.json or trajectories")
    _repeatable(
        add,
        "--record",
        ("DEFENDER", "ATTACKER"),
        "each a name from the run, a .pkl file, 'equilibrium' or 'recommended'; repeatable",
        nargs=2,
        type=os.path.expanduser,
    )
    _simulation_flags(add)


def _respond(add: _Add) -> None:
    """Trains the config's oracle against saved opponents, and saves each response.

    %(prog)s --config attack_graph.gin --side attacker --against runs/first
    %(prog)s --config attack_graph.gin --side defender --against runs/first --each
    """
    _config_flags(add, required=True)
    add("--side", choices=("defender", "attacker"), required=True, help="the side to train")
    _several(
        add,
        "--against",
        "PATH",
        "strategy files, folders of them, or runs, met equally often "
        "(default: the config's opening strategies)",
        type=_path,
    )
    add("--each", action="store_true", help="one response for every opposing strategy")
    _simulation_flags(add)


def _audit(add: _Add) -> None:
    """Finds each defence's worst case: against scripted, fitted, tuned and learned attacks.

    %(prog)s --config fl_mixed.gin --defence Median --defence 'Krum(f=2, keep=5)'
    %(prog)s --config fl_mixed.gin --import my_rules.py --defence my_rule
    %(prog)s --config attack_graph.gin --defence runs/first
    %(prog)s --config fl_mixed.gin --defence Median --seeds 3 --sweep Federated.malicious=10,20
    %(prog)s --resume runs/audit --defence 'Multi-Krum=Krum(keep=8)'
    """
    _config_flags(add)
    _defence_flag(add, " (default: the opening defences)")
    add("--resume", type=_path, metavar="DIR", help="continue an audit, or add defences or seeds")
    add(
        "--seeds",
        nargs="+",
        metavar="N",
        help="so many, or as in 0,1,4-6; each deals the data anew",
    )
    _repeatable(add, "--sweep", "NAME=A,B", "audit at these values of one setting; repeatable")
    _simulation_flags(add)


def _defence_flag(add: _Add, default: str = "") -> None:
    text = f"a rule, a strategy file or a run, after any TITLE=; repeatable{default}"
    _repeatable(add, "--defence --defense", "RULE", text, type=os.path.expanduser)


def _score(add: _Add) -> None:
    """Scores defences on a track of the leaderboard, prints their ranks, and saves their entries.

    %(prog)s --track iid-sampled --import my_rules.py --defence my_rule
    %(prog)s --resume runs/score --defence 'my_rule(tau=2)'
    """
    add("--track", metavar="NAME", help="one of those that `leaderboard` lists")
    _defence_flag(add)
    add("--out", type=_path, metavar="DIR", help="a new folder (default: a new one under runs/)")
    add("--resume", type=_path, metavar="DIR", help="continue, or add defences")
    add("--final", action="store_true", help="give even a weak defence the whole suite and 3 seeds")
    add("--quick", action="store_true", help="a tiny budget, for checking a set-up")
    _simulation_flags(add, bindings=False)


def _check(add: _Add) -> None:
    """Checks entries of the leaderboard by replaying their worst attackers.

    %(prog)s leaderboard/iid-sampled/median.json
    %(prog)s runs/score/entries --import my_rules.py
    """
    add("entries", type=_path, nargs="+", metavar="ENTRY", help="a .json file, or a folder of them")
    add("--exact", action="store_true", help="allow no difference, as on the entry's own machine")
    _simulation_flags(add, bindings=False, pickles=False)


def _leaderboard(add: _Add) -> None:
    """Prints the shipped entries of a track in their order, or lists the tracks."""
    add("track", nargs="?", metavar="TRACK")


def _heterogeneity(add: _Add) -> None:
    """Measures how unlike each other a config's clients are, or a run's strategies.

    %(prog)s --config fed_rl.gin
    %(prog)s --config fed_rl_halfcheetah.gin --dimensions height pitch
    %(prog)s runs/first --side attacker
    """
    add("run", type=_path, nargs="?", metavar="RUN", help="compare this run's strategies")
    _config_flags(add)
    add("--side", choices=("defender", "attacker"), help="of a run (default: both)")
    add("--clients", type=_count, metavar="N", help="compare only a config's first so many")
    add(
        "--policy",
        type=os.path.expanduser,
        metavar="FILE",
        help="untrained (the default), trained, or a saved policy.npy",
    )
    add("--steps", type=_count, metavar="N", help="in each rollout (20,000; for a run 4,000)")
    add("--bin-width", type=_positive, metavar="X", help="in pooled standard deviations (1)")
    _several(add, "--dimensions", "NAME", "compare only these, by name or by number from 0")
    _simulation_flags(add, device=False)


def _config_flags(add: _Add, required: bool = False) -> None:
    """Declares the flags of every command that starts from a config."""
    _repeatable(
        add,
        "--config --gin_file",
        "NAME",
        "a shipped config or a path; repeatable, later ones win",
        required=required,
    )
    add("--out", type=_path, metavar="DIR", help="a new folder (default: a new one under runs/)")
    add("--seed", type=int, metavar="N", help="the one seed that decides the result")
    add("--quick", action="store_true", help="a tiny budget, for checking a set-up")


def _simulation_flags(
    add: _Add, *, device: bool = True, bindings: bool = True, pickles: bool = True
) -> None:
    """Declares the flags of every command that simulates."""
    if bindings:
        text = "override one setting, as in TD3.steps=20000; repeatable"
        _repeatable(add, "--set --gin_param", "BINDING", text)
    add("--workers", type=_count, metavar="N", help="processes (default: one a core, at most 8)")
    if device:
        add("--device", metavar="D", help="where to compute: cpu (the default), cuda or cuda:N")
    add("--cluster", metavar="ADDRESS", help="run jobs on Ray: HOST:PORT, auto, or local")
    add(
        "--job-timeout",
        type=_seconds,
        metavar="SECONDS",
        help="start a job again if it takes longer (default: if it idles for 2 minutes)",
    )
    _import_flag(add)
    add("--data-dir", type=_path, metavar="DIR", help="holds the data sets ($DOUBLE_ORACLE_DATA)")
    if pickles:
        add(
            "--trust-pickles",
            action="store_true",
            help="open pickles that hold code, which runs it",
        )


def _import_flag(add: _Add) -> None:
    _repeatable(
        add,
        "--import",
        "MODULE",
        "a module or .py file with your own rules, games or learners; repeatable",
        dest="imports",
        type=os.path.expanduser,
    )


def _repeatable(add: _Add, names: str, metavar: object, help: str, **more: Any) -> None:
    """Declares a flag, by one or more names, whose value has an item for each time it is given."""
    add(*names.split(), action="append", default=[], metavar=metavar, help=help, **more)


def _several(add: _Add, flag: str, metavar: str, help: str, **more: Any) -> None:
    """Declares a flag that takes one or more words, and may be given again with more."""
    add(flag, nargs="+", action="extend", default=[], metavar=metavar, help=help, **more)


def _path(text: str) -> Path:
    """Expands a leading ~, which the shell leaves alone in --flag=~/x."""
    return Path(os.path.expanduser(text))  # noqa: PTH111  Path.expanduser raises for "~nobody".


def _count(text: str, least: int = 1) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"must be a whole number, at least {least}, not {text}")
    return int(text)


def _positive(text: str, what: str = "a number") -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise argparse.ArgumentTypeError(f"must be {what} above 0, not {text}")
    return number


_seconds = functools.partial(_positive, what="a number of seconds")
_COMMANDS = {
    "list": _list,
    "report": _report,
    "solve": _solve,
    "evaluate": _evaluate,
    "audit": _audit,
    "score": _score,
    "check": _check,
    "leaderboard": _leaderboard,
    "respond": _respond,
    "heterogeneity": _heterogeneity,
}
