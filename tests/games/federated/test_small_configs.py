import json

import pytest

from double_oracle.cli import main


@pytest.mark.slow
@pytest.mark.parametrize(
    ("configs", "opening"),
    [
        (["fl_clipped_median", "fl_non_iid"], ["clipped-median"]),
        (["fl_fltrust"], ["fltrust"]),
        (["fl_mixed"], ["krum", "at-random"]),
    ],
)
def test_a_small_config_runs_and_its_attacker_does_harm(configs, opening, tmp_path):
    flags = [f"--config={name}" for name in configs]
    assert main([*flags, "--quick", "--workers=1", f"--out={tmp_path / 'run'}"]) == 0
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["strategies"]["defender"][: len(opening)] == opening
    final = summary["final"]["opening"]
    assert final["worst_case"]["mean"] < final["unattacked"]["mean"]
