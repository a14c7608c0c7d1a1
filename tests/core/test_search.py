"""The search for a worst case, on a game whose every payoff is known."""

from collections import Counter

import pytest
import torch
from toy_games import ATTACKER, DEFENDER, Table, always
from toy_runs import run, toy_experiment
from toy_siege import GATES, Crowd, Hit, Ram, Siege, gate_of, hit

from double_oracle.core.mixture import Mixture
from double_oracle.core.oracle import Oracle, Response
from double_oracle.core.population import Entry
from double_oracle.evaluation.audit import audit
from double_oracle.evaluation.evaluate import evaluate
from double_oracle.evaluation.search import AttackSearch
from double_oracle.executors import open_executor
from double_oracle.games.matrix import Matrix, RockPaperScissors
from double_oracle.psro.experiment import Suite
from double_oracle.psro.jobs import Play, Train
from double_oracle.psro.responses import RunState
from double_oracle.psro.runner import JobRunner
from double_oracle.reporting.commands.audits import overview
from double_oracle.results.record import Curve, ThreatModel
from double_oracle.runs.forecast import forecast, forecast_audit
from double_oracle.store.saved import SavedRun
from double_oracle.strategies import TD3, BestResponse, ConstantSearch


def siege(game=None, **settings):
    search = ConstantSearch(points=40)
    usual = {"defender": None, "attacker": search, "tuner": search, "suite": Suite(), "epochs": 1}
    return toy_experiment(game or Siege(), **(usual | settings))


def runner_for(game):
    return JobRunner(game=game, executor=open_executor(game, 1), progress=lambda *_: None)


def audited(experiment):
    (defence,) = experiment.game.opening(DEFENDER)
    entry = Entry(side=DEFENDER, name="wall", strategy=defence)
    return audit(experiment, runner_for(experiment.game), entry)[0]


def codes(found):
    return [x.code for x in found.warnings]


@pytest.fixture
def jobs(monkeypatch):
    """Every job that is run, with the name of its stage."""
    seen, real = [], JobRunner.run
    monkeypatch.setattr(
        JobRunner,
        "run",
        lambda self, stage, batch: (
            seen.extend((stage, x) for x in batch) or real(self, stage, batch)
        ),
    )
    return seen


def test_an_audit_tries_every_source_and_reports_the_worst():
    found = audited(siege())
    means = {
        (attack, form): x.payoff.mean
        for attack, forms in found.attacks.items()
        for form, x in forms.items()
    }
    expected = {
        ("idle", "usual"): 1,
        ("blind", "usual"): 0.85,
        ("blind", "tuned"): 0.7,
        ("aimed", "fitted"): 0.75,
        ("aimed", "tuned"): 0.4,
        ("lever", "learned"): 0.9,
    }
    assert means == pytest.approx(expected, abs=0.025)
    assert found.worst_case == found.attacks["aimed"]["tuned"]
    assert found.usual_worst == found.attacks["blind"]["usual"]
    assert found.floor.mean == pytest.approx(0.2, abs=0.005)
    assert (found.suite, found.warnings) == ("siege-1", ())
    assert found.threat_model == ThreatModel(facts={"gate": 1}, not_tried=("ladders",))
    assert sorted(found.episodes.values()) == [8, 21, 21, 128, 128, 128]


@pytest.mark.parametrize("columns", [None, ((3, 0, 0), (0, 1, 0), (0, 0, 2))])
def test_only_a_general_sum_audit_calls_its_attacker_hostile(columns):
    found = audited(toy_experiment(Table(columns=columns, noise=0.1)))
    assert ("purely hostile" in overview([found], "payoff").note) == (columns is not None)


def test_a_run_an_audit_and_an_evaluation_agree(tmp_path):
    experiment = siege()
    final, saved = (
        run(tmp_path / "run", experiment).final,
        SavedRun(tmp_path / "run", trust=False),
    )
    found = audited(experiment)
    assert (final.opening.worst_case, final.floor) == (found.worst_case, found.floor)
    assert final.suite == found.suite

    state = RunState(
        experiment=experiment.replace(seed=1),
        runner=runner_for(experiment.game),
        record=saved.record,
        population=saved.population,
    )
    again = evaluate(state, []).final
    assert again.opening.worst_case.payoff.mean == pytest.approx(0.4, abs=0.025)
    assert again.opening.worst_case != final.opening.worst_case


def test_only_the_learned_and_the_worst_attackers_are_saved(tmp_path):
    run(tmp_path / "run", siege())
    saved = SavedRun(tmp_path / "run", trust=False).challengers
    assert [x.name for x in saved] == ["lever-0.1", "aimed-0.59"]


def test_an_equilibrium_that_is_the_opening_defence_is_searched_once(tmp_path, jobs):
    final = run(tmp_path / "run", siege()).final
    assert final.equilibrium.worst_case == final.opening.worst_case
    assert [x.name for _, x in jobs if isinstance(x, Train)] == [
        f"the {attack} attack against the opening defence"
        for attack in ("learned lever", "tuned aimed", "tuned blind")
    ]
    assert max(len(x.episodes) for stage, x in jobs if "final" in stage and type(x) is Play) == 8


class OtherGate(Oracle, kind="ToyOtherGate"):
    def respond(self, request):
        return Response(strategy=always(0, GATES), curves={})


class Besieged(Siege, kind="ToyBesieged"):
    def opening(self, side):
        return super().opening(side) if side is DEFENDER else [self.scripted_attacks()[1].usual]


def test_each_defence_meets_the_attacks_that_are_fitted_to_it(tmp_path, jobs):
    experiment = siege(Besieged(), defender=OtherGate(), attacker=None, epochs=2)
    final = run(tmp_path / "run", experiment).final
    for result, gate in ((final.opening, 1), (final.equilibrium, 0)):
        assert result.worst_case.payoff.mean == pytest.approx(0.4, abs=0.025)
        assert result.threat_model.facts == {"gate": gate}
    aimed = Counter(
        gate_of(x.players[DEFENDER]) == x.players[ATTACKER].control.gate
        for _, x in jobs
        if type(x) is Play and x.players[ATTACKER].control.name == "aimed"
    )
    assert aimed.keys() == {True}
    assert codes(final.equilibrium) == ["far_from_value"]


class Aiming(Oracle, kind="ToyAiming"):
    """Supports no named control. Its checkpoints rise to `last`."""

    last: float = -0.45

    def respond(self, request):
        assert request.control is None
        strategy = hit(Ram(name="mine", most=1).against(request.opponent), 0.6)
        curve = Curve.of({0: -0.9, 1: -0.45, 2: self.last})
        return Response(strategy=strategy, curves={"checkpoints": curve})


def test_without_a_suite_a_run_tries_only_its_learner_and_says_so(tmp_path, jobs):
    final = run(tmp_path / "run", siege(suite=None, attacker=Aiming())).final
    assert final.suite == "basic-1"
    assert codes(final.opening) == ["suite_not_tried"]
    assert "Experiment.suite=@Suite()" in final.opening.warnings[0].message
    assert "the game's scripted, tuned and fitted attacks" in final.opening.threat_model.not_tried
    assert final.floor.mean == pytest.approx(0.2, abs=0.005)
    assert list(dict.fromkeys(stage for stage, _ in jobs if stage.startswith("final"))) == [
        "final: training new attackers",
        "final: trying every attacker",
        "final: choosing the worst attackers",
        "final: measuring held-out episodes",
        "final: measuring the floor",
    ]
    assert audited(siege(suite=None)).suite == "siege-1"


@pytest.mark.parametrize(
    ("settings", "left_out"),
    [
        ({"tuner": None}, ["tuned strengths (Experiment.tuner is None)"]),
        ({"attacker": None}, ["learned attackers (Experiment.attacker is None)"]),
        ({"suite": Suite(first_episodes=2)}, []),
        ({"suite": Suite(promise=0.9)}, []),
        ({"suite": Suite(most_episodes=8)}, []),
        ({"cell_episodes": 4, "trial_episodes": 4}, []),
    ],
)
def test_a_search_that_is_less_than_its_suite_says_so(settings, left_out):
    found = audited(siege(**settings))
    assert found.suite == "siege-1-reduced"
    assert found.threat_model.not_tried == ("ladders", *left_out)


@pytest.mark.parametrize(
    ("most", "promise", "stops"), [(0.05, 0.33, True), (0.05, 0, False), (0.15, 0.33, False)]
)
@pytest.mark.parametrize("oracle", [ConstantSearch(), TD3(steps=16, checkpoints=1)])
def test_only_a_learner_without_promise_stops_early(most, promise, stops, oracle):
    """The leader of the untrained attacks does the harm 0.25, and the lever at most `most`."""
    game = Siege(learnable=(Ram(name="lever", most=most),))
    experiment = siege(game, attacker=oracle, tuner=None, suite=Suite(promise=promise))
    search = AttackSearch(
        experiment=experiment, runner=runner_for(game), suite=experiment.suite, stage="final"
    )
    wall = Mixture.of(DEFENDER, game.opening(DEFENDER), [1])
    found = search.run({"wall": wall}, []).defences["wall"]
    (curves,) = found.lineup.curves.values()
    assert all(len(x.steps) == 1 for x in curves.values()) == stops
    named = found.threat_model.not_tried[-1].endswith("did little harm (lever)")
    assert named == (stops and isinstance(oracle, TD3))
    assert min(abs(x - (1 - most)) for x in found.means) < 0.015


def test_each_supported_control_gets_a_learner_and_the_others_are_named():
    controls = Ram(name="a", most=0.1), Ram(name="b", most=0.2), Crowd(name="mob", most=1, gate=0)
    found = audited(siege(Siege(learnable=controls)))
    assert [name for name, forms in found.attacks.items() if "learned" in forms] == ["a", "b"]
    assert found.threat_model.not_tried[-1].endswith("ConstantSearch cannot play (mob)")


@pytest.mark.parametrize(
    ("game", "settings", "expected"),
    [
        (Siege(shelter=0.7), {}, ["no_better_than_floor"]),
        (Siege(gate=2, shelter=0.2), {"attacker": None}, ["no_better_than_floor", "no_effect"]),
        (Siege(unlucky=0.5), {}, ["not_the_worst"]),
        (Siege(aimed=0.5), {}, ["strength_at_limit"]),
        (Siege(), {"attacker": Aiming(last=-0.3)}, ["still_improving"]),
        (Siege(), {"attacker": Aiming()}, []),
        (Siege(blind=1, aimed=0.2), {}, ["less_knowledge_did_more", "black_box_did_more"]),
    ],
)
def test_the_search_raises_each_warning(game, settings, expected):
    assert codes(audited(siege(game, **settings))) == expected


def test_a_game_without_attacks_of_its_own_gets_the_generic_suite(tmp_path):
    final = run(tmp_path / "run", toy_experiment(Table(noise=0.1), suite=Suite())).final
    assert (final.suite, final.floor, final.stability) == ("generic-1", None, {})
    assert final.opening.worst_case.payoff.mean == pytest.approx(-1, abs=0.03)
    assert final.equilibrium.worst_case.payoff.mean == pytest.approx(0, abs=0.03)
    assert codes(final.equilibrium) == []


@pytest.mark.parametrize(("epochs", "expected"), [(1, ["far_from_value"]), (10, [])])
def test_an_exact_game_is_warned_only_of_an_unfinished_run(tmp_path, epochs, expected):
    oracles = {"defender": BestResponse(), "attacker": BestResponse()}
    game = Matrix(source=RockPaperScissors())
    experiment = toy_experiment(game, suite=Suite(finalists=1), epochs=epochs, **oracles)
    final = run(tmp_path / "run", experiment).final
    assert (final.suite, codes(final.equilibrium)) == ("generic-1", expected)


def test_the_forecast_counts_the_suites_steps_and_a_fitted_attacks_pace(monkeypatch, jobs):
    """The clock counts steps: one second for each episode, or ten with the fitted attack."""
    clock, real = [0.0], Ram.apply

    def start(self, luck):
        def policy(view):
            clock[0] += len(luck) * (10 if self.control.name == "aimed" else 1)
            return real(self.control, torch.tensor(self.choice).expand(len(luck), 1, 1))

        return policy

    monkeypatch.setattr(Hit, "start", start)
    monkeypatch.setattr("double_oracle.runs.forecast.time.process_time", lambda: clock[0])
    experiment = siege(attacker=None, tuner=None)
    expected = forecast_audit(experiment, workers=1, defences=1)
    assert forecast(experiment.replace(suite=None), 1) < forecast(experiment, 1) < expected
    assert expected < forecast_audit(experiment, workers=1, defences=1, detail="full")
    clock[0] = 0
    audited(experiment)
    assert expected / 2 < clock[0] < 1.2 * expected
