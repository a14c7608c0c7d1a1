"""Scores defences on a track of the leaderboard, and prints their ranks."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from double_oracle.base.folders import Folder
from double_oracle.cli import audit
from double_oracle.cli.experiment import command_line, resumable
from double_oracle.cli.output_folder import new_folder
from double_oracle.reporting import caveats, findings
from double_oracle.reporting.commands import standings
from double_oracle.reporting.terminal.display import Terminal
from double_oracle.runs import scoring
from double_oracle.runs.audits import Audits
from double_oracle.runs.defences import Defence, from_flag
from double_oracle.runs.scoring import Score
from double_oracle.store.entries import LeaderboardEntry, shipped_entries
from double_oracle.store.folder import discarded_if_blank
from double_oracle.store.tracks import FINAL, STAGES, Stage, track_named

_LOCK = ".lock"
# The table shows so many of the best entries, besides the new ones and their neighbours.
_LEADERS = 3


def main(arguments: argparse.Namespace) -> None:
    if arguments.resume is not None:
        score = Score.read(arguments.resume)
        with Folder(arguments.resume, lock=_LOCK) as folder:
            if arguments.final:
                score = score._replace(final=True)
                folder.save({scoring.NAME: score.as_json()})
            _run(folder, score, _defences(score, arguments), arguments)
        return
    score = Score(track_named(arguments.track), arguments.quick, arguments.final)
    defences = _defences(score, arguments)
    with new_folder(arguments, prefix="score-", named_after=Path(score.track.name)) as out:
        out.own(_LOCK)
        out.save({scoring.NAME: score.as_json()})
        with (
            discarded_if_blank(out, ["."], ["*/plan.json"]),
            Folder(out.path, lock=_LOCK) as folder,
        ):
            _run(folder, score, defences, arguments)


def _defences(score: Score, arguments: argparse.Namespace) -> list[Defence]:
    games = [score.experiment(STAGES[FINAL]).game]
    return [from_flag(games, text, trust=arguments.trust_pickles) for text in arguments.defence]


def _run(
    folder: Folder, score: Score, defences: Sequence[Defence], arguments: argparse.Namespace
) -> None:
    def finish(stage: Stage, audits: Audits) -> list[Exception]:
        return audit.finish(
            audits, arguments, terminal, lambda x: terminal.say(audit.outcome(audits, x))
        )

    with Terminal() as terminal:
        terminal.say(f"{score.track.name}: {score.track.description}")
        with resumable(folder.path, arguments, "score"):
            trust = arguments.trust_pickles
            saved, failures = scoring.race(folder, score, defences, finish, trust=trust)
            if saved:
                _show(terminal, score, list(saved.values()))
                terminal.heading("Saved the entries. To replay their worst attackers:")
                imports = (x for module in arguments.imports for x in ("--import", module))
                target = folder.path / next(iter(saved)) if len(saved) == 1 else folder.path
                terminal.command(command_line("check", target, *imports))
            if failures:
                raise failures[0]


def _show(terminal: Terminal, score: Score, new: Sequence[LeaderboardEntry]) -> None:
    """Prints the new entries among the shipped ones, of which they replace any of their own."""
    shipped = [] if score.quick else shipped_entries(score.track.name).values()
    others = [x for x in shipped if all(x.defence != y.defence for y in new)]
    everyone = standings.ranked([*others, *new])
    places = [place for place, x in enumerate(everyone) if x in new]
    shown = [
        x
        for place, x in enumerate(everyone)
        if place < _LEADERS or x.is_floor or min(abs(place - y) for y in places) <= 1
    ]
    terminal.table(standings.table(score.track.name, everyone, shown, narrow=True))
    terminal.warnings(caveats.warnings({x.title: x.warnings for x in new}))
    terminal.say("")
    if score.quick:
        terminal.warn(f"{findings.QUICK} The shipped entries are left out.")
        return
    for entry in standings.ranked(new):
        terminal.say(standings.verdict(entry, everyone), "bold")
