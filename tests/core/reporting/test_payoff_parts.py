"""The intervals of measures, the parts of a payoff and the pictures of a game, in every view."""

import base64
import csv
import io
import json
from unittest import mock

import numpy as np
import pytest
import toy_parts as toy
import toy_records
from scipy import stats
from toy_games import ATTACKER, DEFENDER
from toy_parts import Tradeoff, named
from toy_runs import run, toy_experiment

import double_oracle as do
from double_oracle.base.luck import derive
from double_oracle.cli import main
from double_oracle.core.population import Entry
from double_oracle.core.simulation import simulate
from double_oracle.evaluation.matchups import MatchupEvaluator
from double_oracle.executors import open_executor
from double_oracle.games.matrix import Matrix
from double_oracle.psro.experiment import Suite
from double_oracle.psro.runner import JobRunner
from double_oracle.reporting import exports, tables
from double_oracle.reporting.figures import drawing, run_figures, trade_figure
from double_oracle.reporting.html import sections, writing
from double_oracle.reporting.html.page import Chart, Paragraph, Still
from double_oracle.reporting.studies import study_tables
from double_oracle.reporting.studies.results import Group, tidy
from double_oracle.reporting.tensorboard import markdown, tags
from double_oracle.reporting.terminal.display import Terminal
from double_oracle.runs import driver
from double_oracle.runs.driver import stills
from double_oracle.store.manifest import read_run
from double_oracle.store.study_plan import Point
from double_oracle.store.summary import summarise

CONFIG = """
Experiment.game = @ToyTradeoff()
Experiment.defender = None
Experiment.attacker = @ConstantSearch()
"""


def experiment(game=None, **settings):
    usual = {"defender": None, "attacker": None, "epochs": 1, "suite": Suite()}
    return toy_experiment(game or Tradeoff(), **(usual | settings))


def near(value):
    return pytest.approx(value, abs=0.02)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("parts") / "run"
    with mock.patch.object(driver, "stills", stills):
        run(path, experiment())
    return path


@pytest.fixture(scope="module")
def record(folder):
    return read_run(folder)


def printed(*shown):
    stream = io.StringIO()
    for table in shown:
        Terminal(stream).table(table)
    return stream.getvalue()


def figures(text, start):
    """The means on the last line that begins with these words. Each must have a margin."""
    assert all(len(x) <= 80 and "…" not in x for x in text.splitlines() if "/" not in x)
    lines = (x.split() for x in text.splitlines())
    words = [x for x in lines if x[: len(start.split())] == start.split() and "±" in "".join(x)][-1]
    return [float(words[i - 1]) for i, x in enumerate(words) if x.startswith("±")]


def rows(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


@pytest.mark.parametrize("weights", [(1.0,), (0.75, 0.25)])
def test_a_measures_interval_is_stratified_by_the_defences_members(weights):
    game, attacker = Tradeoff(), named("model-replacement")
    members = [named(x) for x in toy.RULES[: len(weights)]]
    with open_executor(game, 1) as executor:
        evaluator = MatchupEvaluator(
            experiment=experiment(final_episodes=32),
            runner=JobRunner(game=game, executor=executor, progress=lambda *_: None),
            defences={"it": do.Mixture.of(DEFENDER, members, weights)},
            occasion=0,
            stage="",
        )
        pair = "it", Entry(side=ATTACKER, name="a", strategy=attacker)
        found = evaluator.report({pair: 32})[pair].matchup.outcomes["attack success"]
    episodes = [range(32)] if len(weights) == 1 else [range(24), range(24, 32)]
    strata = [
        simulate(game, {DEFENDER: x, ATTACKER: attacker}, do.Luck(derive(0, "report", 0), numbers))
        for x, numbers in zip(members, episodes, strict=True)
    ]
    scaled = [w * x.outcomes["attack success"] for w, x in zip(weights, strata, strict=True)]
    if len(weights) == 1:
        test = stats.ttest_1samp(scaled[0], 0)
    else:
        test = stats.ttest_ind(scaled[0], -scaled[1], equal_var=False)
    assert (found.low, found.high) == pytest.approx(tuple(test.confidence_interval()))


def test_the_summary_has_each_measures_interval_and_the_floors(record):
    summary = json.loads(json.dumps(summarise(record)))
    opening = summary["final"]["opening"]
    for case, success in (("unattacked", 0), ("worst_case", 1)):
        found = opening["measure_intervals"][case]
        assert {x: y["mean"] for x, y in found.items()} == pytest.approx(opening["measures"][case])
        assert found["attack success"]["mean"] == near(success)
        margin = found["accuracy"]["high"] - found["accuracy"]["mean"]
        assert margin == pytest.approx(1.98 * toy.NOISE / 128**0.5, rel=0.2)
    assert summary["payoff_parts"] == list(toy.PARTS)
    assert [summary["floor_measures"][x]["mean"] for x in toy.PARTS] == near([0.5, 0.1])
    assert summary["floor_attacker"]["name"] == "trigger-only"


def test_the_answer_has_both_parts_in_every_format(record):
    text = printed(tables.answer(record, record.final))
    assert figures(text, "opening (mean) none") == near([0.95, 0.95, 0])
    assert figures(text, "opening (mean) worst") == near([-0.05, 0.95, 1])
    assert figures(text, "equilibrium worst") == near([0.5, 0.85, 0.35])
    assert figures(text, "floor trigger-only") == near([0.4, 0.5, 0.1])
    table = tables.answer(record, record.final)
    floor = rows(exports.table_as_csv(table))[-1]
    success = record.final.floor_result.matchup.outcomes["attack success"]
    assert float(floor["Attack success, low"]) == success.low
    assert rb"0.500\,{\scriptsize\ensuremath{\pm}0.002}" in exports.as_latex(table).splitlines()[-4]
    assert "| Accuracy | Attack success |" in markdown.final(record, record.final)
    values = {x.tag: x.simple_value for x in tags.final_scalars(record.final)}
    assert values["verdict_parts/floor/attack success_high"] == pytest.approx(success.high)
    assert values["verdict_parts/opening_worst_case/accuracy"] == near(0.95)


def test_last_measures_that_do_not_fit_the_terminal_go_on_below(record):
    text = printed(tables.last_measures(record.final, narrow=True))
    first, second = text.strip().split("\n\n")
    assert figures(first, "attack success") == near([0, 1, 0, 0.35])
    assert figures(second, "attack success") == near([0.1])


def test_a_run_saved_without_intervals_shows_plain_measures():
    final = toy_records.final()
    for x in (final.opening.worst_case, final.equilibrium.worst_case):
        x.measures["loss"] = np.array([2.0])
    table = tables.last_measures(final, narrow=True)
    assert table.rows == [
        ("accuracy", "0.900", "0.125", "0.875", "0.700"),
        ("loss", "", "2.000", "", "2.000"),
    ]
    assert table.note == ""


@pytest.mark.parametrize(("meets", "attack"), [("trigger-only",) * 2, ("no-attack", "any")])
def test_only_a_floor_without_attack_is_said_to_hold_against_any(meets, attack, tmp_path):
    made = run(tmp_path / "run", experiment(Tradeoff(floor_meets=meets, parts=()), suite=None))
    table, groups = tables.answer(made, made.final), [Group(Point.of(1, {}, [0]), [made])]
    assert table.header == ("Defence", "Attack", "Mean [95% interval]")
    assert table.rows[-1][:2] == ("floor", attack)
    lead = next(x.text for x in sections.run_blocks(made) if isinstance(x, Paragraph))
    (warning,) = (x.message for x in made.final.opening.warnings if "floor" in x.code)
    for text in lead, printed(study_tables.floors(groups)), warning:
        assert ("against trigger-only" in text) == (attack != "any")
        assert ("no attack can lower" in text or "everything" in text) == (attack == "any")


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        (("accuracy", "success"), "names 'success', which is no measure.*'attack success'"),
        (("accuracy", "accuracy"), "different measures"),
    ],
)
def test_parts_that_are_no_measures_are_refused_by_the_check_and_by_a_run(parts, words, tmp_path):
    do.check_game(Tradeoff())
    with pytest.raises(do.UserError, match=words):
        do.check_game(Tradeoff(parts=parts))
    with pytest.raises(do.UserError, match=words):
        run(tmp_path / "run", experiment(Tradeoff(parts=parts)))


def test_an_exact_game_has_no_parts(monkeypatch):
    game = do.load_config("matrix").game
    monkeypatch.setattr(Matrix, "payoff_parts", ("wins",))
    with pytest.raises(do.UserError, match="empty in an exact game"):
        do.play(game, *(game.opening(side)[0] for side in do.Side))


@pytest.fixture
def command(elsewhere, capsys):
    (elsewhere / "toy.gin").write_text(CONFIG)

    def call(*words):
        assert main([*words, "--workers=1", "--out=out"]) == 0
        return capsys.readouterr().out

    return call


def test_an_audit_shows_and_saves_both_parts(command, elsewhere):
    text = command("audit", "--config=toy.gin", "--set=Experiment.attacker=None")
    assert figures(text, "model-replacement usual") == near([0.3, 0.8, 0.5])
    assert figures(text, "clipped-median none") == near([0.9, 0.9, 0])
    assert figures(text, "worst found") == near([0.3, 0.8, 0.5])
    assert figures(text, "floor trigger-only") == near([0.4, 0.5, 0.1])
    data = json.loads((elsewhere / "out/audit.json").read_text())
    worst = data["defences"][1]["worst_case"]["measures"]["attack success"]
    assert (worst["mean"], data["floor_measures"]["accuracy"]["mean"]) == near((0.6, 0.5))
    row = [x for x in rows((elsewhere / "out/audit.csv").read_bytes()) if x["worst"] == "True"][1]
    assert list(row)[8:11] == ["description", "suite", "accuracy/mean"]
    assert {end: float(row[f"attack success/{end}"]) for end in worst} == worst


def test_evaluate_shows_and_saves_both_parts(command, folder, elsewhere):
    text = command("evaluate", str(folder))
    assert figures(text, "equilibrium worst") == near([0.5, 0.85, 0.35])
    lines = [x.split() for x in text.splitlines() if x.startswith("  its attack success")]
    assert [float(x[i]) for x in lines for i in (3, 6)] == near([0.35, 0.35, 0.1, 0.1])
    (data,) = json.loads((elsewhere / "out/evaluation.json").read_text())["runs"]
    assert data["recommended"]["measure_intervals"]["worst_case"]["accuracy"]["low"] == near(0.85)


def test_respond_shows_both_parts(command, folder):
    against = min(folder.glob("strategies/defender/*.pkl"))
    text = command("respond", "--config=toy.gin", "--side=attacker", f"--against={against}")
    assert figures(text, "mean the response") == near([0.05, 0.95, 1])


def test_a_study_has_both_parts_with_intervals_over_its_seeds(record, tmp_path):
    records = [record, run(tmp_path / "run", experiment(seed=1))]
    groups = [Group(Point.of(1, {"Toy.size": "3"}, [0, 1]), records)]
    text = printed(study_tables.answer(groups, narrow=True), study_tables.floors(groups))
    assert figures(text, "3 2 opening") == near([-0.05, 0.95, 1])
    assert figures(text, "3 2 floor") == near([0.4, 0.5, 0.1])
    results = {x["figure"]: x for x in rows(exports.as_csv(tidy(groups)))}
    seeds = [x.final.floor_result.matchup.outcomes["accuracy"].mean for x in records]
    low = stats.ttest_1samp(seeds, 0).confidence_interval().low
    assert float(results["floor/accuracy"]["low"]) == pytest.approx(low)
    table = {x["Defence"]: x for x in rows(exports.table_as_csv(study_tables.answer(groups)))}
    assert float(table["floor"]["Accuracy, low"]) == pytest.approx(low)
    assert float(table["worst case gained"]["Attack success"]) == near(-0.65)
    assert len(study_tables.parts_by_run(groups).rows) == 12


def test_the_trade_has_each_strategy_at_its_worst_and_the_held_out_defences(record):
    with drawing.style():
        axes = trade_figure.trade(record, record.final, enlarged=False).axes[0]
    assert (axes.get_ylabel(), axes.get_xlabel()) == toy.PARTS
    dots, *others = (x for x in axes.lines if not x.get_label().startswith("_"))
    assert "validation" in dots.get_label()
    assert np.array(sorted(dots.get_xydata().tolist())) == near(
        np.array([[0.5, 0.8], [0.6, 0.9], [1, 0.95]])
    )
    assert {x.get_label(): x.get_xydata()[0].tolist() for x in others} == {
        "opening": near([1, 0.95]),
        "equilibrium": near([0.35, 0.85]),
        "floor": near([0.1, 0.5]),
    }
    success = record.final.opening.worst_case.outcomes["attack success"]
    assert list(axes.lines[1].get_xdata()[:2]) == [success.low, success.high]
    assert {x.get_text() for x in axes.texts} >= {"mean", "clipped-median"}


def test_the_report_shows_both_parts_by_step_and_the_trade_unfolded(record):
    names = [x.name for x in sections.run_blocks(record) if isinstance(x, Chart | Still)]
    assert names[:5] == ["answer", "game-1", "measure-1", "measure-2", "trade"]
    assert "measure-3" not in names


def test_the_games_still_of_the_final_answer_is_saved_and_shown(record, tmp_path):
    worst = named(record.final.equilibrium.worst_case.attacker.name)
    players = {
        DEFENDER: do.Mixture.of(DEFENDER, [named("clipped-median")], [1]),
        ATTACKER: do.Mixture.of(ATTACKER, [worst], [1]),
    }
    assert record.final.pictures == stills(experiment(), players)
    ((name, png),) = record.final.pictures.items()
    assert (name, png[:4]) == ("trigger", b"\x89PNG")
    shown = {x.tag: x.image for x in tags.final_pictures(record, record.final)}
    assert "1_overview/0_verdict_trade" in shown
    image = shown["1_overview/8_game_verdict/trigger"]
    assert (image.width, image.encoded_image_string) == (720, png)
    blocks, files = [x for x in sections.run_blocks(record) if isinstance(x, Still)], {}
    ((html, _),) = writing._rendered(blocks, files, prefix="", stamp="")
    assert files == {"figures/game-1.png": png}
    assert f"data:image/png;base64,{base64.b64encode(png).decode()}" in html


def test_a_long_payoff_name_is_whole_and_the_floor_crosses_no_words(record):
    with drawing.style():
        answer, value = run_figures.answer(record, record.final), run_figures.value(record)
        answer.draw_without_rendering()
        assert record.payoff_name in answer.axes[-1].get_xlabel()
        assert record.payoff_name in value.axes[0].get_title("left")
        for axes in answer.axes:
            (line,) = (x for x in axes.lines if x.get_linestyle() == "--")
            pieces = axes.transData.transform(line.get_xydata()).reshape(-1, 3, 2)[:, :2, 1]
            for box in (x.get_window_extent() for x in axes.texts):
                assert all(x.max() <= box.y0 or x.min() >= box.y1 for x in pieces)
