"""The suite, the floor, the threat model, the warnings and general-sum answers, in every view."""

import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest
import toy_records as toy

from double_oracle.base.sides import Side
from double_oracle.evaluation.evaluate import Evaluation
from double_oracle.reporting import caveats, exports, findings
from double_oracle.reporting.commands import audits, evaluations
from double_oracle.reporting.figures import run_figures, study_figures
from double_oracle.reporting.html import sections
from double_oracle.reporting.html.page import Chart, Folded, Paragraph, Sheet
from double_oracle.reporting.studies import study_tables
from double_oracle.reporting.studies.results import Group, tidy
from double_oracle.reporting.table import SUITE
from double_oracle.reporting.tensorboard import markdown, tags
from double_oracle.reporting.terminal.display import Terminal
from double_oracle.results.audits import Audit
from double_oracle.results.empirical import Cell, Samples
from double_oracle.results.record import Member, Record, ThreatModel
from double_oracle.store.study_plan import Point
from double_oracle.store.summary import summarise

THREAT_MODEL = [
    "Of 100 clients, 20 attack. They know everything.",
    "For opening: In 32% of rounds over f = 2 clients attack.",
    "For equilibrium: The rule has no f.",
    "Not tried: backdoors; sybils.",
]
WARNINGS = [
    "Warning (opening, equilibrium): It does no better than the floor.",
    "Warning (equilibrium): The attack that left 0.7 is at full strength.",
]
LEAD = (
    "The game is general-sum. In the equilibrium, the defender earns 0.600 [0.590, 0.610] and the "
    "attacker earns 4.000 [3.500, 4.500] on held-out episodes. A new best response gains the "
    "attacker 1.000 [0.500, 1.500]."
)


def searched(**options):
    record = toy.record(2)
    record.final = toy.searched(**options)
    return record


def printed(action):
    """The lines that `action` prints on a terminal, with runs of spaces closed up."""
    stream = io.StringIO()
    action(Terminal(stream))
    lines = [x for x in stream.getvalue().splitlines() if "logdir" not in x]
    assert all(len(line) <= 80 and "…" not in line for line in lines)
    return [" ".join(line.split()) for line in lines]


def ending(record, folder):
    return printed(lambda terminal: terminal.finish(record, folder=folder))


def rows(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def unfolded(blocks):
    for block in blocks:
        yield from unfolded(block.blocks) if isinstance(block, Folded) else [block]


def sheets(blocks):
    return {x.name: x.table for x in unfolded(blocks) if isinstance(x, Sheet)}


def words(figure):
    titles = [axes.get_title(side) for axes in figure.axes for side in ("left", "right")]
    return titles + [x.get_text() for axes in figure.axes for x in axes.texts]


def study(*points):
    """Each argument is one point's records."""
    return [
        Group(Point.of(n, {"Game.size": str(n)}, range(len(records))), records)
        for n, records in enumerate(points, start=1)
    ]


def audit(name, f, attacks=2):
    result = toy.searched().equilibrium
    worst, forms = result.worst_case, ("usual", "fitted", "tuned", "learned", "known")
    table = {
        f"look-ahead-by-gradients-{n:02}": {
            form: worst.replace(payoff=toy.around(0.9 - n / 100 - (form == "tuned") / 10))
            for form in forms
        }
        for n in range(attacks)
    }
    return Audit(
        defence=Member(name=name, description=name),
        attacks=table,
        unattacked=result.unattacked,
        usual_worst=worst,
        worst_case=worst,
        episodes={(x, form): 128 if form == "tuned" else 4 for x in table for form in forms},
        suite="standard-1",
        floor=toy.around(0.75),
        threat_model=toy.threat_model(f),
        warnings=result.warnings[:1] if f else (),
        general_sum=False,
    )


def test_a_run_ends_with_its_threat_model_floor_suite_and_warnings(tmp_path):
    lines = ending(searched(), tmp_path)
    assert lines[lines.index("Threat model") + 1 :][:4] == THREAT_MODEL
    assert lines[-8:-2] == [
        "equilibrium worst found: reversal 0.700 [0.680, 0.720]",
        "floor any 0.750 [0.740, 0.760]",
        "Attack suite: standard-1.",
        "",
        *WARNINGS,
    ]
    assert "regret among the 2x4 known strategies may be up to 0.030" in " ".join(lines)


def test_a_final_evaluation_without_them_shows_no_empty_sections(tmp_path):
    record = toy.record(2, finished=True)
    for text in " ".join(ending(record, tmp_path)), markdown.final(record, record.final):
        assert "basic-1" in text
        assert not any(x in text for x in ("Threat", "Warning", "floor", "hostile", "Both sides"))


def test_what_was_not_tried_against_one_defence_names_it():
    models = {("a",): [ThreatModel(not_tried=("x", "y"))], ("b",): [ThreatModel(not_tried=("y",))]}
    assert caveats.threat_model(models) == ["Not tried: y.", "Not tried against a: x."]


def test_the_summary_has_them_beside_final_and_nothing_while_running():
    summary = json.loads(json.dumps(summarise(searched())))
    assert summary["suite"] == "standard-1"
    assert summary["floor"] == {"mean": 0.75, "low": 0.74, "high": 0.76}
    assert summary["threat_model"].pop("opening")["f"] == 2
    assert summary["threat_model"] == {
        "clients": 100,
        "knowledge": "all",
        "f": None,
        "description": "Of 100 clients, 20 attack. The rule has no f. They know everything.",
        "suite": "standard-1",
        "not_tried": ["backdoors", "sybils"],
    }
    assert [(x["defence"], x["code"]) for x in summary["warnings"]] == [
        *(("opening", "floor"), ("equilibrium", "floor"), ("equilibrium", "edge"))
    ]
    assert summary["final"] == summarise(toy.record(2, finished=True))["final"]
    keys = "suite", "threat_model", "floor", "warnings", "stability"
    assert [summarise(toy.record(2))[key] for key in keys] == [None, None, None, [], {}]


def test_tensorboard_has_them_as_text_scalars_and_a_line():
    record = searched()
    text = markdown.final(record, record.final).splitlines()
    assert {*THREAT_MODEL, *WARNINGS, "Attack suite: standard-1."} <= set(text)
    values = {x.tag: x.simple_value for x in tags.final_scalars(record.final)}
    assert values["verdict/floor"] == 0.75
    figure = run_figures.answer(record, record.final)
    assert {"standard-1", "dashed: floor 0.750"} <= set(words(figure))
    for axes in figure.axes:
        assert [x.get_xdata()[0] for x in axes.lines if x.get_linestyle() == "--"] == [0.75]


def test_the_report_has_them_on_the_page_and_in_its_files():
    blocks = list(sections.run_blocks(searched()))
    lead, *others = (x.text for x in blocks if isinstance(x, Paragraph))
    assert "standard-1" in lead
    assert "floor, which no attack can lower, is 0.750" in lead
    assert {*THREAT_MODEL, *WARNINGS} <= set(others)
    found = sheets(blocks)
    last = rows(exports.table_as_csv(found["answer"]))[-1]
    assert (last["Defence"], last["Mean"], last["Attack suite"]) == ("floor", "0.75", "standard-1")
    assert rb"{l}{\footnotesize Attack suite: standard-1}" in exports.as_latex(found["answer"])
    assert found["threat-model"].rows[-1] == ("f", "2", "")
    assert len(found["warnings"].rows) == 3


def test_a_general_sum_run_leads_with_payoffs_and_gains(tmp_path):
    record = toy.general_sum()
    lines = ending(record, tmp_path)
    assert "attacker 4.000 [3.500, 4.500] 1.000 [0.500, 1.500] new-td3" in lines
    report = [x.text for x in sections.run_blocks(record) if isinstance(x, Paragraph)]
    assert report[0] == LEAD
    for text in " ".join(lines), markdown.final(record, record.final):
        assert (
            text.index(LEAD) < text.index("Both sides' payoffs") < text.index("hostile: reversal")
        )
        assert "The defender does not learn" in text
        assert findings.HOSTILE in text
        assert "worst found" not in text
    shown = words(run_figures.answer(record, record.final))
    assert {"4.000 [3.500, 4.500]", "1.000 [0.500, 1.500]"} <= set(shown)
    assert not any("0.050" in x for x in shown)
    values = {x.tag: x.simple_value for x in tags.final_scalars(record.final)}
    assert (values["verdict/attacker_payoff"], values["verdict/attacker_gain"]) == (4, 1)
    stability = summarise(record)["stability"]
    assert stability["defender"]["gain"] is None
    assert stability["attacker"]["gain"] == {"mean": 1, "low": 0.5, "high": 1.5}
    assert stability["attacker"]["response"]["name"] == "new-td3"


def test_an_old_general_sum_run_is_labelled_by_its_empirical_game(tmp_path):
    text = " ".join(ending(toy.general_sum(measured=False), tmp_path))
    assert "the defender earns 0.625 [0.615, 0.635]" in text
    assert "saved without the gains" in text
    assert "equilibrium purely hostile: reversal 0.050" in text


def test_a_game_that_the_attacker_takes_no_part_in_has_no_hostile_opponent():
    alone = Record(payoff_name="payoff", config="")
    (first,) = toy.epochs(1, defenders=("a", "b"), attackers=("nobody",))
    cells = [
        Cell(row=n, column=0, samples=Samples(payoffs=np.array([[n], [0.0]]), measures={}))
        for n in (0, 1)
    ]
    alone.append(first.replace(cells=tuple(cells)))
    assert not findings.general_sum(alone, toy.final())
    assert not findings.general_sum(toy.general_sum(), toy.searched())


def test_evaluate_names_the_suite_of_each_worst_case():
    old, last = toy.record(2, finished=True), toy.record(2).history[-1]
    found = Evaluation(value=last.value, gains={}, regret=last.regret, final=toy.searched())
    table = evaluations.beside_the_run(old, found)
    assert table.rows[-2:] == [
        ("floor", "", "0.750 [0.740, 0.760]"),
        ("attack suite", "basic-1", "standard-1"),
    ]
    assert "among the 2x4 known strategies" in table.note
    (data,) = evaluations.as_data([("run", old)], [found], None)["runs"]
    summary = summarise(searched())
    assert all(data[x] == summary[x] for x in ("suite", "threat_model", "floor", "warnings"))
    hostile = toy.general_sum()
    table = evaluations.beside_the_run(hostile, replace(found, final=hostile.final))
    assert table.rows[-2][0] == "hostile worst case"


def test_an_audit_of_35_attacks_in_five_forms_has_a_line_for_each():
    table = audits.by_attack(audit("krum", 2, attacks=35), "final accuracy")
    lines = printed(lambda terminal: terminal.table(table))
    assert lines[3] == "look-ahead-by-gradients-34 tuned 0.460 ±0.010 128 0.560 ±0.010"
    assert lines[37].startswith("look-ahead-by-gradients-00 tuned")
    assert lines[38].startswith("Attack suite: standard-1. Worst found: 0.700")


def test_an_audit_gives_what_its_defences_share_once():
    found = [audit("krum", 2), audit("mean", None), audit("median", None)]
    assert audits.overview(found, "payoff").rows[-1] == ("floor", "", "", "0.750 [0.740, 0.760]")
    assert audits.threat_model(found)[2] == "For mean; median: The rule has no f."
    assert audits.warnings(found) == ["Warning (krum): It does no better than the floor."]
    data = audits.as_data(found, "payoff")
    shared = data["threat_model"]
    assert (data["suite"], data["floor"]["mean"]) == ("standard-1", 0.75)
    assert (shared["clients"], shared["f"], shared["description"]) == (100, None, THREAT_MODEL[0])
    assert [x["threat_model"]["f"] for x in data["defences"]] == [2, None, None]
    assert data["warnings"] == data["defences"][0]["warnings"]
    assert data["warnings"][0]["defence"] == "krum"
    assert {x["suite"] for x in rows(exports.as_csv(audits.as_rows(found)))} == {"standard-1"}


def test_a_study_has_a_floor_for_each_point_and_counts_its_warnings():
    calm = searched(floor=0.5)
    calm.final = calm.final.replace(opening=calm.final.opening.replace(warnings=()))
    groups = study([searched(), searched(worst=0.6)], [searched(floor=0.5), calm])
    found = rows(exports.as_csv(tidy(groups)))
    means = {x["figure"]: float(x["mean"]) for x in found if x["Game.size"] == "2"}
    assert means["floor"] == means["opening_warning/floor"] == 0.5
    assert means["suite/standard-1"] == means["opening_threat_model/knowledge=all"] == 1
    table = study_tables.answer(groups)
    assert (table.suite, table.header[-2:]) == ("standard-1", ("Worst case gained", "Floor"))
    assert [row[-1] for row in study_tables.floors(groups).rows] == ["0.750", "0.500"]
    assert study_tables.threat_model(groups) == THREAT_MODEL
    assert study_tables.warnings(groups, rest="It")[2:4] == [
        "Warning (size = 1, equilibrium, 2 of 2 runs, such as this one): "
        "The attack that left 0.7 is at full strength.",
        "Warning (size = 2, opening, 1 of 2 runs): It does no better than the floor.",
    ]
    assert study_tables.warnings(groups * 2, rest="It")[6:] == ["It lists 6 more warnings."]
    figure = study_figures.worst_cases(groups)
    floors = [x.get_xdata()[0] for x in figure.axes[0].lines if x.get_label() == "floor"]
    assert floors == [0.75, 0.5]
    assert "floor" in [x.get_text() for x in figure.legends[0].get_texts()]
    assert "standard-1" in figure.axes[0].get_xlabel()


def test_runs_of_different_suites_say_which_is_which():
    groups = study([searched()], [toy.record(2, finished=True)], [toy.record(1)])
    for table in (
        study_tables.answer(groups),
        study_tables.answer(groups, narrow=True),
        study_tables.by_run(groups),
    ):
        assert table.header[-1] == SUITE
        assert [row[-1] for row in table.rows[:2]] == ["standard-1", "basic-1"]


@pytest.mark.parametrize("measured", [True, False])
def test_a_general_sum_study_leads_with_payoffs_and_ranks_no_worst_cases(measured):
    groups = study([toy.general_sum(measured=measured)])
    blocks = list(sections.study_blocks(groups))
    found = sheets(blocks)
    assert list(found)[:2] == ["stability", "answer"]
    expected = ["4.000 [3.500, 4.500]", "1.000 [0.500, 1.500]"]
    if not measured:
        expected = ["-0.625 [-0.635, -0.615]"]
    assert found["stability"].rows[1] == ("1", Side.ATTACKER, *expected)
    assert found["answer"].title.endswith("against a purely hostile opponent")
    for table in found["answer"], found["runs"].trimmed():
        assert "Worst case gained" not in table.header
        assert table.rows[0][-1] == "purely hostile"
    first = next(x for x in blocks if isinstance(x, Chart)).draw()
    assert first.axes[0].get_xlabel() == "equilibrium payoff"
    figures = {row[1] for row in tidy(groups)}
    assert "opponent/purely_hostile" in figures
    assert ("attacker_gain" in figures) == measured


def test_a_sweep_into_a_general_sum_game_labels_only_those_points():
    groups = study([toy.record(2, finished=True)], [toy.general_sum()])
    table = study_tables.answer(groups)
    assert [row[-2:] for row in table.rows] == [("0.575", ""), ("", "purely hostile")]
    assert table.note.startswith("The opponent is purely hostile at size = 2.")
    names = [x.name for x in sections.study_blocks(groups) if isinstance(x, Chart)]
    assert names[:2] == ["stability", "answer"]
