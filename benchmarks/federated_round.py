"""Federated rounds a second on one core, beside ByzFL's client and server on the same work.

The work: the small setting's MLP, 8 honest and 2 IPM clients, Krum with f = 2, and the accuracy
on 200 validation images after each round.
"""

import functools
import statistics
import sys
import time
from pathlib import Path

import torch
from markdown_table import header, row
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from double_oracle.executors.threads import one_thread
from double_oracle.games.federated import Classification, Federated
from double_oracle.games.federated.attacks import IPM
from double_oracle.games.federated.rules import Krum
from double_oracle.luck import Luck
from double_oracle.sides import Side
from double_oracle.simulation import simulate

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from peers import byzfl

REPEATS = 10
GAME = Federated(
    task=Classification(validation_size=200),
    clients=10,
    malicious=2,
    per_round=10,
    defences=[Krum(f=2)],
    attacks=[IPM(epsilon=0.5)],
)


def ours(seed):
    """Rounds a second, and the final accuracy."""
    players = {side: GAME.opening(side)[0] for side in Side}
    began = time.process_time()
    payoffs = simulate(GAME, players, Luck(seed, range(GAME.batch_size))).payoffs[0]
    return GAME.batch_size * GAME.rounds / (time.process_time() - began), payoffs.mean()


def mlp():
    model = nn.Sequential(nn.Flatten(), nn.Linear(196, 32), nn.ReLU(), nn.Linear(32, 10))
    for layer in model[1::2]:
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)
    return model


class Indexed(DataLoader):
    """Makes batches by indexing tensors, as our simulator does, not example by example."""

    def __iter__(self):
        tensors, size = self.dataset.tensors, self.batch_size
        order = torch.randperm(len(self.dataset))
        for first in range(0, len(order) - size + 1, size):
            yield [x[order[first : first + size]] for x in tensors]


def theirs(seed, loader):
    """ByzFL's own training loop. Setting up is not timed."""
    torch.manual_seed(seed)
    peer, federation = byzfl(), GAME.federation
    sys.modules["byzfl.fed_framework.models"].small_mlp = mlp
    model = {"model_name": "small_mlp", "device": "cpu"}
    shards = torch.from_numpy(federation.shards.examples).chunk(10)[2:]
    client = {
        "loss_name": "CrossEntropyLoss",
        "LabelFlipping": False,
        "nb_labels": 10,
        "momentum": 0.0,
        "store_per_client_metrics": False,
    }
    loaders = [
        loader(TensorDataset(*federation.train.take(x)), 32, shuffle=True, drop_last=True)
        for x in shards
    ]
    clients = [peer.Client(model | client | {"training_dataloader": x}) for x in loaders]
    validation = loader(TensorDataset(*federation.validation), 200)
    server = peer.Server(
        model
        | {"optimizer_name": "SGD", "learning_rate": 0.2, "weight_decay": 0.0}
        | {"milestones": [], "learning_rate_decay": 1.0}
        | {"test_loader": validation, "validation_loader": validation, "pre_agg_list": []}
        # ByzFL counts a vector among its own neighbours, so its f is the usual one plus 1.
        | {"aggregator_info": {"name": "Krum", "parameters": {"f": 3}}}
    )
    attackers = peer.ByzantineClient(
        {"name": "InnerProductManipulation", "f": 2, "parameters": {"tau": 0.5}}
    )

    began = time.process_time()
    for _ in range(GAME.rounds):
        weights = server.get_dict_parameters()
        for honest in clients:
            honest.set_model_state(weights)
            honest.compute_gradients()
        gradients = [honest.get_flat_gradients() for honest in clients]
        server.update_model_with_gradients(gradients + attackers.apply_attack(gradients))
        accuracy = server.compute_validation_accuracy()
    return GAME.rounds / (time.process_time() - began), accuracy


def main():
    sides = {
        "double-oracle, 16 episodes at once": ours,
        "ByzFL with torch's DataLoader": functools.partial(theirs, loader=DataLoader),
        "ByzFL fed by tensor indexing": functools.partial(theirs, loader=Indexed),
    }
    with one_thread():
        # The first turn warms them up. Taking turns spreads any drift of the machine over all.
        turns = [[side(seed) for side in sides.values()] for seed in range(REPEATS + 1)][1:]
    header("Simulator", "Rounds a second", "Ours is faster by", "Final accuracy")
    for place, name in enumerate(sides):
        speeds, accuracies = zip(*(turn[place] for turn in turns), strict=True)
        ratio = statistics.median(turn[0][0] / turn[place][0] for turn in turns)
        row(
            name,
            f"{statistics.median(speeds):,.0f}",
            f"{ratio:.1f}",
            f"{statistics.mean(accuracies):.2f}",
        )


if __name__ == "__main__":
    main()
