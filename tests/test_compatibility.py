"""What earlier releases offered and wrote."""

import importlib
import json
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from public_names import FILE, lines

import double_oracle as do
from double_oracle import moved
from double_oracle.base.luck import derive
from double_oracle.base.settings import known_kinds, settings_of
from double_oracle.base.user_modules import import_user_module
from double_oracle.cli import main
from double_oracle.games.federated import attacks, custom
from double_oracle.psro.jobs import Play, Train
from double_oracle.store.entries import LeaderboardEntry
from double_oracle.store.pickles import FORMAT, Packed, pack
from double_oracle.store.plain import from_plain, to_plain
from double_oracle.store.saved import Setup

DATA = Path(__file__).parent / "data"
RUNS = sorted(x.parent.relative_to(DATA).as_posix() for x in DATA.rglob("manifest.json"))


def test_the_public_names_change_only_on_purpose():
    assert sorted(lines()) == FILE.read_text().splitlines()


def test_only_the_first_releases_kinds_keep_their_names_from_users():
    ours = [x for x in known_kinds().values() if x.__module__.startswith("double_oracle.")]
    assert sum(not x._yields for x in ours) == 182, "A new kind needs yields=True."


@pytest.mark.slow
def test_a_program_that_imports_only_the_store_knows_every_kind():
    program = """
import importlib, pkgutil, double_oracle.store.saved
from double_oracle.base.settings import known_kinds
known = set(known_kinds())
for module in pkgutil.walk_packages(double_oracle.__path__[:1], "double_oracle."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
print(set(known_kinds()) - known)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_a_users_kind_keeps_a_name_that_a_later_release_took(monkeypatch):
    kinds, ours = known_kinds(), attacks.MPAF(gain=2)
    monkeypatch.setitem(kinds, "MPAF", attacks.MPAF)
    monkeypatch.setitem(kinds, "BuiltInMPAF", attacks.MPAF)
    monkeypatch.setattr(attacks.MPAF, "kind", "MPAF")
    saved = to_plain(ours)
    with pytest.raises(do.UserError, match="--import my_attacks"):
        from_plain(saved | {"module": "my_attacks"})

    @custom.attack
    def MPAF(known, m, gain=1.0):
        return -gain * known.mean(dim=0)

    assert to_plain(ours) == saved
    assert (from_plain(saved), from_plain(to_plain(MPAF()))) == (ours, MPAF())
    bindings = ["Federated.yardstick_attacks = [@MPAF(), @BuiltInMPAF()]", "BuiltInMPAF.gain = 2"]
    game = do.load_config("fl_krum.gin", bindings=bindings).game
    assert game.yardstick_attacks == (MPAF(), ours)


def released_classes():
    """What a pickle of the first release's code can name, as (module, name)."""
    lines = (DATA / "format-1/class-paths.txt").read_text().splitlines()
    return [(module, name) for module, *names in map(str.split, lines) for name in names]


def test_every_class_that_a_released_pickle_can_name_is_found():
    assert [x for x in released_classes() if not callable(moved.find(*x))] == []
    assert moved.find("double_oracle.record", "Verdict").kind == "Verdict"


def test_a_kind_keeps_the_module_that_qualified_it_in_a_config():
    for module, name in released_classes():
        if getattr(cls := moved.find(module, name), "configurable", False):
            assert module in moved.modules_of(cls)
    spelt = ["strategies.td3.TD3.steps = 7", "double_oracle.experiment.Experiment.epochs = 3"]
    experiment = do.load_config("fl_krum", bindings=spelt)
    assert (experiment.attacker.steps, experiment.epochs) == (7, 3)


def test_a_module_that_moved_still_imports():
    from double_oracle.report.writing import write_report
    from double_oracle.strategy import Strategy

    assert (Strategy, write_report) == (do.Strategy, do.write_report)
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("double_oracle.strategie")


def test_code_neither_saves_nor_restores_what_a_game_has_cached(tmp_path):
    run = old_run("format-1/code-federated", tmp_path)
    game = Setup.read(run.path, trust=True).experiment.game
    assert vars(game).keys() <= settings_of(game).keys()
    game.load()
    assert "federation" in vars(game)
    # A class is no plain data, so the pair is saved as code. The data alone take 5,000 bytes.
    assert len(saved := pack("setup", (game, Path))) < 3000
    assert Packed(tmp_path, saved, "setup").value(trust=True) == (game, Path)


def test_every_format_has_its_fixture():
    assert {x.split("/")[0] for x in RUNS} == {f"format-{n}" for n in range(1, FORMAT + 1)}


def old_run(name, folder):
    """A copy of a fixture, opened as its author would open it."""
    as_code = "/code" in name
    python = json.loads((DATA / name / "manifest.json").read_text())["versions"]["python"]
    if as_code and platform.python_version_tuple()[:2] != tuple(python.split(".")[:2]):
        pytest.skip(f"it holds bytecode of Python {python}")
    import_user_module(str(DATA / "format-1/users_rule.py"))
    return do.Run(shutil.copytree(DATA / name, folder / "run"), trust_pickles=as_code)


@pytest.mark.parametrize("name", RUNS)
def test_an_old_run_opens_whole_plays_as_it_did_and_goes_on(name, tmp_path):
    run = old_run(name, tmp_path)
    then = json.loads((run.path / "summary.json").read_text())
    assert {key: run.summary[key] for key in then} == then | {"format": FORMAT}
    if "/code" not in name:  # A config cannot name a class that has no kind.
        assert do.load_config(run.path / "config.gin") == run.experiment

    # The newest strategies, on the episodes of their cell. Other processors round differently.
    newest = [run.strategies(side)[then["strategies"][side][-1]] for side in do.Side]
    seed, episodes = derive(run.experiment.seed, "cells"), run.experiment.cell_episodes
    paid = do.play(run.experiment.game, *newest, seed=seed, episodes=episodes)["defender"]
    assert paid.mean == pytest.approx(then["payoffs"]["defender"][-1][-1], abs=0.01)

    assert run.finish(3, workers=1)["history"][:2] == then["history"]
    assert run.summary["epochs"] == 3


def test_an_old_run_that_was_killed_keeps_the_responses_that_it_had_trained(tmp_path, monkeypatch):
    run = old_run("format-1/killed", tmp_path)
    monkeypatch.setattr(Train, "run", lambda job, game: pytest.fail(f"{job.name} ran again"))
    responses = next(run.epochs(workers=1))["responses"]
    assert [responses[side]["name"] for side in do.Side] == ["dqn", "td3"]


def test_an_old_strategy_that_is_code_opens_only_with_trust(tmp_path):
    run = old_run("format-1/code", tmp_path)
    file = run.path / "strategies/defender/000-biased.pkl"
    with pytest.raises(do.UserError, match="holds code"):
        do.Run.create(tmp_path / "new", run.experiment, strategies=file)
    # They match with a chance of 0.9 * 0.2 + 0.1 * 0.8, for a stake of 2.
    players = [run.strategies(side)["biased"] for side in do.Side]
    paid = do.play(run.experiment.game, *players, episodes=4000)["defender"]
    assert paid.mean == pytest.approx(0.52, abs=0.04)


def test_an_old_study_resumes_to_the_same_table_and_reports(tmp_path):
    study = shutil.copytree(DATA / "format-1/study", tmp_path / "study")
    then = (study / "results.csv").read_text().splitlines()
    assert main([f"--resume={study}", "--workers=1"]) == 0
    assert set(then) <= set((study / "results.csv").read_text().splitlines())
    assert "Equilibrium, worst case" in do.write_report(study, tmp_path / "report").read_text()


def test_an_old_audit_keeps_its_results_reports_and_takes_another_defence(tmp_path, monkeypatch):
    import_user_module(str(DATA / "format-1/users_rule.py"))
    audit = shutil.copytree(DATA / "format-1/audit", tmp_path / "audit")
    then = (audit / "by-seed.csv").read_text().splitlines()
    assert (
        "Worst cases by malicious clients" in do.write_report(audit, tmp_path / "page").read_text()
    )
    with monkeypatch.context() as patch:
        patch.setattr(Play, "run", lambda job, game: pytest.fail(f"{job.name} ran again"))
        assert main(["audit", f"--resume={audit}", "--workers=1"]) == 0
    assert main(["audit", f"--resume={audit}", "--defence=Mean", "--workers=1"]) == 0
    assert set(then) < set((audit / "by-seed.csv").read_text().splitlines())


def test_an_old_score_resumes_to_the_same_entry_which_passes_its_check(tmp_path, monkeypatch):
    import_user_module(str(DATA / "format-1/users_rule.py"))
    score = shutil.copytree(DATA / "format-1/score", tmp_path / "score")
    (path,) = score.glob("entries/*.json")
    then = LeaderboardEntry.read(path)
    assert main(["check", str(path), "--workers=1"]) == 0
    monkeypatch.setattr(Play, "run", lambda job, game: pytest.fail(f"{job.name} ran again"))
    assert main(["score", f"--resume={score}", "--workers=1"]) == 0
    assert LeaderboardEntry.read(path) == then
