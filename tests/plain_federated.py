"""The federated round as one would first write it: one client at a time, with torch.nn."""

import copy
import itertools

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from double_oracle.games.federated.attacks import IPM, NoAttack
from double_oracle.games.federated.rules import Clipped


def mlp(weights, widths):
    layers = [x for shape in itertools.pairwise(widths) for x in (nn.Linear(*shape), nn.ReLU())]
    model = nn.Sequential(nn.Flatten(), *layers[:-1])
    vector_to_parameters(weights.clone(), model.parameters())
    return model


def cnn():
    convolutions = nn.Conv2d(1, 64, 8, 2, 3), nn.Conv2d(64, 128, 6, 2), nn.Conv2d(128, 128, 5)
    layers = [x for layer in convolutions for x in (layer, nn.ReLU())]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(128, 10))


def train(model, batches, rate):
    local = copy.deepcopy(model)
    optimiser = torch.optim.SGD(local.parameters(), rate)
    for inputs, labels in batches:
        optimiser.zero_grad()
        nn.functional.cross_entropy(local(inputs), labels).backward()
        optimiser.step()
    return (
        parameters_to_vector(local.parameters()) - parameters_to_vector(model.parameters())
    ).detach()


def aggregate(rule, updates):
    if isinstance(rule, Clipped):
        return aggregate(rule.rule, [x * min(1, rule.norm / x.norm()) for x in updates])
    scores = []
    for i, x in enumerate(updates):
        distances = sorted(float((x - y).square().sum()) for j, y in enumerate(updates) if j != i)
        scores.append(sum(distances[: len(updates) - rule.f - 2]))
    best = sorted(range(len(updates)), key=scores.__getitem__)[: rule.keep]
    return sum(updates[i] for i in best) / rule.keep


def play_round(game, now, episode, rule, attack):
    """The next weights and their validation accuracy. Only the draws come from the simulator."""
    task, federation, luck = game.task, now.federation, now.luck
    widths = (196, *task.model.hidden, 10)
    model, malicious = mlp(now.weights[episode], widths), now.malicious[episode]

    def examples(numbers):
        return federation.train.inputs[numbers], federation.train.labels[numbers]

    drawn = federation.shards.draw(now.clients, task.batch_size, luck.fork("batches"))[episode]
    updates = [train(model, [examples(numbers)], task.learning_rate) for numbers in drawn]
    if isinstance(attack, IPM):
        known = [
            x for x, bad in zip(updates, malicious, strict=True) if bad == (attack.knows == "own")
        ]
        sent = -attack.epsilon * sum(known) / max(len(known), 1)
    elif not isinstance(attack, NoAttack):
        pool, size = 0 * now.clients[:, :1], task.attacker_batch_size
        draws = [
            federation.proxy.draw(pool, size, luck.fork("attack").fork(i))
            for i in range(attack.steps)
        ]
        sent = -attack.gain * train(
            model, [examples(x[episode, 0]) for x in draws], task.learning_rate
        )
    if not isinstance(attack, NoAttack):
        updates = [sent if bad else x for x, bad in zip(updates, malicious, strict=True)]

    weights = now.weights[episode] + aggregate(rule, updates)
    inputs, labels = federation.validation
    return weights, float((mlp(weights, widths)(inputs).argmax(dim=1) == labels).double().mean())
