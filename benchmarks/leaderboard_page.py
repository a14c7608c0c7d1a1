"""Writes docs/leaderboard.md from the entries in leaderboard/.

Usage: python benchmarks/leaderboard_page.py
"""

import textwrap
from pathlib import Path

from double_oracle.base.wording import listed
from double_oracle.reporting.commands import standings
from double_oracle.store.entries import shipped_entries
from double_oracle.store.tracks import tracks

PAGE = Path(__file__).parents[1] / "docs/leaderboard.md"
OURS = "Equilibrium"
NO_DOUBT = {"no_better_than_floor", "no_effect"}
START = f"""\
<!-- benchmarks/leaderboard_page.py writes this page from the entries in leaderboard/. -->

# Leaderboard

Each track ranks aggregation rules by their worst case under attackers who adapt to them.
[The guide](how-to/score-on-the-leaderboard.md) has the method, the threat model, and the commands
that score your own rule and check an entry. Figures are on held-out episodes, and ± gives the 95%
interval. An accuracy of 0.1 is chance. A model whose numbers have overflowed scores 0, so every
figure up to 0.1 means a ruined model. On the backdoor track, a model that gives every input the
target class scores -0.9.

The figures are the suite's, and an attack written for one defence may do more harm.
[One such attack](explanation/results.md#an-attack-written-for-this-defence) lowers the equilibrium
of `iid-sampled` by nearly as much as it leads the server alone.

{textwrap.fill(standings.BOUNDS, 100)}
"""


def ours(entries):
    """Says where the equilibrium stands, and what it plays."""
    order = standings.ranked(entries)
    if not (entry := next((x for x in order if x.title == OURS), None)):
        return "The equilibrium has no entry on this track."
    place = standings.rank(entry, entries)
    text = "The equilibrium is first." if place == 1 else f"**The equilibrium ranks {place}.**"
    rivals = [x for x in order if x is not entry]
    for other in [rivals[0], *(x for x in rivals[1:] if x.is_floor)]:
        text += f" {standings.comparison(entry, other)}" if standings.lead(entry, other) else ""
    plays = entry.description.removeprefix("[100%: ").removesuffix("]" * (len(entry.weights) == 1))
    return f"{text} It plays {plays}."


def doubts(entries):
    """Names the finalists whose searches warned that they may have missed a stronger attack."""
    finalists = (x for x in standings.ranked(entries) if not x.is_bound)
    titles = [f'"{x.title}"' for x in finalists if {y.code for y in x.warnings} - NO_DOUBT]
    text = f"The search warned that a stronger attack may exist for {listed(titles)}."
    return [textwrap.fill(text, 100)] if titles else []


def section(track):
    entries = list(shipped_entries(track.name).values())
    table = standings.table(track.name, entries, entries, narrow=False)
    rows = [table.header, ["---"] * len(table.header), *table.rows]
    return [
        f"## {track.name}",
        textwrap.fill(f"{track.description} The suite is `{table.suite}`.", 100),
        textwrap.fill(ours(entries), 100),
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
        *doubts(entries),
    ]


def text():
    untargeted_first = sorted(tracks().values(), key=lambda x: x.name == "backdoor")
    return START + "".join(f"\n{x}\n" for track in untargeted_first for x in section(track))


def write():
    PAGE.write_text(text(), encoding="utf-8")


if __name__ == "__main__":
    write()
