"""Writes tiny run folders in today's format under data/, if that format has none yet."""

import shutil
import sys
from pathlib import Path

from double_oracle.cli import main
from double_oracle.store.pickles import FORMAT

FOLDER = Path(__file__).parent / f"data/format-{FORMAT}"
# Each holds other kinds of strategy. A word with "=" is a binding.
RUNS = {
    "federated": "fl_krum TD3.search=None DQN.search=None TD3.hidden=[4] DQN.hidden=[4] "
    "Federated.defences=[@Clipped()] Clipped.norm=0.2 Krum.keep=6",
    "graph": "attack_graph mixed_oracles DQN.hidden=[4] AttackGraph.steps=3 "
    "RandomGraph.nodes=4 RandomGraph.edges=4 RandomGraph.roots=1 RandomGraph.targets=1",
    "team": "gate synchronous DenseEncoder.hidden=[4]",
    "detection": "detection detection_online DQN.hidden=[4] Detection.slots=4 "
    "ProtocolEncoder.hidden=[2] ProtocolEncoder.width=2",
    "study": "matrix",
}

if __name__ == "__main__":
    for name, words in RUNS.items():
        flags = [f"--{'set' if '=' in x else 'config'}={x}" for x in words.split()]
        flags += ["--sweep=Experiment.threshold=0,0.5"] * (name == "study")
        # The uniform meta-solver admits every response.
        flags += ["--set=Experiment.meta_solver=@Uniform()"] * (name != "study")
        if main([*flags, "--quick", "--workers=1", f"--out={FOLDER / name}"]):
            sys.exit(1)
    for view in [*FOLDER.rglob("tensorboard")]:
        shutil.rmtree(view)
    for lock in [*FOLDER.rglob("*lock")]:
        lock.unlink()
