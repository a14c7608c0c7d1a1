"""Every shipped config builds, and runs under --quick. `make test` runs a few of them."""

import json
import os
import re

import numpy as np
import pytest

import double_oracle as do
from double_oracle.base.luck import derive
from double_oracle.cli import main
from double_oracle.config import load, shipped_configs
from double_oracle.psro.experiment import Experiment
from double_oracle.strategies.schemes import Anytime

# The configs that `make test` runs, with what makes each smaller still than --quick does.
SHRUNK = {
    "fl_krum": ["Experiment.suite=None", "Federated.rounds=3", "TD3.steps=24", "DQN.steps=24"],
    **{x: [] for x in ("attack_graph", "matrix", "kuhn_poker")},
}


def with_its_base(name):
    """An overlay's first lines show it with a config that it suits."""
    text = shipped_configs()[name].read_text()
    names = re.findall(r"--config (\S+)", text) if text.startswith("# An overlay") else [name]
    assert names[-1].removesuffix(".gin") == name
    return names


@pytest.mark.parametrize("name", shipped_configs())
def test_it_builds(name):
    if "kdd" in name and "DOUBLE_ORACLE_DATA" not in os.environ:
        pytest.skip("its seats come from the table's columns, and DOUBLE_ORACLE_DATA is not set")
    assert load(Experiment, with_its_base(name)).oracles


@pytest.mark.slow
@pytest.mark.pictures
@pytest.mark.parametrize("name", shipped_configs())
def test_it_runs_quickly_and_resumes(name, tmp_path):
    if re.search("mnist|cifar|kdd", name) and "DOUBLE_ORACLE_DATA" not in os.environ:
        pytest.skip("DOUBLE_ORACLE_DATA names no folder of data sets")
    run_and_resume([f"--config={x}" for x in with_its_base(name)], tmp_path / "run")


@pytest.mark.parametrize("name", SHRUNK)
def test_a_shrunk_config_runs_and_resumes(name, tmp_path):
    run_and_resume([f"--config={name}", *(f"--set={x}" for x in SHRUNK[name])], tmp_path / "run")


def run_and_resume(flags, path):
    assert main([*flags, "--quick", "--epochs=1", "--workers=1", f"--out={path}"]) == 0
    first = json.loads((path / "summary.json").read_text())
    assert main([f"--resume={path}", "--epochs=2", "--workers=1"]) == 0
    run = do.Run(path)
    summary, experiment = run.summary, run.experiment
    assert summary["history"][:-1] == first["history"]
    assert set(summary["history"][1]["responses"]) == set(experiment.oracles)

    # No strategy of either side beats the equilibrium, whose payoff is the value.
    x, y = (np.array(summary["equilibrium"][side]) for side in do.Side)
    rows, columns = (np.array(summary["payoffs"][side]) for side in do.Side)
    best = {"defender": (rows @ y).max(), "attacker": (x @ columns).max()}
    if isinstance(experiment.scheme, Anytime):  # Its mixtures answer strategies beyond the matrix.
        best = {"defender": x @ rows @ y, "attacker": x @ columns @ y}
    assert summary["value"] == pytest.approx(best, abs=1e-6)

    # The saved strategies earn again what the matrix says of them.
    newest = [run.strategies(side)[summary["strategies"][side][-1]] for side in do.Side]
    episodes = summary["cell_episodes"][-1][-1] if "cell_episodes" in summary else 2
    seed = derive(experiment.seed, "cells")
    paid = do.play(experiment.game, *newest, seed=seed, episodes=episodes)
    assert paid["defender"].mean == pytest.approx(rows[-1, -1])
