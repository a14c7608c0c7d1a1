import numpy as np
import pytest
import torch
from attack_bench import honest_work, places, readable, round_with, sent
from peers import byzfl
from scipy import stats

from double_oracle.games.federated.attacks import (
    ALIE,
    IPM,
    FangKrum,
    FangMedian,
    GaussianNoise,
    Mimic,
    MinMax,
    MinSum,
    SignFlip,
)
from double_oracle.games.federated.rules import Krum

NOW = round_with(places(range(1, 11)))
UPDATES = honest_work(NOW)
both_kinds_of_knowledge = pytest.mark.parametrize("knows", ["all", "own"])


def episodes(attacks, knows):
    """For m from 1 to 10: what the attack knew, and what it sent."""
    known = [readable(knows, x, own) for x, own in zip(UPDATES, NOW.malicious, strict=True)]
    return zip(known, (x.double() for x in sent(attacks, NOW, UPDATES)), strict=True)


def assert_close(crafted, expected):
    torch.testing.assert_close(crafted, expected.double().expand_as(crafted), rtol=1e-4, atol=2e-7)


def against(attack, honest):
    updates = torch.tensor([[*honest, [7] * len(honest[0])]], dtype=torch.float32)
    now = round_with(np.array([[False] * len(honest) + [True]]))
    return sent(attack, now, updates)[0][0].tolist()


@both_kinds_of_knowledge
@pytest.mark.parametrize(
    ("attack", "name", "settings"),
    [
        (IPM(epsilon=3), "InnerProductManipulation", [3.0]),
        (IPM(epsilon=1), "SignFlipping", []),
        (ALIE(), "ALittleIsEnough", []),
        (ALIE(z=-0.7), "ALittleIsEnough", [-0.7]),
        (Mimic(target="first"), "Mimic", []),
    ],
)
def test_agreement_with_byzfl(attack, name, settings, knows):
    theirs = getattr(byzfl(), name)(*settings)
    for known, crafted in episodes(attack.replace(knows=knows), knows):
        # ByzFL's deviation of a single update is NaN. Ours is zero.
        assert_close(crafted, theirs(known.expand(2, -1) if len(known) == 1 else known))


def test_sign_flip_negates_each_clients_own_update():
    for known, crafted in episodes(SignFlip(gain=2), "own"):
        assert torch.equal(crafted, -2 * known)
        assert_close(crafted.mean(dim=0) / 2, byzfl().SignFlipping()(known))


def test_gaussian_noise_is_normal_and_independent():
    sigmas = np.geomspace(0.01, 200, 10)
    crafted = sent([GaussianNoise(sigma=x) for x in sigmas], NOW, UPDATES)
    draws = np.concatenate([x.numpy() / sigma for x, sigma in zip(crafted, sigmas, strict=True)])
    assert stats.kstest(draws.ravel(), "norm").pvalue > 0.01
    assert np.corrcoef(draws) == pytest.approx(np.eye(55), abs=0.06)


@both_kinds_of_knowledge
def test_mimic_copies_the_furthest_along_the_principal_direction(knows):
    for known, crafted in episodes(Mimic(knows=knows), knows):
        offsets = known - known.mean(dim=0)
        reach = (offsets @ torch.linalg.svd(offsets, full_matrices=False).Vh[0]).abs()
        assert (crafted == known[reach.argmax() if len(known) > 2 else 0]).all()


@pytest.mark.parametrize("kind", [MinMax, MinSum])
def test_honest_0_and_200_allow_a_step_of_100(kind):
    assert against(kind(against="sign"), [[0], [200]]) == [0]
    assert against(kind(against="sign", gain=0.25), [[0], [200]]) == [75]


@both_kinds_of_knowledge
@pytest.mark.parametrize("direction", ["deviation", "mean", "sign"])
@pytest.mark.parametrize(("kind", "total"), [(MinMax, torch.amax), (MinSum, torch.sum)])
def test_the_closed_forms_agree_with_bisection(kind, total, direction, knows):
    for known, crafted in episodes(kind(against=direction, knows=knows), knows):
        mean, deviation = known.mean(dim=0), known.std(dim=0, correction=0)
        p = -{"deviation": deviation, "mean": mean, "sign": mean.sign()}[direction]
        bound = max(total((known - x).square().sum(dim=1)) for x in known)
        low, high = 0, 64
        for _ in range(36):
            g = (low + high) / 2
            within = total((known - mean - g * p).square().sum(dim=1)) <= bound
            low, high = (g, high) if within else (low, g)
        assert_close(crafted, mean + low * p)


def plain_fang_krum(known, m, f):
    signs, n = known.mean(dim=0).sign(), len(known) + m
    closest = min(sum(sorted((known - x).norm(dim=1))[1 : len(known) - 1]) for x in known)
    size = (closest / max(n - 2 * m - 1, 1) + known.norm(dim=1).max()) / signs.norm()
    for _ in range(15):
        if m == 10 or krum_picks(-size * signs, torch.cat([known, -size * signs.expand(m, -1)]), f):
            break
        size = size / 2
    return -size * signs


def krum_picks(crafted, updates, f):
    knobs = {"f": np.array([f]), "keep": np.array([1])}
    return torch.equal(Krum().aggregate(updates[None], knobs, None)[0], crafted)


@both_kinds_of_knowledge
@pytest.mark.parametrize("f", [0, 2, 3])
def test_fang_halves_until_the_real_krum_picks_it(f, knows):
    for known, crafted in episodes(FangKrum(f=f, knows=knows), knows):
        expected = plain_fang_krum(known, len(crafted), f).expand_as(crafted)
        torch.testing.assert_close(crafted, expected, rtol=1e-4, atol=0)


def test_krum_picks_fangs_update_in_the_round_itself_but_not_twice_that():
    for gain in (1, 2):
        for episode, crafted in list(enumerate(sent(FangKrum(gain=gain), NOW, UPDATES)))[1:4]:
            updates = UPDATES[episode].clone()
            updates[NOW.malicious[episode]] = crafted
            assert krum_picks(crafted[0], updates, f=2) == (gain == 1)


@both_kinds_of_knowledge
def test_fang_is_uniform_beyond_the_extreme_opposite_the_mean(knows):
    factors, shares = np.linspace(2, 5, 10), []
    attacks = [FangMedian(factor=b, knows=knows) for b in factors]
    for b, (known, crafted) in zip(factors, episodes(attacks, knows), strict=True):
        least, most, rising = known.amin(dim=0), known.amax(dim=0), known.mean(dim=0) > 0
        below = torch.where(least > 0, least / b, least * b)
        above = torch.where(most > 0, most * b, most / b)
        near, far = torch.where(rising, least, most), torch.where(rising, below, above)
        assert (crafted[:, near == 0] == 0).all()
        shares.append(((crafted - near) / (far - near))[:, near != 0].ravel())
    shares = torch.cat(shares)
    assert -1e-5 < shares.min() < shares.max() < 1 + 1e-5
    assert stats.kstest(shares, "uniform").pvalue > 0.01
