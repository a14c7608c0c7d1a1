"""Every command claims its folder first, and writes in no other."""

import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest
from toy_games import Table
from toy_runs import toy_experiment

import double_oracle as do
from double_oracle.base.folders import claim
from double_oracle.cli import main
from double_oracle.psro.loop import Loop
from double_oracle.reporting.figures import drawing
from double_oracle.reporting.tensorboard import tags
from double_oracle.store.manifest import Manifest

CONFIG = """
Experiment.game = @ToyEventful()
Experiment.defender = @ConstantSearch()
Experiment.attacker = @ConstantSearch()
Experiment.epochs = 2
Experiment.resamples = 40
"""
TOY = ["--config=toy.gin", "--workers=1"]
COMMANDS = {
    "run": TOY,
    "study": [*TOY, "--seeds=2"],
    "audit": ["audit", *TOY],
    "respond": ["respond", *TOY, "--side=attacker"],
    "evaluate": ["evaluate", "saved", "--workers=1"],
    "record": ["evaluate", "saved", "--record", "equilibrium", "equilibrium"],
    "heterogeneity": ["heterogeneity", "saved", "--workers=1", "--steps=20", "--side=attacker"],
    "report": ["report", "saved"],
}
every_command = pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
# What happens as a command begins to compute.
EVENTS = []


def happen():
    while EVENTS:
        EVENTS.pop()()


class Eventful(Table, kind="ToyEventful"):
    def start(self, luck):
        happen()
        return super().start(luck)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    run = do.Run.create(tmp_path_factory.mktemp("runs") / "saved", toy_experiment(Eventful()))
    run.finish(1, workers=1)
    return run.path


@pytest.fixture(autouse=True)
def project(elsewhere, saved, monkeypatch):
    Path("toy.gin").write_text(CONFIG)
    Path("saved").symlink_to(saved)
    # A report plays nothing, and figures would take most of these tests' time.
    monkeypatch.setattr("double_oracle.reporting.html.writing.run_blocks", lambda _: happen() or [])
    monkeypatch.setattr(tags, "epoch_pictures", lambda *_: [])
    monkeypatch.setattr(tags, "final_pictures", lambda *_: [])
    monkeypatch.setattr(
        "double_oracle.reporting.commands.comparisons.heat_map", lambda *_: drawing.figure(1, 1)
    )
    yield
    EVENTS.clear()


def fail():
    raise do.UserError("The game broke.")


def contents(folder):
    return {x: x.is_file() and x.read_bytes() for x in Path(folder).rglob("*")}


def leftovers():
    return {x.name for x in Path().iterdir()} - {"toy.gin", "saved"}


@every_command
def test_a_second_command_with_the_same_out_is_refused(command, capsys):
    second = []
    EVENTS.append(lambda: second.append(main([*command, "--out=out"])))
    assert (main([*command, "--out=out"]), second) == (0, [2])
    assert "out already exists" in capsys.readouterr().err
    assert not Path("out/.claimed").exists()


def test_commands_of_the_same_second_get_a_folder_each(monkeypatch):
    monkeypatch.setattr("time.strftime", lambda *_: "noon")
    EVENTS.append(lambda: main(COMMANDS["audit"]))
    assert main(COMMANDS["audit"]) == 0
    found = {x.parent.name for x in Path("runs").glob("*/audit.json")}
    assert found == {"audit-toy-noon", "audit-toy-noon-2"}


def test_simultaneous_claims_never_share_a_folder():
    together = Barrier(8, timeout=60)

    def take(_):
        together.wait()
        with claim(Path("runs/0"), alternatives=(Path(f"runs/{n}") for n in range(1, 8))) as out:
            together.wait()
            return out.path

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(take, range(8)))) == 8


@every_command
@pytest.mark.parametrize("out", ["toy.gin/out", "full/out"])
def test_a_folder_that_cannot_be_written_is_found_before_any_work(command, out, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    EVENTS.append(fail)
    assert main([*command, f"--out={out}"]) == 2
    assert (EVENTS, leftovers()) == ([fail], set())


@every_command
def test_a_failure_before_any_result_leaves_no_folder_and_no_hint(command, monkeypatch, capsys):
    monkeypatch.setattr(Eventful, "start", lambda *_: fail())
    EVENTS.append(fail)
    assert main([*command, "--out=deep/down/out"]) == 2
    errors = capsys.readouterr().err
    assert "The game broke" in errors
    assert ("deep/down" in errors, leftovers()) == (False, set())


@pytest.mark.parametrize(("step", "offered"), [("first_epoch", False), ("epoch", True)])
def test_only_a_run_with_strategies_offers_them(step, offered, monkeypatch, capsys):
    real = getattr(Loop, step)
    monkeypatch.setattr("double_oracle.psro.runner.WORTH_NOTING", 0)
    monkeypatch.setattr(Loop, step, lambda *given: real(*given) and fail())
    assert main([*TOY, "--out=out"]) == 2
    errors = capsys.readouterr().err
    assert ("--resume out" in errors, "--strategies out" in errors) == (True, offered)


def test_an_export_does_not_overwrite_one_that_was_written_meanwhile(monkeypatch):
    monkeypatch.setattr(
        "double_oracle.game_files.writing.check_size", lambda *_: Path("x.nfg").write_text("first")
    )
    assert main(["solve", "saved", "--export=x.nfg"]) == 2
    assert Path("x.nfg").read_text() == "first"


def test_a_manifest_on_its_way_does_not_make_a_renamed_folder_anew(monkeypatch):
    run, encode = do.Run.create("out", toy_experiment(Eventful())), Manifest.as_json
    monkeypatch.setattr(Manifest, "as_json", lambda x: Path("out").rename("renamed") and encode(x))
    with pytest.raises(do.UserError, match="renamed, deleted or replaced"):
        run.finish(workers=1)
    assert (leftovers(), do.Run("renamed").summary["epochs"]) == ({"renamed"}, 1)


def test_a_failure_spares_what_others_put_in_the_folder():
    EVENTS.extend([fail, Path("out/log.txt").touch])
    assert main([*COMMANDS["audit"], "--out=out"]) == 2
    assert list(contents("out")) == [Path("out/log.txt")]


def test_the_claim_of_a_killed_command_is_taken_over():
    Path("out").mkdir()
    Path("out/.claimed").touch()
    assert main([*COMMANDS["audit"], "--out=out"]) == 0
    assert Path("out/audit.json").exists()


def killed_at(name, command, monkeypatch):
    """Leaves `out` as it is when the command is about to give this file its name."""
    real = os.replace

    def replace(source, target, **folders):
        if Path(target).name == name and not Path("left").exists():
            shutil.copytree("out", "left")
            fail()
        real(source, target, **folders)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace)
        assert main(command) == 2
    shutil.rmtree("out", ignore_errors=True)
    Path("left").rename("out")


@pytest.mark.parametrize(
    ("command", "file"),
    [("run", "manifest.json"), ("study", "study.json"), ("audit", "plan.json")],
)
def test_a_command_killed_among_its_first_files_can_be_given_again(
    command, file, monkeypatch, capsys
):
    killed_at(file, words := [*COMMANDS[command], "--out=out"], monkeypatch)
    assert main(["--resume=out"]) == 2
    assert "If that was killed, give it again" in capsys.readouterr().err
    Path("out/notes.txt").touch()
    before = contents("out")
    assert (main(words), contents("out")) == (2, before)
    Path("out/notes.txt").unlink()
    assert main(words) == 0
    assert Path("out", file).exists()
    assert {x.name for x in Path("out").glob(".*")} <= {".lock", ".spare"}


def test_a_run_that_can_be_resumed_is_never_taken_over(monkeypatch, capsys):
    killed_at("summary.json", [*TOY, "--out=out"], monkeypatch)
    assert main([*TOY, "--out=out"]) == 2
    assert "continue that run with --resume out" in capsys.readouterr().err
    assert main(["--resume=out", "--workers=1"]) == 0


@pytest.mark.filterwarnings("ignore:.*made again")
def test_a_study_killed_as_it_makes_a_run_again_resumes(monkeypatch):
    assert main([*COMMANDS["study"], "--out=out"]) == 0
    shutil.rmtree("out/seed-1")
    killed_at("manifest.json", resume := ["--resume=out", "--workers=1"], monkeypatch)
    assert main(resume) == 0


@every_command
@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_a_folder_that_goes_is_not_made_anew_nor_is_its_successor_touched(
    command, fate, saved, capsys
):
    successor = {}

    def replace():
        Path("out").rename("renamed")
        successor.update(contents(shutil.copytree(saved, "out")))

    EVENTS.append(replace if fate == "replaced" else lambda: shutil.rmtree("out"))
    assert main([*command, "--out=out"]) == 2
    errors = capsys.readouterr().err
    assert "out was renamed, deleted or replaced" in errors
    assert "--resume out" not in errors
    assert (Path("out").exists(), contents("out")) == (fate == "replaced", successor)


def test_a_renamed_audit_resumes_under_its_new_name():
    EVENTS.append(lambda: Path("out").rename("renamed"))
    assert main([*COMMANDS["audit"], "--out=out"]) == 2
    assert main(["audit", "--resume=renamed", "--workers=1"]) == 0
    assert (leftovers(), Path("renamed/audit.json").exists()) == ({"renamed"}, True)


def test_a_run_renamed_while_its_charts_are_drawn_resumes_under_its_new_name(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tags, "final_pictures", lambda *_: Path("out").rename("renamed") and [])
        assert main([*TOY, "--out=out"]) == 2
    assert leftovers() == {"renamed"}
    assert main(["--resume=renamed", "--workers=1"]) == 0


def test_a_run_whose_folder_is_emptied_stops():
    run = do.Run.create("out", toy_experiment(Eventful()))
    epochs = run.epochs(workers=1)
    next(epochs)
    for path in run.path.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    with pytest.raises(do.UserError, match="renamed, deleted or replaced"):
        next(epochs)
    assert contents("out") == {}


def test_a_run_object_does_not_continue_a_newer_run_of_its_name():
    old = do.Run.create("out", toy_experiment(Eventful()))
    shutil.rmtree("out")
    do.Run.create("out", toy_experiment(Eventful(), seed=7))
    before = contents("out")
    with pytest.raises(do.UserError, match="Another run has replaced"):
        old.finish(workers=1)
    assert contents("out") == before
