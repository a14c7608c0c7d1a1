"""Scoring on a track, the ranks, and the check of an entry."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.stats
import toy_walls
from toy_walls import PLAYED, Wall, payoff

import double_oracle as do
from double_oracle.cli import main
from double_oracle.reporting.commands import standings
from double_oracle.runs import replaying
from double_oracle.store import entries, tracks
from double_oracle.store.entries import LeaderboardEntry
from double_oracle.strategies import Constant

# The bars are a third and nine tenths of the floor, 0.6. Heat 1 lacks the planner.
HEIGHTS = {"Floor": 0, "Fence": 0.55, "Hedge": 1.25, "Wall": 2.3, "Tower": 4}


def run(*words):
    return main([*map(str, words), "--workers=1"])


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """A folder with the toy's track, and its entries in place of the shipped ones."""
    folder = tmp_path_factory.mktemp("board")
    (config := folder / "walls.gin").write_text(f"# Walls.{toy_walls.CONFIG}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tracks, "tracks", lambda: {"walls": tracks.Track("walls", config)})
        patch.setattr(entries, "shipped_folder", lambda: folder)
        defences = [f"--defence={x}=ToyWall(height={y})" for x, y in HEIGHTS.items()]
        assert run("score", "--track=Walls", *defences, f"--out={folder}/score") == 0
        shutil.copytree(folder / "score/entries", folder / "walls")
        yield folder


def test_the_race_stops_a_ruined_defence_early_and_gives_the_others_three_seeds(scored):
    found = entries.shipped_entries("walls")
    assert {
        x: (y.stage, y.seeds, y.suite, y.worst_attack) for x, y in found.items() if x != "floor"
    } == {
        "fence": ("heat-1", (0,), "walls-1-reduced", "look-ahead"),
        "hedge": ("heat-2", (0,), "walls-1-reduced", "planner"),
        "wall": ("final", (0, 1, 2), "walls-1", "planner"),
        "tower": ("final", (0, 1, 2), "walls-1", "planner"),
    }
    expected = {"fence": payoff(0.55, 0.5), "hedge": payoff(1.25), "floor": 0.61}
    expected |= {"wall": payoff(2.3, deal=1), "tower": payoff(4, deal=1)}
    assert {x: y.worst_case.mean for x, y in found.items()} == pytest.approx(expected, abs=0.002)
    assert [x for x, y in found.items() if y.is_floor] == ["floor"]
    assert [x.code for x in found["wall"].warnings] == ["no_better_than_floor"]


def test_a_score_prints_its_rank_among_the_shipped_entries(scored, elsewhere, capsys):
    assert run("score", "--track=walls", "--defence=Mine=ToyWall(height=3)", "--out=out") == 0
    text = " ".join(capsys.readouterr().out.split())
    assert "Mine ranks 2 of 6, with a worst case of 0.69" in text
    assert 'It is behind "Tower": the paired difference is -0.093 [-0.118, -0.068].' in text
    assert "It is ahead of the floor" in text

    PLAYED.clear()
    assert run("score", "--resume=out", "--defence=ToyWall(height=0.55)") == 0
    assert {height for height, *_ in PLAYED} == {0, 0.55}
    text = " ".join(capsys.readouterr().out.split())
    assert "Wall of height 0.55 ranks 6 of 6, by an upper bound. Heat 1 stopped it" in text
    assert {x.name for x in Path("out/entries").iterdir()} == {
        "mine.json",
        "wall-of-height-0.55.json",
    }


def test_a_weak_defence_can_be_sent_to_the_final_and_stays_there(scored, elsewhere):
    stages = []
    start = "--track=walls", "--defence=A=ToyWall(height=0.55)", "--out=out"
    for words in (start, ["--resume=out", "--final"], ["--resume=out"]):
        assert run("score", *words) == 0
        stages.append((entry := LeaderboardEntry.read(Path("out/entries/a.json"))).stage)
    assert stages == ["heat-1", "final", "final"]
    assert entry.worst_case.mean == pytest.approx(payoff(0.55, deal=1), abs=0.002)


def test_a_defence_that_fails_leaves_the_others_their_ranks(scored, elsewhere, monkeypatch, capsys):
    def fail(height, game):
        if height == 3 and game.deal:
            raise do.UserError("The wall fell.")

    monkeypatch.setattr(toy_walls, "EVENTS", [fail])
    defences = "--defence=A=ToyWall(height=3)", "--defence=B=ToyWall(height=5)"
    assert run("score", "--track=walls", *defences, "--out=out") == 2
    assert [x.name for x in Path("out/entries").iterdir()] == ["b.json"]
    printed = capsys.readouterr()
    assert "B ranks 1 of 6" in printed.out
    assert "The wall fell." in printed.err


def test_a_defence_that_fails_alone_in_a_later_stage_does_so_too(
    scored, elsewhere, monkeypatch, capsys
):
    def fail(height, game):
        if height == 3 and Path("out/heat-2").exists():
            raise do.UserError("The wall fell.")

    monkeypatch.setattr(toy_walls, "EVENTS", [fail])
    defences = "--defence=A=ToyWall(height=3)", "--defence=B=ToyWall(height=0.55)"
    assert run("score", "--track=walls", *defences, "--out=out") == 2
    assert [x.name for x in Path("out/entries").iterdir()] == ["b.json"]
    assert "The wall fell." in capsys.readouterr().err
    monkeypatch.setattr(toy_walls, "EVENTS", [])
    assert run("score", "--resume=out") == 0
    assert LeaderboardEntry.read(Path("out/entries/a.json")).stage == "final"


def test_an_entry_warns_of_imported_attacks(scored, elsewhere, monkeypatch, capsys):
    plain = toy_walls.Walls.threat_model
    monkeypatch.setattr(
        toy_walls.Walls,
        "threat_model",
        lambda *x: plain(*x).replace(facts={"imported_attacks": "mole"}),
    )
    assert run("score", "--track=walls", "--defence=A=ToyWall(height=0.55)", "--out=out") == 0
    assert "included the imported attacks mole," in " ".join("".join(capsys.readouterr()).split())
    assert LeaderboardEntry.read(Path("out/entries/a.json")).warnings[-1].code == "imported_attacks"


def test_a_report_of_a_score_points_to_its_audits(scored, elsewhere):
    with pytest.raises(do.UserError, match="an audit for each stage that was reached"):
        do.write_report(scored / "score", "report")
    assert do.write_report(scored / "score/final", "report", baseline="Floor (audited)").is_file()


def test_an_entry_names_the_version_that_scored_it(scored, elsewhere, monkeypatch):
    assert run("score", "--track=walls", "--defence=A=ToyWall(height=0.55)", "--out=out") == 0
    monkeypatch.setattr("double_oracle.runs.audits.__version__", "9.0")
    assert run("score", "--resume=out", "--defence=B=ToyWall(height=0.5)") == 0
    versions = [LeaderboardEntry.read(Path(f"out/entries/{x}.json")).version for x in "ab"]
    assert versions == [do.__version__, "9.0"]


def test_a_finalist_below_a_bound_may_rank_higher(scored):
    found = entries.shipped_entries("walls")
    bound = found["hedge"].replace(worst_case=do.Estimate(mean=0.6, low=0.5, high=0.7))
    text = standings.verdict(found["wall"], [found["wall"], found["tower"], bound])
    assert "ranks 3 of 3" in text
    assert "The whole suite may put 1 of those above it lower." in text


def test_figures_that_print_alike_share_a_rank(scored):
    entry = entries.shipped_entries("walls")["fence"]
    means = 0.1, 0.100125, 0.101
    found = [entry.replace(worst_case=do.Estimate(mean=x, low=0, high=1)) for x in means]
    assert [standings.rank(x, found) for x in found] == [2, 2, 1]


def test_the_leaderboard_lists_a_track_in_order(scored, capsys):
    assert main(["leaderboard", "walls"]) == 0
    rows = [
        x.split()
        for x in capsys.readouterr().out.splitlines()
        if x.split()[:1] and x.split()[0].isdigit()
    ]
    assert [x[1] for x in rows] == ["Tower", "Floor", "Wall", "Hedge", "Fence"]
    assert [x[2] == "≤" for x in rows] == [False, False, False, True, True]
    assert main(["leaderboard", "wals"]) == 2
    assert "Did you mean walls" in capsys.readouterr().err


def test_a_lead_is_the_paired_t_interval(scored):
    found = entries.shipped_entries("walls")
    pair = found["tower"], found["wall"]
    means = ([np.mean(x.worst_case) for x in entry.by_seed] for entry in pair)
    lead = standings.lead(*pair)
    assert (lead.low, lead.high) == pytest.approx(
        tuple(scipy.stats.ttest_rel(*means).confidence_interval())
    )
    assert standings.lead(found["tower"], found["fence"]) is None


def test_honest_entries_replay_exactly(scored, capsys):
    assert run("check", scored / "score") == 0
    assert " ".join(capsys.readouterr().out.split()).count("every episode's payoff exactly") == 5


def forged(scored, change, name="wall", recompute=False):
    """Saves an edited entry. With `recompute`, its figures agree with its edited episodes."""
    data = json.loads((scored / f"walls/{name}.json").read_text())
    change(data)
    (path := Path("forged.json")).write_text(json.dumps(data))
    if recompute:
        entry = LeaderboardEntry.read(path)
        figures = {
            x: entries.over_seeds([*entry.seed_figures(x).values()]) for x in entries.FIGURES
        }
        path.write_bytes(entry.replace(**figures).as_json())
    return path


def shift(figure, amounts):
    def change(data):
        for found in data["by_seed"]:
            found[figure] = (found[figure] + np.array(amounts)).tolist()

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda x: x["worst_case"].update(mean=x["worst_case"]["mean"] + 1e-4),
            "its own episodes give",
        ),
        (lambda x: x["worst_case"].update(low=0.51), "its own episodes give"),
        (lambda x: x["unattacked"].update(mean=1.1), "Its unattacked is 1.1"),
        (lambda x: x.update(suite="walls-2"), "should be 'walls-1'"),
        (lambda x: x.update(worst_attack="shove"), "should be 'planner'"),
        (lambda x: x.update(stage="heat-1"), "should be (0,)"),
        (lambda x: x["by_seed"].pop(), "one result for each of its seeds"),
        (lambda x: x["defence"]["settings"].update(height=3), "should be 'the wall of height 3'"),
        (
            lambda x: x["by_seed"][1]["attacker"]["settings"].update(share=0.9),
            "but the replay gives 0.60",
        ),
        (lambda x: x["by_seed"][0]["attacker"]["settings"].update(name="idle"), "is in fact idle"),
        (lambda x: x["parts"].update(loss=x["unattacked"]), "Its parts are ['loss']"),
        (lambda x: x.pop("by_seed"), "it has no 'by_seed'"),
        (lambda x: x.update(seeds="all"), "is damaged"),
        (lambda x: x.update(format=99), "Upgrade double-oracle"),
        (lambda x: x.update(defence={"kind": "ToyWall"}), "a strategy in it is damaged"),
        (lambda x: x["defence"].update(kind="Gone", module="mine"), "--import mine"),
    ],
)
def test_an_edited_entry_fails(scored, elsewhere, change, message, capsys):
    assert run("check", forged(scored, change)) == 2
    assert message in " ".join("".join(capsys.readouterr()).split())


@pytest.mark.parametrize(
    ("change", "passes"),
    [
        (shift("worst_case", 0.0001), False),
        (shift("unattacked", 0.0001), False),
        (shift("worst_case", [0.21, -0.19] * 8), False),
        (shift("worst_case", [0.002, 0, 0, 0] * 4), False),
        (lambda x: x["by_seed"][0]["worst_case"][0].pop(), False),
        (shift("worst_case", [0.001, -0.0009] * 8), True),
    ],
    ids=[
        "higher",
        "higher unattacked",
        "hidden in noise",
        "a quarter",
        "fewer",
        "another processor",
    ],
)
def test_the_replay_catches_episodes_that_were_edited_too(
    scored, elsewhere, change, passes, capsys
):
    assert run("check", forged(scored, change, recompute=True)) == (0 if passes else 2)
    assert ("but not exactly" in " ".join(capsys.readouterr().out.split())) == passes
    assert run("check", "forged.json", "--exact") == 2


def test_a_ruined_models_entry_may_differ_a_little_from_a_replay_without_spread(scored):
    entry = entries.shipped_entries("walls")["fence"]
    zeros = SimpleNamespace(strata=[np.zeros(8)], weights=[1], matchup=SimpleNamespace(outcomes={}))
    for payoffs, passes in (([0.002] + [0] * 7, True), ([0.8] + [0] * 7, False)):
        found = entry.by_seed[0].replace(unattacked=[[0] * 8], worst_case=[payoffs])
        outcome = replaying.compare(entry.replace(by_seed=[found]), [[zeros, zeros]])
        assert (not outcome.problems) == passes


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_entry_that_an_editor_saved_reads_the_same(scored, tmp_path, encoding):
    data = json.loads((path := scored / "walls/wall.json").read_text())
    text = json.dumps(data, indent=4, sort_keys=True)
    (tmp_path / "saved.json").write_text(text, encoding=encoding, newline="\r\n")
    assert LeaderboardEntry.read(tmp_path / "saved.json") == LeaderboardEntry.read(path)


def test_a_strategy_with_arrays_survives_json_and_one_without_a_kind_is_refused():
    control = do.load_config("fl_krum").game.attacker_controls[0]
    attacker = Constant(control=control, choice=np.array([0.25, -1], np.float32))
    assert entries.decoded(json.loads(json.dumps(entries.encoded(attacker)))) == attacker

    class Nameless(Wall):
        pass

    with pytest.raises(do.UserError, match="only plain, finite data"):
        entries.encoded(Nameless())
