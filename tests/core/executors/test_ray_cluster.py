import importlib.util
import sys

import pytest
from sealed import run_sealed

from double_oracle.cli import main

needs_ray = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="Ray is not installed")


@needs_ray
@pytest.mark.slow
def test_a_private_cluster_needs_no_token_and_its_jobs_ask_for_memory(tmp_path):
    run_sealed(tmp_path, "sealed_starts", "without_a_token")


@needs_ray
@pytest.mark.slow
@pytest.mark.parametrize("scenario", ["twice", "with_a_saved_token"])
def test_one_process_starts_private_clusters_in_turn(scenario, tmp_path):
    run_sealed(tmp_path, "sealed_starts", scenario)


@needs_ray
@pytest.mark.slow
def test_workers_that_cannot_start_are_an_error(tmp_path):
    run_sealed(tmp_path, "sealed_starts", "crashing_workers")


@needs_ray
@pytest.mark.slow
def test_gpus_and_memory_limit_the_workers_and_no_job_asks_for_too_much(tmp_path):
    run_sealed(tmp_path, "sealed_starts", "scarce_resources")


@needs_ray
@pytest.mark.slow
def test_nodes_without_the_users_files_give_the_pools_result_even_when_one_is_killed(tmp_path):
    run_sealed(tmp_path, "sealed_scenarios", "three_nodes")


@needs_ray
@pytest.mark.slow
def test_a_private_cluster_stores_arrays_once_and_reports_or_survives_faults(tmp_path):
    run_sealed(tmp_path, "sealed_scenarios", "private_cluster")


@needs_ray
@pytest.mark.slow
@pytest.mark.parametrize("scenario", ["study", "audit", "a3c_and_sigterm"])
def test_a_study_an_audit_and_a3c_run_on_a_cluster_and_sigterm_leaves_nothing(scenario, tmp_path):
    run_sealed(tmp_path, "sealed_scenarios", scenario)


def test_without_the_extra_it_says_how_to_install_it_and_makes_no_folder(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert main(["--config=blotto", "--cluster=local", f"--out={tmp_path / 'run'}"]) == 2
    assert "pip install '.[ray]'" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
