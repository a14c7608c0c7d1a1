"""Writes those of the tiny folders under data/ that today's format lacks.

To write them with an earlier release, put its checkout on PYTHONPATH.
"""

import importlib
import shutil
import subprocess
import sys
import time
import types
from pathlib import Path

import dill
import torch

import double_oracle as do
from double_oracle.cli import main
from double_oracle.meta_solvers import Uniform
from double_oracle.store.pickles import FORMAT
from double_oracle.strategies import DQN, ConstantSearch

FOLDER = Path(__file__).parent / f"data/format-{FORMAT}"
SMALL_LEARNERS = "TD3.search=None DQN.search=None TD3.hidden=[4] DQN.hidden=[4]"
# Each holds other kinds of strategy. A word with "=" is a binding.
RUNS = {
    "federated": f"fl_krum {SMALL_LEARNERS} "
    "Federated.defences=[@Clipped()] Clipped.norm=0.2 Krum.keep=6",
    "graph": "attack_graph mixed_oracles DQN.hidden=[4] AttackGraph.steps=3 "
    "RandomGraph.nodes=4 RandomGraph.edges=4 RandomGraph.roots=1 RandomGraph.targets=1",
    "team": "gate synchronous DenseEncoder.hidden=[4]",
    "detection": "detection detection_online DQN.hidden=[4] Detection.slots=4 "
    "ProtocolEncoder.hidden=[2] ProtocolEncoder.width=2",
    "study": "matrix",
    "users-rule": f"fl_krum {SMALL_LEARNERS} Federated.rounds=4 "
    "Federated.defences=[@without_longest()] without_longest.drop=3",
    "killed": f"fl_krum {SMALL_LEARNERS} Federated.rounds=4",
    "backdoor": f"fl_backdoor {SMALL_LEARNERS} Federated.rounds=4 Mlp.hidden=[4] "
    "Federated.audit_attacks=[@BadNets(),@LookAhead()]",
}
# The other commands that save a folder which they can continue.
COMMANDS = {
    "audit": "audit --config=fl_mixed --defence=Ours=without_longest --seeds=2 "
    "--sweep=Federated.malicious=10,20 --set=Federated.audit_attacks=[@LookAhead()] "
    "--set=Federated.attacks=[@IPM()] --set=Experiment.attacker=None --set=Federated.rounds=2",
    "score": "score --track=iid-sampled --defence=without_longest",
}


class Coins(do.Game):
    """Matching pennies. Like the classes below it has no kind, so it is saved as code."""

    stake: do.Count = 2

    def seats(self, side):
        return do.Seats(observation=do.Box(shape=(1,)), action=do.Discrete(size=2))

    def opening(self, side):
        return [Biased(heads=0.9 if side is do.Side.DEFENDER else 0.2)]

    def start(self, luck):
        return Tosses(self.stake, len(luck))


class Tosses(do.Episodes):
    def __init__(self, stake, episodes):
        self.stake, self.episodes = stake, episodes

    def observe(self, side):
        return do.Observation(torch.ones(self.episodes, 1, 1))

    def step(self, actions):
        won = self.stake * (actions["defender"] == actions["attacker"]).float()
        done = torch.ones(self.episodes, dtype=torch.bool)
        return do.Step(rewards={do.Side.DEFENDER: won, do.Side.ATTACKER: -won}, done=done)


class Biased(do.Strategy):
    heads: float

    def start(self, luck):
        return lambda view: torch.from_numpy(luck.uniform(1) < self.heads).long()


class Stubborn(ConstantSearch):
    """A shipped learner as a base class."""


def coins():
    learners = {"defender": DQN(hidden=(4,), search=None), "attacker": Stubborn()}
    return do.Experiment(game=Coins(), meta_solver=Uniform(), **learners)


def federated_as_code():
    """One class without a kind makes code of the whole setup, with every shipped class in it."""
    bindings = [*SMALL_LEARNERS.split(), "Federated.rounds=4", "Mlp.hidden=[4]"]
    bindings += ["Classification.data=@two_clouds()", "Classification.root_size=20"]
    bindings += ["Classification.validation_size=40", "Classification.test_size=None"]
    experiment = do.load_config("fl_krum", bindings=bindings)
    return experiment.replace(defender=Stubborn(), meta_solver=Uniform())


def kill_in_epoch_3(path):
    """Extends the run, and kills it once both responses are on disk."""
    program = "import sys; from double_oracle.cli import main; main(sys.argv[1:])"
    flags = f"--resume={path}", "--epochs=3", "--workers=1"
    with subprocess.Popen([sys.executable, "-P", "-c", program, *flags]) as run:
        while len([*path.glob("pending/2-*.pkl")]) < 2:
            assert run.poll() is None
            time.sleep(0.001)
        run.kill()


def save_code_without_its_folder(pickler, code):
    dill._dill.save_code(pickler, code.replace(co_filename=Path(code.co_filename).name))


if __name__ == "__main__":
    dill.Pickler.dispatch[types.CodeType] = save_code_without_its_folder
    sys.path.append(str(FOLDER))
    importlib.import_module("users_rule")
    for name, words in RUNS.items():
        if (FOLDER / name).exists():
            continue
        flags = [f"--{'set' if '=' in x else 'config'}={x}" for x in words.split()]
        if name == "study":
            flags.append("--sweep=Experiment.threshold=0,0.5")
        else:  # The uniform meta-solver admits every response.
            flags.append("--set=Experiment.meta_solver=@Uniform()")
        if main([*flags, "--quick", "--workers=1", f"--out={FOLDER / name}"]):
            sys.exit(1)
        if name == "killed":
            kill_in_epoch_3(FOLDER / name)
    for name, words in COMMANDS.items():
        flags = [*words.split(), "--quick", "--workers=1", f"--out={FOLDER / name}"]
        if not (FOLDER / name).exists() and main(flags):
            sys.exit(1)
    for name, experiment in {"code": coins, "code-federated": federated_as_code}.items():
        if not (FOLDER / name).exists():
            do.Run.create(FOLDER / name, experiment(), quick=True).finish(workers=1)
    for view in [*FOLDER.rglob("tensorboard")]:
        shutil.rmtree(view)
    for lock in [*FOLDER.rglob("*lock")]:
        lock.unlink()
