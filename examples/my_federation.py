"""A rule, an attack, a model and a data set of one's own, each a plain function.

python run_do.py audit --config fl_krum --import examples/my_federation.py --defence drop_longest
python run_do.py --config examples/my_federation.gin --import examples/my_federation.py
"""

import math

import torch
from torch import nn

from double_oracle.games.federated import custom


@custom.rule
def drop_longest(updates, drop=2):
    """The mean of all but the `drop` longest updates."""
    shortest_first = updates.norm(dim=1).argsort()
    return updates[shortest_first[: max(1, len(updates) - drop)]].mean(dim=0)


@custom.attack
def short_and_backwards(known, m, scale=1.0):
    """Against the mean, and `scale` times as long as the shortest update that it knows of."""
    return -scale * known.norm(dim=1).min() * nn.functional.normalize(known.mean(dim=0), dim=0)


@custom.model
def normalised_mlp(input_shape, classes, width=16):
    hidden = [
        nn.Linear(math.prod(input_shape), width),
        nn.BatchNorm1d(width),
        nn.ReLU(),
        nn.Dropout(0.1),
    ]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(width, classes))


@custom.dataset
def blobs(spread=1.0):
    """Synthetic: three Gaussian clouds in eight dimensions."""
    labels = torch.arange(3000) % 3
    inputs = 2 * torch.eye(8)[labels] + spread * torch.randn(3000, 8)
    return inputs[:2400], labels[:2400], inputs[2400:], labels[2400:]
