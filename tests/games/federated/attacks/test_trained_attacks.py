import pytest
import torch
from attack_bench import GAME, honest_work, places, round_with, sent
from plain_federated import mlp, train
from torch import nn
from torch.nn.utils import parameters_to_vector

from double_oracle.games.federated.attacks import ExplicitBoosting, LabelFlip, TrustAligned

COUNTS = [3, 1, 10, 2]
NOW = round_with(places(COUNTS))
UPDATES = honest_work(NOW)
TASK, FEDERATION, LUCK = GAME.task, GAME.federation, NOW.luck.fork("attack")
WIDTHS = (196, 32, 10)


def gradient(weights, batch):
    model, (inputs, labels) = mlp(weights, WIDTHS), batch
    loss = nn.functional.cross_entropy(model(inputs), labels)
    return parameters_to_vector(torch.autograd.grad(loss, list(model.parameters())))


def pool_batch(episode, step):
    drawn = FEDERATION.proxy.draw(0 * NOW.clients[:, :1], TASK.attacker_batch_size, LUCK.fork(step))
    return FEDERATION.train.take(drawn[episode, 0])


def assert_close(crafted, expected):
    torch.testing.assert_close(crafted, expected.expand_as(crafted), rtol=1e-4, atol=2e-6)


def test_explicit_boosting_climbs_and_multiplies_by_n_over_m():
    attacks = [ExplicitBoosting(gain=g, steps=e) for g, e in [(1, 5), (0.1, 2), (1, 1), (0.5, 3)]]
    for episode, crafted in enumerate(sent(attacks, NOW, UPDATES)):
        attack, change = attacks[episode], torch.zeros(6634)
        for step in range(attack.steps):
            weights = NOW.weights[episode] + change
            change += TASK.learning_rate * gradient(weights, pool_batch(episode, step))
        assert_close(crafted, attack.gain * 10 / COUNTS[episode] * change)


def test_if_the_climb_diverges_the_last_finite_step_counts():
    shorter, longer = (sent(ExplicitBoosting(gain=1e-9, steps=x), NOW, UPDATES) for x in (200, 300))
    assert torch.equal(torch.cat(shorter), torch.cat(longer))
    assert all(1e6 < x.abs().max() < torch.inf for x in longer)


@pytest.mark.parametrize("root", ["true", "guess"])
def test_trust_aligned_agrees_with_autograd(root):
    settings = [(0.05, 6, 0.5), (0.09, 1, 0), (0.01, 3, 1), (1.5, 4, 0.8)]
    attacks = [TrustAligned(rate=r, steps=e, alpha=a, root=root) for r, e, a in settings]
    guess = FEDERATION.train.take(torch.from_numpy(FEDERATION.proxy.examples[: TASK.root_size]))
    examples = FEDERATION.root if root == "true" else guess
    for episode, crafted in enumerate(sent(attacks, NOW, UPDATES)):
        (rate, steps, alpha), start = settings[episode], NOW.weights[episode]
        length, change = TASK.learning_rate * gradient(start, examples).norm(), torch.zeros(6634)
        for step in range(steps):
            own = gradient(start + change, pool_batch(episode, step))
            change += rate * ((1 - alpha) * own - alpha * gradient(start + change, examples))
            change *= length / change.norm()
        assert_close(crafted, change)


def test_label_flip_trains_each_client_on_its_own_shard_with_9_minus_the_label():
    gains = [1, 2, 0.5, 1]
    for episode, crafted in enumerate(sent([LabelFlip(gain=x) for x in gains], NOW, UPDATES)):
        model = mlp(NOW.weights[episode], WIDTHS)
        for turn, client in enumerate(NOW.clients[episode, NOW.malicious[episode]]):
            shard, luck = 0 * NOW.clients[:, :1] + client, LUCK.fork(turn + 1)
            drawn = FEDERATION.shards.draw(shard, TASK.batch_size, luck)[episode, 0]
            inputs, labels = FEDERATION.train.take(drawn)
            update = train(model, [(inputs, 9 - labels)], TASK.learning_rate)
            assert_close(crafted[turn], gains[episode] * update)
