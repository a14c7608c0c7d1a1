"""Audits over seeds and sweeps: their figures, their resuming, and the Python call."""

import contextlib
import csv
import importlib
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import scipy.stats
import toy_walls
from own_modules import restart  # noqa: F401
from toy_walls import EVENTS, PLAYED, Blow, Wall, payoff

import double_oracle as do
from double_oracle.base.errors import Caution
from double_oracle.base.settings import KINDS
from double_oracle.base.user_modules import import_user_module
from double_oracle.cli import main
from double_oracle.core.population import Entry
from double_oracle.games.federated import Federated
from double_oracle.runs.defences import Defence, distinct, from_flag
from double_oracle.store.user_code import fingerprint_played

ROOT = Path(__file__).parents[2]
WALLS = ["--defence=ToyWall(height=2)", "--defence=Tall=ToyWall(height=4)"]
GRID = ["audit", "--config=walls.gin", *WALLS, "--seeds=3", "--sweep=ToyWalls.force=1,2"]


@pytest.fixture(autouse=True)
def config(elsewhere):
    Path("walls.gin").write_text(toy_walls.CONFIG)
    PLAYED.clear()
    EVENTS.clear()


def run(*words):
    return main([*words, "--workers=1"])


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """The folder of the unbroken audit of GRID, and the jobs that it played."""
    folder = tmp_path_factory.mktemp("whole")
    (folder / "walls.gin").write_text(toy_walls.CONFIG)
    PLAYED.clear()
    with contextlib.chdir(folder):
        assert run(*GRID, "--out=out") == 0
    return folder / "out", list(PLAYED)


@pytest.fixture
def finished(whole):
    """Copies that audit to `out`."""
    shutil.copytree(whole[0], "out")


def rows(path):
    with Path(path).open() as file:
        return list(csv.DictReader(file))


def tables(folder):
    names = "*.csv", "audit.json", "config.gin"
    found = (path for name in names for path in Path(folder).rglob(name))
    return {x.relative_to(folder): x.read_bytes() for x in found}


def test_every_figure_is_its_closed_form_and_each_seed_deals_the_data_anew(finished):
    shares = {"No attack": 0, "Poke": 0.3, "Shove": 0.2, "Look-ahead": 0.5, "Planner": 1}
    shares |= {"Worst usual attack": 0.3, "Worst case": 1}
    heights = {"Wall of height 2": 2, "Tall": 4, "Floor": 0}
    each = rows("out/by-seed.csv")
    assert len(each) == 2 * 3 * (2 * len(shares) + 1)
    for x in each:
        terms = heights[x["title"]], shares[x["attack"]], float(x["ToyWalls.force"]), int(x["seed"])
        assert (float(x["mean"]), x["episodes"]) == (pytest.approx(payoff(*terms), abs=0.002), "16")

    keys = "ToyWalls.force", "title", "attack"
    for x in rows("out/results.csv"):
        means = [float(y["mean"]) for y in each if all(x[key] == y[key] for key in keys)]
        interval = scipy.stats.ttest_1samp(means, 0).confidence_interval()
        assert (float(x["low"]), float(x["high"])) == pytest.approx(tuple(interval))
        assert (x["seeds"], x["interval_over"]) == ("3", "seeds")


def test_a_cell_is_the_plain_audit_of_its_own_config(finished):
    cell = Path("out/2-force=2/seed-1")
    assert run("audit", f"--config={cell}/config.gin", *WALLS, "--out=plain") == 0
    found = (json.loads((x / "audit.json").read_text())["defences"] for x in (Path("plain"), cell))
    for plain, full in zip(*found, strict=True):
        assert plain.pop("attacks").keys() == full.pop("attacks").keys()
        assert plain == full


def test_a_seed_moves_the_federated_deal_on_from_the_users_own():
    game = do.load_config("fl_krum", bindings="Classification.deal_seed = 5").game
    assert [game.with_data_seed(x).task.deal_seed for x in (0, 2)] == [5, 7]
    roots = [Federated().with_data_seed(x).federation.root.labels for x in (0, 1)]
    assert not roots[0].equal(roots[1])


def test_a_stopped_audit_resumes_to_the_same_figures_and_repeats_no_job(whole, monkeypatch, capsys):
    monkeypatch.setattr("double_oracle.psro.runner.WORTH_NOTING", 0)

    def interrupt(height, game):
        if len(PLAYED) == len(whole[1]) // 2 + 5:
            EVENTS.clear()
            raise KeyboardInterrupt

    EVENTS.append(interrupt)
    assert run(*GRID, "--out=out") == 130
    assert "audit --resume out --workers 1" in capsys.readouterr().err
    assert run("audit", "--resume=out") == 0
    assert (tables("out"), PLAYED) == (tables(whole[0]), whole[1])
    assert "Tall, force = 2, seed 1: 0.54" in capsys.readouterr().out
    assert not Path("out/pending").exists()


def test_added_defences_and_seeds_reuse_the_finished_audits(whole):
    assert run("audit", "--config=walls.gin", WALLS[0], "--seeds=2", GRID[-1], "--out=out") == 0
    PLAYED.clear()
    assert run("audit", "--resume=out", *WALLS) == 0
    assert {height for height, *_ in PLAYED} == {0, 4}
    PLAYED.clear()
    assert run("audit", "--resume=out", "--seeds=3") == 0
    assert {deal for _, _, deal, *_ in PLAYED} == {2}
    assert tables("out") == tables(whole[0])
    PLAYED.clear()
    assert run("audit", "--resume=out", "--defence=Low=ToyWall(height=2)") == 0
    assert PLAYED == []
    assert {x["title"] for x in rows("out/results.csv")} == {"Low", "Tall", "Floor"}


def test_a_failure_stops_only_its_own_audit(capsys):
    def fail(height, game):
        if (height, game.force, game.deal) == (2, 1, 1):
            raise do.UserError("The wall fell.")

    EVENTS.append(fail)
    assert run(*GRID, "--out=out") == 2
    assert (
        "That stopped the audit of ToyWall(height=2) in 1-force=1/seed-1" in capsys.readouterr().err
    )
    counts = [x["seeds"] for x in rows("out/results.csv") if x["attack"] == "Worst case"]
    assert counts == ["2", "3", "3", "3", "3", "3"]
    with pytest.warns(Caution, match="leaves out at least 1 unfinished audit"):
        page = do.write_report("out", "report").read_text()
    assert "leaves out at least 1 unfinished audit" in page
    assert "finished seeds, of which it has 2 to 3" in page
    assert "Unfinished: do not quote" in Path("report/tables/worst-cases.tex").read_text()

    assert main(["report", "out", "--without=wall of height 2", "--out=rest"]) == 0
    assert [x["Defence"] for x in rows("rest/tables/worst-cases.csv")] == ["Tall", "Floor"]
    assert "nfinished" not in Path("rest/report.html").read_text()


def test_a_damaged_result_is_named_and_made_again(finished, capsys):
    before, damaged = tables("out"), next(Path("out/1-force=1/seed-2/record").glob("002-*"))
    damaged.write_bytes(damaged.read_bytes()[:-9])
    Path("out/2-force=2/seed-0/audit.csv").unlink()
    with pytest.raises(do.UserError, match=r"(?s)002-.* is damaged.*--resume makes"):
        do.write_report("out", "report")
    PLAYED.clear()
    assert run("audit", "--resume=out") == 0
    assert "That result is made again" in capsys.readouterr().err
    assert ({x[:3] for x in PLAYED}, tables("out")) == ({(4, 1, 2), (0, 1, 2)}, before)


OWN = """
import torch
from toy_walls import Wall
SCALE = 2
def taller(height):
    return height * SCALE
class Own(Wall, kind="Own"):
    def start(self, luck):
        return Wall(height=taller(self.height)).start(luck)
"""


@pytest.mark.parametrize(
    ("source", "heights"),
    [
        (OWN + "class Other(Wall, kind='Other'):\n    pass\n", set()),
        (OWN.replace("SCALE = 2", "SCALE = 3"), {0, 3}),
        (OWN.replace("height * SCALE", "height * SCALE + 3"), {0, 5}),
    ],
    ids=["another rule in its file", "a constant", "a helper"],
)
def test_an_edited_defence_alone_is_audited_again(source, heights, restart, capsys):  # noqa: F811
    restart({"own_wall.py": OWN})
    flags = "--import=own_wall.py", WALLS[1], "--defence=Own"
    assert run("audit", "--config=walls.gin", *flags, "--out=out") == 0
    restart({"own_wall.py": source})
    PLAYED.clear()
    assert run("audit", "--resume=out", flags[0]) == 0
    assert {height for height, *_ in PLAYED} == heights
    assert ("so wall will be audited again" in capsys.readouterr().err) == bool(heights)
    worst = json.loads(Path("out/audit.json").read_text())["defences"][1]["worst_case"]["mean"]
    assert worst == pytest.approx(payoff(max(heights, default=2)), abs=0.003)


def test_an_edited_default_is_said_not_to_reach_a_saved_defence(restart, capsys):  # noqa: F811
    source = OWN.replace('"Own"):', '"Own"):\n    height: float = 3.0')
    restart({"own_wall.py": source})
    flags = "--import=own_wall.py", "--defence=Ours=Own"
    assert run("audit", "--config=walls.gin", *flags, "--out=out") == 0
    restart({"own_wall.py": source.replace("3.0", "5.0")})
    assert run("audit", "--resume=out", flags[0]) == 0
    text = " ".join(capsys.readouterr().err.split())
    assert "Ours keeps height = 3.0. To audit the default, 5.0," in text


def test_results_count_again_once_an_edit_is_undone(restart):  # noqa: F811
    def interrupt(height, game):
        if height == 3:
            EVENTS.clear()
            raise KeyboardInterrupt

    restart({"own_wall.py": OWN})
    flags = "--import=own_wall.py", "--defence=Own"
    assert run("audit", "--config=walls.gin", *flags, "--seeds=2", "--out=out") == 0
    before = tables("out")
    restart({"own_wall.py": OWN.replace("SCALE = 2", "SCALE = 3")})
    EVENTS.append(interrupt)
    assert run("audit", "--resume=out", flags[0]) == 130
    with pytest.raises(do.UserError, match="no finished audit"):
        do.write_report("out", "report")
    restart({"own_wall.py": OWN})
    PLAYED.clear()
    assert run("audit", "--resume=out", flags[0]) == 0
    assert (PLAYED, tables("out")) == ([], before)


def test_a_defence_that_comes_twice_meets_the_attackers_of_both():
    blows = [Entry(side=do.Side.ATTACKER, name=x, strategy=Blow(name=x, share=2)) for x in "ab"]
    with pytest.warns(Caution, match="named twice"):
        (merged,) = distinct([], [Defence.of("wall", Wall(), [x]) for x in blows])
    assert merged.known == tuple(blows)


HELPED = OWN.replace("SCALE = 2", "from own_helper import SCALE")


@pytest.mark.parametrize(
    "edits",
    [{"own_helper.py": "SCALE = 3"}, {"own_wall.py": OWN.replace("SCALE = 2", "SCALE = 3")}],
    ids=["edited", "no longer imported"],
)
def test_a_module_that_a_defence_imports_is_watched_too(edits, restart):  # noqa: F811
    restart({"own_wall.py": HELPED, "own_helper.py": "SCALE = 2"})
    assert (
        run("audit", "--config=walls.gin", "--import=own_wall.py", "--defence=Own", "--out=out")
        == 0
    )
    restart(edits)
    PLAYED.clear()
    assert run("audit", "--resume=out", "--import=own_wall.py") == 0
    assert {height for height, *_ in PLAYED} == {0, 3}


def test_a_function_that_only_another_file_uses_is_watched(restart):  # noqa: F811
    user = "import own_wall\nclass User(own_wall.Own, kind='User'):\n    pass\n"

    def fingerprint(result):
        restart({"own_wall.py": f"{OWN}def spare():\n    return {result}\n", "own_user.py": user})
        import_user_module("own_user.py")
        return fingerprint_played(KINDS["User"]())

    assert fingerprint(1) != fingerprint(2)


def test_a_file_that_was_edited_after_its_import_is_refused_until_it_is_reloaded(restart):  # noqa: F811
    restart({"own_wall.py": OWN})
    import_user_module("own_wall.py")
    Path("own_wall.py").write_text(OWN.replace("SCALE = 2", "SCALE = 4.0"))
    with pytest.raises(do.UserError, match="has been edited since it was imported"):
        do.audit("walls.gin", "Own", workers=1)
    importlib.reload(sys.modules["own_wall"])
    found = do.audit("walls.gin", "Own", workers=1)
    assert found[-2]["mean"] == pytest.approx(payoff(4), abs=0.002)


def test_a_count_of_seeds_on_resuming_is_the_total(capsys):
    assert run("audit", "--config=walls.gin", "--seeds=10,20", "--out=out") == 0
    assert run("audit", "--resume=out", "--seeds=3") == 0
    assert {x["seed"] for x in rows("out/by-seed.csv")} == {"10", "20", "21"}
    assert run("audit", "--resume=out", "--seeds=2") == 2
    assert "below the 3 seeds" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("audit --resume=plain --seeds=2", "started without seeds"),
        ("audit --resume=plain --defence=A=ToyWall --defence=B=ToyWall", "the same defence"),
        (
            "audit --resume=dealt --seeds=3 --defence=Ours=ToyWall",
            "belongs to the wall of height 3",
        ),
        ("report dealt --without=ours --out=report", "leave out every defence"),
        ("report dealt --without=Theirs --out=report", "Theirs is not among the defences"),
        ("audit --resume=nowhere", "it does not exist"),
        ("audit --resume=plain --defence=Suite", "Suite is no wall"),
        ("audit --resume=plain --defence==ToyWall", "its title is empty"),
        ("audit --config=walls.gin --defence=runs/gone", "runs/gone is not a run folder"),
        ("audit --config=walls.gin --out=plain", "with audit --resume plain"),
        ("audit --config=walls.gin --sweep=Experiment.epochs=1,2", "gives the same settings"),
        ("--resume=plain", "it is an audit, which `audit --resume` continues"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(words, message, capsys):
    assert run("audit", "--config=walls.gin", "--out=plain") == 0
    if "dealt" in words:
        do.audit("walls.gin", {"Ours": Wall(height=3)}, seeds=1, out="dealt", workers=1)
    before = {x: x.read_bytes() for x in Path().rglob("*.*") if x.is_file()}
    assert (main(words.split()) if "report" in words else run(*words.split())) == 2
    assert message in capsys.readouterr().err
    assert {x: x.read_bytes() for x in Path().rglob("*.*") if x.is_file()} == before


@pytest.mark.parametrize("words", ["audit", "audit --resume=x --sweep=A.b=1", "score --track=x"])
def test_flags_that_do_not_go_together_are_refused(words, capsys):
    with pytest.raises(SystemExit):
        main(words.split())
    assert "--resume" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    ("text", "name", "title"),
    [
        ("TrimmedMean", "trimmed-mean", "Trimmed mean with k = 2"),
        ("Krum(keep=8)", "Krum(keep=8)", "Multi-Krum with f = 2, keeping 8"),
        ("Ours (tuned) = Krum(keep=8)", "Krum(keep=8)", "Ours (tuned)"),
        ("Krum (f=1)=Krum(f=1)", "Krum(f=1)", "Krum (f=1)"),
    ],
)
def test_a_defence_has_a_title_in_words_or_the_users_own(text, name, title):
    defence = from_flag([Federated()], text, trust=False)
    assert (defence.entry.name, defence.title) == (name, title)


def test_python_gives_the_commands_table_and_reuses_its_folder(finished):
    defences = {"Wall of height 2": "ToyWall(height=2)", "Tall": "ToyWall(height=4)"}
    settings = {"seeds": 3, "sweep": {"ToyWalls.force": [1, 2]}, "workers": 1}
    found = do.audit("walls.gin", defences, **settings)
    assert [{x: str(y) for x, y in row.items()} for row in found] == rows("out/by-seed.csv")
    assert (type(found[0]["mean"]), found[0]["ToyWalls.force"]) == (float, 1)

    PLAYED.clear()
    more = do.audit(do.load_config("walls.gin"), Wall(height=5), out="out", **settings)
    assert {height for height, *_ in PLAYED} == {0, 5}
    assert [x for x in more if x["title"] != "Wall of height 5"] == found


def test_python_takes_numbers_as_titles():
    assert do.audit("walls.gin", {0: Wall(height=3)}, workers=1)[0]["title"] == "0"


def test_python_takes_a_config_with_an_overlay():
    Path("strong.gin").write_text("ToyWalls.force = 1.5")
    found = do.audit(["walls.gin", Path("strong.gin")], Wall(height=3), workers=1)
    worst = next(x["mean"] for x in found if x["attack"] == "Worst case")
    assert worst == pytest.approx(payoff(3, force=1.5), abs=0.002)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"seeds": 0}, "seeds must be"),
        ({"seeds": [1, 1]}, "different seeds"),
        ({"sweep": {"ToyWalls.forse": [1]}}, "Did you mean ToyWalls.force"),
        ({"sweep": {"ToyWalls.force": 2}}, "a list of values"),
        ({"sweep": {"ToyWalls.force": ["a"]}}, "must be a finite number"),
        ({"sweep": {"Experiment.epochs": [1, 2]}}, "the same settings"),
        ({"seeds": 10_001}, "10,001 cells"),
        ({"defences": [3]}, "Each defence must be"),
        ({"defences": None}, "Each defence must be"),
        ({"defences": payoff}, "payoff is a plain function"),
        ({"out": "plain", "sweep": {"ToyWalls.force": [2]}}, "it sweeps other values"),
        ({"out": "plain", "quick": True}, "another audit: Suite.first_episodes is 4 and 2"),
    ],
)
def test_python_names_a_mistake(settings, message):
    do.audit("walls.gin", out="plain", workers=1)
    with pytest.raises(do.UserError, match=message):
        do.audit("walls.gin", workers=1, **settings)


def test_python_warns_that_a_sweep_leaves_a_named_defence_alone():
    small = ["Federated.audit_attacks=[]", "Federated.rounds=1", "Experiment.attacker=None"]
    experiment = do.load_config("fl_krum", bindings=small).replace(tuner=None)
    with pytest.warns(Caution, match="The swept Krum.f stays as it is in krum"):
        do.audit(experiment, "Krum", sweep={"Krum.f": [1]}, quick=True, workers=1)


def test_the_suite_can_be_limited_to_fitted_attacks_by_name():
    experiment = do.load_config("walls.gin", bindings="Suite.fitted_matching = 'look.*'")
    do.audit(experiment, out="out", workers=1)
    found = json.loads(Path("out/audit.json").read_text())
    assert found["defences"][0]["worst_case"]["attacker"]["name"] == "look-ahead"
    assert found["suite"] == "walls-1-reduced"
    assert (
        "the fitted attacks planner (Suite.fitted_matching)" in found["threat_model"]["not_tried"]
    )
    with pytest.raises(do.UserError, match=r"matches no fitted attack\. The game has look-ahead"):
        do.audit(experiment.replace(suite=do.Suite(fitted_matching="look")), workers=1)
    with pytest.raises(do.UserError, match="no regular expression"):
        do.Suite(fitted_matching="(")


@pytest.mark.slow
def test_a_killed_federated_audit_on_two_workers_resumes_to_the_figures_of_one_worker():
    words = ["audit", "--config=fl_mixed", "--quick", "--defence=Median", "--defence=Reputation"]
    words += ["--seeds=2", "--set=Federated.audit_attacks=[@IPM(), @LookAhead()]"]
    assert run(*words, "--out=whole") == 0
    command = [sys.executable, ROOT / "run_do.py", *words, "--workers=2", "--out=out"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as audit:
        while not (any(Path("out").glob("*/audit.json")) and any(Path("out").glob("pending/*/*"))):
            assert audit.poll() is None
            time.sleep(0.005)
        audit.send_signal(signal.SIGKILL)
    assert tables("out") != tables("whole")
    assert main(["audit", "--resume=out", "--workers=2"]) == 0
    assert tables("out") == tables("whole")
