import numpy as np
import pytest
from scipy.stats import hypergeom

import double_oracle as do
from double_oracle.base.luck import Luck
from double_oracle.core.mixture import Mixture
from double_oracle.games.federated import Always, AtRandom, Federated, Menu, attacks, custom, rules

GAME = Federated()


def facts(rule, game=GAME):
    return game.threat_model(rule if isinstance(rule, do.Strategy) else Always(tactic=rule)).facts


@pytest.mark.parametrize(("fixed", "malicious"), [(0, 20), (2, 20), (10, 20), (5, 95)])
def test_exactly_so_many_attackers_sit_in_random_places(fixed, malicious):
    game = Federated(malicious_per_round=fixed, malicious=malicious)
    now = game.start(Luck(0, range(500))).round
    assert (now.malicious.sum(axis=1) == fixed).all()
    assert all(len(set(x)) == 10 for x in now.clients.tolist())
    assert now.malicious.mean(axis=0) == pytest.approx(np.full(10, fixed / 10), abs=0.07)
    drawn = malicious * (fixed > 0) + (100 - malicious) * (fixed < 10)
    assert len(np.unique(now.clients)) == drawn


@pytest.mark.parametrize(
    ("settings", "holds"),
    [
        ({"malicious_per_round": 11}, "0 to 10"),
        ({"malicious_per_round": 4, "malicious": 3}, "0 to 3"),
        ({"malicious_per_round": 2, "malicious": 95}, "5 to 10"),
    ],
)
def test_an_impossible_number_of_attackers_is_refused(settings, holds):
    with pytest.raises(do.UserError, match=f"malicious_per_round.*holds {holds}"):
        Federated(**settings)


@pytest.mark.parametrize(
    ("rule", "f"),
    [
        (rules.Clipped(rule=rules.Krum(f=3)), 3),
        (rules.TrimmedMean(), 2),
        (rules.Median(), 4),
        (rules.Bucketing(rule=rules.Median()), 2),
        (rules.NearestNeighbourMixing(f=1, rule=rules.FLTrust()), 1),
        (AtRandom(menu=Menu(tactics=[rules.Krum(), rules.Median()], values={"f": [1, 3]})), 1),
        (
            Mixture.of(
                do.Side.DEFENDER,
                [Always(tactic=rules.Median()), Always(tactic=rules.Krum())],
                [0.9, 0.1],
            ),
            2,
        ),
    ],
)
def test_the_share_of_rounds_above_f_is_hypergeometric(rule, f):
    found = facts(rule)
    assert (found["f"], found["attackers_per_round"], found["sampling"]) == (f, 2, "random")
    assert found["share_above_f"] == pytest.approx(hypergeom.sf(f, 100, 20, 10))


def test_a_fixed_number_is_always_or_never_above_f():
    game = Federated(malicious_per_round=2)
    assert [facts(rules.Krum(f=f), game)["share_above_f"] for f in (1, 2)] == [1, 0]
    assert "exactly 2 are malicious" in game.threat_model(game.floor()).description


def test_a_rule_without_an_f_has_no_share():
    assert facts(rules.FLTrust())["share_above_f"] is None


def test_no_attack_moves_the_floor():
    game = Federated(rounds=40)
    calm, attacked = (
        do.play(game, game.floor(), x, episodes=2)["defender"]
        for x in (game.passive(), Always(tactic=attacks.GaussianNoise(sigma=1e20)))
    )
    assert calm == attacked
    assert calm.mean > 0.5


def test_the_standard_suite_changes_only_with_its_name():
    def built_in(found):
        return [x for x in found if type(x.usual.tactic).__module__.startswith(attacks.__name__)]

    assert GAME.suite_name == "standard-1"
    assert Federated(audit_attacks=[attacks.IPM()]).suite_name == "custom"
    scripted = built_in(GAME.scripted_attacks())
    assert " ".join(x.usual.label for x in scripted) == (
        "min-max min-max-along min-sum min-sum-along-smallest gaussian-noise fang-krum fang-median "
        "fang-median-deviations label-flip mimic mimic-fixed mpaf poisoned-fl reversal "
        "explicit-boosting no-attack sign-flip ipm alie trust-aligned"
    )
    fitted = {x.usual.label: x.usual.tactic for x in built_in(GAME.fitted_attacks(GAME.floor()))}
    assert fitted["planner"].replace(assumes=None) == attacks.Planner(
        horizon=100, sweeps=8, renewal=4, step=0.4
    )
    assert len(fitted) == 13
    assert fitted.pop("undercover").replace(assumes=None) == attacks.Undercover(
        horizon=15, renewal=4, payload=0.95, trust=0.5, noise=0.5, length=1.0
    )
    assert sum(name.startswith("tailored") for name in fitted) == 6
    assert {name: (*x.knobs.values(), x.fit) for name, x in fitted.items() if x.knobs} == {
        "look-ahead": (15, 1, 100, 0.04, "search"),
        "look-ahead-far": (25, 2, 100, 0.1, "search"),
        "look-ahead-loss": (15, 2, 100, 0.04, "search"),
        "look-ahead-gradient": (15, 2, 100, 0.04, "gradient"),
        "look-ahead-own": (15, 2, 100, 0.04, "search"),
    }


@pytest.mark.parametrize("config", ["fl_mixed.gin", "fl_krum.gin", "fl_fltrust.gin", "fed_rl.gin"])
def test_one_binding_limits_every_attacker_of_a_shipped_config(config):
    informed, game = (
        do.load_config(config, bindings=[f"Federated.knowledge='{x}'"]).game for x in ("all", "own")
    )

    def attackers(game):
        suite = (*game.scripted_attacks(), *game.fitted_attacks(game.floor()))
        side = do.Side.ATTACKER
        return [*game.opening(side), *game.controls(side), *(x.usual for x in suite)]

    assert any(informed.traits(x).informed for x in attackers(informed))
    assert not any(game.traits(x).informed for x in attackers(game))
    assert len(game.opening(do.Side.ATTACKER)) == len(informed.opening(do.Side.ATTACKER))


def test_limited_attacks_keep_their_other_settings():
    ipm, limited = attacks.IPM(epsilon=3), attacks.IPM(epsilon=3, knows="own")
    game = Federated(
        knowledge="own", limit_attacks=True, yardstick_attacks=[ipm], audit_attacks=[ipm]
    )
    assert game.yardsticks(do.Side.ATTACKER) == [Always(tactic=limited)]
    assert game.scripted_attacks()[-1].usual == Always(tactic=limited)
    with pytest.raises(do.UserError, match="knowledge = 'own'"):
        game.check(do.Side.ATTACKER, Always(tactic=ipm))


@custom.rule
def drops_a_share(updates, f=0.2, assumed_attackers=2):
    return updates.mean(dim=0)


@custom.attack
def sends_the_mean(known, m, forms=1):
    return known.mean(dim=0)


def test_it_claims_no_f_that_a_rule_lacks():
    assert facts(drops_a_share())["f"] is None
    members = [Always(tactic=x) for x in (rules.Mean(), rules.Median())]
    text = GAME.threat_model(Mixture.of(do.Side.DEFENDER, members, [0.9, 0.1])).description
    assert "The lowest f among its rules that have one is 4 attackers a round, and" in text


def test_it_names_the_imported_attacks():
    text = GAME.threat_model(GAME.floor()).description
    assert "The suite includes these imported attacks: sends_the_mean." in text
    assert "sends_the_mean" in GAME.threat_model(GAME.floor()).facts["imported_attacks"]
    listed = Federated(audit_attacks=[attacks.IPM()])
    assert "imported" not in repr(listed.threat_model(GAME.floor()))


def test_the_setting_accounts_for_all_five_thousand_digits_and_for_momentum():
    assert Federated(momentum=0.9).describe_setting() == (
        "An episode is one federated training of 100 rounds. It trains an MLP with 32 hidden units "
        "on MNIST digits pooled to 14 by 14 pixels, of which 3,600 examples are split iid among "
        "the clients. In a round a client takes one SGD step on 32 examples, at a learning rate of "
        "0.2. An honest client sends a running average of its updates, with a momentum of 0.9. "
        "The server holds a root set of 100 examples. Another 300 are validation data, and "
        "held-out episodes are measured on 1,000 test examples."
    )
    assert "momentum" not in Federated().describe_setting()


def test_a_basic_search_does_not_claim_to_have_tried_the_imported_attacks(tmp_path):
    game = Federated(rounds=2)
    experiment = do.Experiment(
        game=game, defender=None, attacker=None, suite=None, epochs=1, final_episodes=2
    )
    stated = do.Run.create(tmp_path / "run", experiment).finish(workers=1)["threat_model"]
    assert "The suite includes these imported attacks: sends_the_mean." in stated["description"]
    assert "tried" not in stated["description"]
    assert "the game's scripted, tuned and fitted attacks" in stated["not_tried"]
