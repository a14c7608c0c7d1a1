"""Prints the tracks, or one track's shipped entries. It needs no torch."""

import argparse

from double_oracle.reporting.commands import standings
from double_oracle.reporting.table import Table
from double_oracle.reporting.terminal.display import Terminal
from double_oracle.store.entries import shipped_entries
from double_oracle.store.tracks import track_named, tracks


def main(arguments: argparse.Namespace) -> None:
    with Terminal() as terminal:
        if arguments.track is None:
            rows: list[tuple[str, ...]] = [(x.name, x.description) for x in tracks().values()]
            terminal.table(
                Table(title="Tracks", header=("Name", "What it is"), rows=rows, names=(0,))
            )
            return
        track = track_named(arguments.track)
        entries = list(shipped_entries(track.name).values())
        terminal.say(track.description)
        terminal.table(standings.table(track.name, entries, entries, narrow=True))
