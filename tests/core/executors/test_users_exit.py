"""A sys.exit() in the user's code is an error that names its place."""

import argparse
import signal
import sys

import pytest
from toy_jobs import Call, results_of

from double_oracle import Run, Side, check_game, load_config, play
from double_oracle.base.errors import UserError
from double_oracle.base.settings import KINDS
from double_oracle.cli import main
from double_oracle.executors import open_executor
from double_oracle.executors.sharing import share

RULE = """import sys
from double_oracle.games.federated import custom

@custom.rule
def quitting_rule(updates):
    sys.exit(0)
"""


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_in_a_job_it_fails_that_jobs_run_alone(workers):
    def quitter(_):
        sys.exit()

    def failing(proxy):
        with pytest.raises(UserError, match=place):
            results_of(proxy, [Call(quitter)])
        ends.append("failed")

    line, ends = quitter.__code__.co_firstlineno + 1, []
    place = rf"sys.exit\(\) was called in quitter \(.*test_users_exit.py, line {line}\)"
    with open_executor(["game"], workers) as executor:
        failing(executor)
        share(executor, [(0, failing), (0, lambda x: ends.extend(results_of(x, [Call(str)])))])
    assert sorted(ends) == ["failed", "failed", "game"]


def test_the_place_is_the_caller_of_the_standard_library():
    def script(_):
        argparse.ArgumentParser().parse_args(["--unknown"])

    with pytest.raises(UserError, match=r"sys.exit\(2\) was called in script"):
        results_of(open_executor(None, 1), [Call(script)])


def test_a_programs_own_signal_handler_still_ends_it():
    previous = signal.signal(signal.SIGUSR1, lambda *_: sys.exit(7))
    try:
        with pytest.raises(SystemExit, match="7"):
            results_of(
                open_executor(None, 1), [Call(lambda _: signal.raise_signal(signal.SIGUSR1))]
            )
    finally:
        signal.signal(signal.SIGUSR1, previous)


@pytest.mark.parametrize(
    ("code", "place"),
    [("import sys\nsys.exit()", "quitting.py, line 2"), (RULE, "quitting.py, line 6")],
    ids=["import", "rehearsal"],
)
def test_before_a_run_it_gives_status_2_and_no_folder(code, place, elsewhere, monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (elsewhere / "quitting.py").write_text(code)
    flags = ["--config=fl_krum", "--import=quitting.py", "--quick", "--workers=1", "--out=run"]
    try:
        assert main([*flags, "--set=Federated.defences=[@quitting_rule()]"]) == 2
    finally:
        sys.modules.pop("quitting", None)
        KINDS.pop("quitting_rule", None)
    assert place in capsys.readouterr().err
    assert not (elsewhere / "run").exists()


def test_the_python_api_raises_an_ordinary_exception(elsewhere, monkeypatch):
    experiment = load_config("matrix")
    game, run = experiment.game, Run.create("run", experiment)
    for method in ("rehearse", "load"):
        monkeypatch.setattr(type(game), method, lambda *_: sys.exit())
    (elsewhere / "quitting_import.py").write_text("raise SystemExit")
    (elsewhere / "mine.gin").write_text("import quitting_import")
    monkeypatch.syspath_prepend(elsewhere)
    for call in (
        lambda: load_config("mine.gin"),
        lambda: Run.create("other", experiment),
        lambda: Run("run"),
        lambda: run.finish(workers=1),
        lambda: play(game, *(game.opening(side)[0] for side in Side)),
        lambda: check_game(game),
    ):
        with pytest.raises(UserError, match=r"sys.exit\(\) was called in"):
            call()
