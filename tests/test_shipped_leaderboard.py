"""The shipped entries, their tracks, and the page that is made from them."""

import importlib
from pathlib import Path

import pytest

import double_oracle as do
from double_oracle.base.settings import known_kinds, parts_of
from double_oracle.cli import main
from double_oracle.games.federated.rules import Rule
from double_oracle.store import entries
from double_oracle.store.tracks import STAGES, tracks

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("track", tracks())
def test_a_track_keeps_the_settings_behind_its_entries(track):
    """A saved config has every setting, and a newer setting's default keeps what it meant."""
    saved = ROOT / f"tests/data/tracks/{track}.gin"
    assert do.load_config(tracks()[track].config) == do.load_config(saved)


@pytest.mark.parametrize(
    ("track", "heat", "saved"),
    [
        ("iid-sampled", "heat-1", "heat-1"),
        ("iid-sampled", "heat-2", "heat-2"),
        ("backdoor", "heat-1", "heat-1-backdoor"),
    ],
)
def test_a_heat_keeps_the_settings_behind_its_entries(track, heat, saved):
    configs = tracks()[track].configs(STAGES[heat])
    assert do.load_config(*configs) == do.load_config(ROOT / f"tests/data/tracks/{saved}.gin")


@pytest.mark.parametrize("track", tracks())
def test_a_track_has_every_built_in_rule_and_the_floor(track):
    found = entries.shipped_entries(track).values()
    played = {type(x) for entry in found for x in parts_of(entries.decoded(entry.defence))}
    ours = (x for x in known_kinds().values() if x.__module__.startswith("double_oracle."))
    assert {x for x in ours if issubclass(x, Rule)} <= played
    (floor,) = (x for x in found if x.is_floor)
    for entry in found:
        assert (entry.track, entry.quick, len(entry.commit)) == (track, False, 12)
        if bar := STAGES[entry.stage].bar:
            assert entry.worst_case.mean <= bar * floor.seed_figures("worst_case")[0].high


def test_the_page_is_made_from_todays_entries(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    page = importlib.import_module("leaderboard_page")
    assert page.PAGE.read_text(encoding="utf-8") == page.text()


@pytest.mark.parametrize("track", ["iid-sampled", "backdoor"])
def test_the_check_replays_a_shipped_entry(track):
    assert main(["check", str(ROOT / f"leaderboard/{track}/mean.json"), "--workers=1"]) == 0
