"""Checks entries of the leaderboard, and exits with status 2 if any fails."""

import argparse
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

from double_oracle.base.errors import UserError
from double_oracle.cli.experiment import executor_for
from double_oracle.evaluation.matchups import Measurement
from double_oracle.executors import Executor
from double_oracle.executors.sharing import share
from double_oracle.reporting import findings
from double_oracle.reporting.commands.standings import DIGITS
from double_oracle.reporting.terminal.display import Terminal
from double_oracle.runs import replaying, scoring
from double_oracle.store.entries import LeaderboardEntry


def main(arguments: argparse.Namespace) -> None:
    entries = {path: LeaderboardEntry.read(path) for path in _files(arguments.entries)}
    built, replays, failed = replaying.Replays(), dict[Path, list[replaying.Replay]](), list[Path]()
    played: dict[Path, dict[int, list[Measurement]]] = {path: {} for path in entries}

    def fail(path: Path, problems: Sequence[str]) -> None:
        failed.append(path)
        terminal.warn(f"{path} fails. {' '.join(problems)}")

    def progress(*_: object) -> None:
        terminal.progress("replays", sum(map(len, played.values())), len(tasks))

    def play(path: Path, place: int, lane: Executor) -> None:
        played[path][place] = replays[path][place].play(lane, progress)
        if len(played[path]) == len(replays[path]):
            problems, exact = replaying.compare(
                entries[path], [x for _, x in sorted(played[path].items())]
            )
            if arguments.exact and not exact:
                problems = [*problems, "The replay does not give every episode's payoff exactly."]
            if problems:
                fail(path, problems)
            else:
                terminal.say(_passed(path, entries[path], exact))

    with Terminal() as terminal:
        for path, entry in entries.items():
            try:
                own = built.of(entry)
            except UserError as error:
                raise UserError(f"{path} cannot be replayed: {error}") from None
            if problems := list(replaying.contradictions(entry, own)):
                fail(path, problems)
            else:
                replays[path] = own
        tasks = [
            (built.games.index(x.experiment.game), functools.partial(play, path, place))
            for path, own in replays.items()
            for place, x in enumerate(own)
        ]
        if tasks:
            with executor_for(built.games, arguments) as executor:
                share(executor, tasks)
    if failed:
        raise UserError(f"{len(failed)} of {len(entries)} entries failed the check.")


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    """Yields the given files, and the entries within the given folders."""
    for path in paths:
        within = path / scoring.ENTRIES if (path / scoring.NAME).is_file() else path
        found = sorted(within.rglob("[!.]*.[jJ][sS][oO][nN]")) if path.is_dir() else [path]
        if not found:
            raise UserError(f"{path} holds no entries (*.json).")
        yield from found


def _passed(path: Path, entry: LeaderboardEntry, exact: bool) -> str:
    how = "The replay gives every episode's payoff exactly."
    if not exact:
        how = "The replay agrees within sampling error, but not exactly. Either this processor "
        how += "rounds differently, or some episodes were edited."
    quick = f" {findings.QUICK}" if entry.quick else ""
    return f"{path} passes, with a worst case of {DIGITS.estimate(entry.worst_case)}. {how}{quick}"
