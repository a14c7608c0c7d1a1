import csv
import itertools
import json

import numpy as np
import pytest
from PIL import Image
from scipy.spatial import distance
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from double_oracle.cli import main

COUNTER = itertools.count()
POINT = ["--config=fed_rl", "--steps=3000", "--clients=10"]


@pytest.fixture
def measure(tmp_path):
    def run(*flags, workers=1):
        run.out = tmp_path / f"out{next(COUNTER)}"
        assert main(["heterogeneity", f"--workers={workers}", f"--out={run.out}", *flags]) == 0
        return json.loads((run.out / "heterogeneity.json").read_text())

    return run


def matrix_in(path):
    header, *rows = csv.reader(path.read_text().splitlines())
    assert header[1:] == [row[0] for row in rows]
    return np.array([row[1:] for row in rows], float)


def test_identical_clients_sit_at_the_floor_and_similarity_falls_with_the_spread(measure):
    found = [measure(*POINT, f"--set=PointReacher.spread={x}")["states"] for x in (0, 0.2, 0.5, 1)]
    assert found[0]["heterogeneity"] == pytest.approx(0, abs=0.02)
    assert (np.diff([x["similarity"] for x in found]) < -0.05).all()


@pytest.mark.pictures
def test_the_files_agree_with_each_other_and_with_the_terminal(measure, capsys):
    found = measure(*POINT)["states"]
    arrays, matrix = (
        np.load(measure.out / "states.npz"),
        matrix_in(measure.out / "states-cosine.csv"),
    )
    _, places = np.unique(arrays["bins"], axis=0, return_inverse=True)
    dense = np.zeros((10, places.max() + 1))
    dense[arrays["owners"], places] = arrays["frequencies"]
    assert dense.sum(axis=1) == pytest.approx(np.ones(10))
    assert matrix == pytest.approx(1 - distance.cdist(dense, dense, "cosine"))
    variation = matrix_in(measure.out / "states-variation.csv")
    assert variation == pytest.approx(distance.cdist(dense, dense, "cityblock") / 2)
    assert arrays["names"].tolist() == found["names"]
    assert Image.open(measure.out / "states.png").width > 500
    board = EventAccumulator(str(measure.out / "tensorboard/states")).Reload()
    assert board.Images("heterogeneity/states")
    printed = capsys.readouterr().out
    assert f"Noise floor: {found['noise_floor']:.3f}" in printed
    assert f"{found['names'][8]:15}" + "".join(f"{100 * x:4.0f}" for x in matrix[8]) in printed
    assert "--bin-width" not in printed


@pytest.mark.slow
def test_two_workers_give_the_same_figures(measure):
    assert measure(*POINT, workers=2) == measure(*POINT)


@pytest.mark.slow
def test_a_fine_grid_is_warned_of_and_both_remedies_raise_the_floor(measure, capsys):
    fine = [*POINT, "--set=PointReacher.spread=0", "--bin-width=0.4"]
    low = measure(*fine)["states"]["noise_floor"]
    printed = " ".join(capsys.readouterr().out.split())
    assert "--bin-width 0.8, or choose a few --dimensions of: x, y, goal x, goal y" in printed
    for remedy in (["--bin-width=0.8"], ["--dimensions", "x", "1"]):
        assert measure(*fine, *remedy)["states"]["noise_floor"] > low + 0.2


def test_a_coarse_grid_is_warned_of_and_noise_gives_no_figure(measure, capsys):
    tiny = ["--set=PolicyLearning.steps=16", "--set=PolicyLearning.hidden=[64]"]
    found = measure(*POINT, *tiny, "--set=PointReacher.spread=0", "--bin-width=20")
    assert found["updates"]["heterogeneity"] is None
    printed = " ".join(capsys.readouterr().out.split())
    assert "finer grid with --bin-width 10" in printed
    assert "Heterogeneity: unknown" in printed


@pytest.mark.slow
def test_a_trained_policy_is_saved_and_can_be_given_again(measure):
    untrained, trained = measure(*POINT), measure(*POINT, "--policy=trained")
    assert measure(*POINT, f"--policy={measure.out / 'policy.npy'}") == trained
    assert trained["states"]["variation"] > untrained["states"]["variation"]


@pytest.mark.slow
def test_on_reacher_neighbouring_cells_are_more_alike_than_distant_ones(measure):
    pytest.importorskip("mujoco", reason="the mujoco extra is not installed")
    cells = [(1, 3), (1, 4), (6, 3), (6, 4), (3, 6), (4, 6), (3, 1), (4, 1), (3, 3), (4, 4)]
    flags = ["--config=fed_rl_reacher", "--quick", "--steps=1000", "--bin-width=2"]
    measure(*flags, "--set=Federated.clients=10", f"--set=Reacher.cells={cells}")
    matrix = matrix_in(measure.out / "states-cosine.csv")
    near, far = matrix[[0, 2, 4, 6], [1, 3, 5, 7]], matrix[[0, 1, 4, 5], [2, 3, 6, 7]]
    assert near.min() > far.max() + 0.1


@pytest.mark.slow
def test_half_cheetah_runs(measure):
    pytest.importorskip("mujoco", reason="the mujoco extra is not installed")
    flags = ["--config=fed_rl_halfcheetah", "--quick", "--dimensions", "height", "pitch"]
    alike, unlike = (measure(*flags, f"--set=HalfCheetah.spread={x}")["states"] for x in (0, 1))
    assert unlike["heterogeneity"] > alike["heterogeneity"] + 0.3


def test_a_supervised_config_compares_labels_and_updates(measure):
    iid = measure("--config=fl_krum")
    assert list(iid) == ["labels", "updates"]
    skewed = measure("--config=fl_krum", "--config=fl_non_iid")
    shares = np.load(measure.out / "labels.npz")["frequencies"]
    assert shares.shape == (100, 10)
    assert shares.sum(axis=1) == pytest.approx(np.ones(100))
    assert abs(iid["labels"]["heterogeneity"]) < 0.05
    for name in iid:
        assert skewed[name]["heterogeneity"] > iid[name]["heterogeneity"] + 0.1


def test_a_runs_strategies_are_compared_by_what_they_see(measure, tmp_path):
    scripts = "--set=Detection.attacks=[@a/Intrusion(), @b/Intrusion(), @c/Intrusion()]"
    shares = [f"--set={x}/Intrusion.share={y}" for x, y in zip("abc", (0, 0.05, 1), strict=True)]
    flags = ["--config=detection", "--quick", "--epochs=1", "--workers=1", scripts, *shares]
    assert main([*flags, "--set=Messages.rows=100", f"--out={tmp_path / 'run'}"]) == 0
    found = measure(str(tmp_path / "run"), "--steps=1000")
    assert found["defender"]["names"] == ["actor-1", "flag-nothing", "flag-all"]
    matrix = matrix_in(measure.out / "attacker-cosine.csv")
    assert matrix[0, 1] > 0.9 > 0.5 > matrix[0, 2]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--config=gate"], "has no clients"),
        (["--config=fl_krum", "--steps=10"], "no states"),
        (["--config=fed_rl", "--dimensions", "goal_x"], "Did you mean goal x"),
        (["--config=fed_rl", "--policy=missing.npy"], "untrained, trained or a .npy"),
        (["--config=fed_rl", "--policy=short.npy"], "needs 12 finite weights"),
        (["--config=fed_rl", "--policy=huge.npy"], "needs 12 finite weights"),
        (["--config=fed_rl", "--policy=text.npy"], "not a .npy file"),
        (["nowhere"], "not a run folder"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_folder(flags, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("huge.npy", np.full(12, 1e39))
    np.save("short.npy", np.zeros(3))
    (tmp_path / "text.npy").write_text("1, 2")
    assert main(["heterogeneity", "--workers=1", "--out=out", *flags]) == 2
    assert words in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "give either --config"),
        (["run", "--config=x"], "give either --config"),
        (["run", "--policy=trained"], "--policy cannot go with a run"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(flags, words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["heterogeneity", *flags])
    assert words in capsys.readouterr().err
