"""The report of an audit, and the curves that it shares with a study's."""

import base64
import csv
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
import scipy.stats
import toy_walls
from toy_walls import Wall, payoff

import double_oracle as do
from double_oracle.base.errors import Caution
from double_oracle.cli import main
from double_oracle.reporting.audits import method, tables, warnings
from double_oracle.reporting.audits.results import WORST, by_point
from double_oracle.reporting.figures import curves, drawing
from double_oracle.reporting.figures.curves import Mark
from double_oracle.reporting.html.audit_sections import audit_blocks
from double_oracle.reporting.html.page import Chart
from double_oracle.reporting.html.sections import study_blocks
from double_oracle.reporting.studies.results import groups_of
from double_oracle.runs import sweeps
from double_oracle.store.audit_plan import AuditPlan, read_results
from double_oracle.store.study_members import read_members
from double_oracle.store.study_plan import Point

WALLS = {"Low & cheap": Wall(height=2), "Tall_50%": Wall(height=4)}


def audited(folder, defences=WALLS, **settings):
    (config := folder / "walls.gin").write_text(toy_walls.CONFIG)
    do.audit(config, defences, out=folder / "audit", workers=1, **settings)
    plan = AuditPlan.read(folder / "audit")
    return plan, by_point(plan, read_results(folder / "audit", plan))


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept")
    found = audited(folder, seeds=3, sweep={"ToyWalls.force": [2, 1, 1.5]})
    do.write_report(folder / "audit", folder / "report", baseline="tall 50%")
    return folder / "report", *found


def rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def drawn(blocks, name):
    with drawing.style():
        (chart,) = (x for x in blocks if isinstance(x, Chart) and x.name == name)
        return chart.draw()


def legend(figure):
    return [x.get_text() for x in figure.legends[0].get_texts()]


def test_the_table_has_defences_by_attacks_and_marks_the_best(swept):
    report = swept[0]
    low, tall, floor = rows(report / "tables/attacks-2.csv")
    shown = [x for x in low if "," not in x]
    assert shown[1:-1] == ["No attack", "Shove", "Poke", "Look-ahead", "Planner", "Worst case"]
    assert float(low["Poke"]) == pytest.approx(payoff(2, 0.3, deal=1), abs=0.002)
    assert float(floor["Worst case"]) == pytest.approx(0.61, abs=0.002)
    lines = (report / "tables/attacks-2.tex").read_text().splitlines()
    marks = {x.split(" & ")[0]: x.count(r"\textbf") for x in lines if x.endswith(r"\\")}
    assert (marks[r"Low \& cheap"], marks[r"Tall\_50\%"], marks["Floor"]) == (0, 6, 0)
    bold = f'best"><span class="short">{float(tall["Worst case"]):.3f}</span> <span'
    assert bold in (report / "report.html").read_text()


def with_audits(at, place, change):
    """Returns the point after changing each audit of one of its defences."""
    defences, row = list(at.defences), at.defences[place]
    defences[place] = replace(row, by_seed={seed: change(x) for seed, x in row.by_seed.items()})
    return replace(at, defences=defences)


def test_all_points_show_the_attack_that_harms_each_defence_most(swept, monkeypatch):
    """Poke does more harm on average, but here Shove is the tall wall's weak spot."""

    def swapped(audit):
        families = {"Poke": audit.families["Shove"], "Shove": audit.families["Poke"]}
        return audit.replace(families={**audit.families, **families})

    monkeypatch.setattr(tables, "_SCRIPTED", 1)
    points = swept[2]
    assert "Shove" not in tables.by_attack(points[0], points).header
    points = [with_audits(points[0], 1, swapped), *points[1:2]]
    assert all({"Poke", "Shove"} < {*tables.by_attack(at, points).header} for at in points)


def test_a_worst_case_that_a_column_beats_gets_a_warning(swept):
    def mistaken(audit):
        return audit.replace(worst_case=audit.attacks["look-ahead"]["fitted"])

    at = swept[2][1]
    assert "too high" not in " ".join(warnings.paragraphs([at]))
    text = " ".join(warnings.paragraphs([with_audits(at, 0, mistaken)]))
    assert "too high: Low & cheap with force = 1 (Planner leaves 0.520, not 0.770)." in text


def test_a_repeated_warning_says_where_its_figures_are_from(swept):
    (text,) = warnings.paragraphs(swept[2])
    assert text.startswith(
        "Warning in 12 of 18 audits (Low & cheap; Tall_50%). "
        "The first is Low & cheap with force = 2, seed 0: The worst case, "
    )


def test_every_file_for_a_paper_says_if_it_is_from_a_quick_audit(swept, tmp_path):
    audited(tmp_path, seeds=2, quick=True)
    page = do.write_report(tmp_path / "audit", tmp_path / "report").read_text()
    for report, quick in ((tmp_path / "report", True), (swept[0], False)):
        for path in (report / "method.tex", *report.glob("tables/*.tex")):
            assert ("quick: do not quote" in path.read_text()) == quick
    (svg,) = re.findall(r"svg\+xml;base64,([^\"]+)", page)
    assert b"quick: do not quote" in base64.b64decode(svg)
    assert "suite was reduced" in page
    assert "Two seeds give" in page


def test_the_difference_is_paired_by_seed(swept):
    report, _, points = swept
    low, tall = ([x.worst_case.payoff.mean for x in y.by_seed.values()] for y in points[0].defences)
    row = rows(report / "tables/differences.csv")[0]
    found = float(row["Worst case, low"]), float(row["Worst case, high"])
    assert found == pytest.approx(tuple(scipy.stats.ttest_rel(low, tall).confidence_interval()))
    assert [row[x] for x in ("ToyWalls.force", "Defence", "Its worst case is")] == [
        "2",
        "Low & cheap",
        "lower",
    ]


def test_one_seed_pairs_the_episodes_unless_a_defence_is_a_mixture(tmp_path):
    """The toy's noise is the same for every defence, so pairing removes all of it."""
    mixture = do.Mixture.of(do.Side.DEFENDER, [Wall(height=2), Wall(height=4)], [0.5, 0.5])
    _, (at,) = audited(tmp_path, [*WALLS.values(), mixture])
    low, tall, mixed = at.defences
    paired, unpaired = (x.minus(low, WORST).estimate for x in (tall, mixed))
    assert (paired.low, paired.high) == pytest.approx((0.25, 0.25))
    assert unpaired.low + 1e-4 < 0.125 < unpaired.high - 1e-4


def test_the_curve_has_a_line_and_a_band_for_each_defence_and_the_floor(swept):
    _, plan, points = swept
    figure = drawn(audit_blocks(plan, points, "Tall_50%"), "curve")
    (axes,) = figure.axes
    assert legend(figure) == [*WALLS, "Floor"]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("Force", "Worst-case grain kept")
    for line, band, height in zip(axes.lines, axes.collections, (2, 4, 0), strict=True):
        expected = [payoff(height, force=x, deal=1) for x in (1, 1.5, 2)]
        assert list(line.get_xdata()) == [1, 1.5, 2]
        assert list(line.get_ydata()) == pytest.approx(expected, abs=0.002)
        margin = scipy.stats.t.ppf(0.975, 2) * 0.01 * (height or 1) / 3**0.5
        assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(
            expected[0] + margin, abs=0.005
        )


def test_the_method_is_one_paragraph_that_covers_the_sweeps(tmp_path):
    sweep = {"ToyWalls.force": [1, 2], "ToyWalls.weather": ["dry", "wet"]}
    plan, points = audited(tmp_path, {"A": Wall(), "B": Wall(height=3)}, seeds=[3, 5], sweep=sweep)
    assert method.paragraph(plan, points) == (
        "The ram has a force of 1 or 2 of 9. With weather = dry, the ground is dry. With weather = "
        "wet, the ground is wet. For B, its top is out of reach. We searched for each defence's "
        f"worst case with double-oracle {do.__version__} and its attack suite walls-1. The attacks "
        "were scripted at their usual strengths (3) or fitted to the defence (2). They raced by "
        "successive halving, and the most harmful one then played 16 new, held-out episodes, which "
        "give the worst case. We repeated this with 2 seeds (3 and 5), each of which also deals "
        "the data anew. We report means with Student's 95% intervals over 2 seeds. A stronger "
        "attack may exist. We did not try ladders."
    )


def test_the_method_keeps_signs_and_exponents_and_the_order_of_its_lists():
    texts = ["f = 4 at -1 in 1e-05.", "f = 4 at -2 in 1e-06.", "f = 9 at -1 in 1e-05."]
    assert method._merged(texts) == "f = 4, 4 or 9 at -1, -2 or -1 in 1e-05, 1e-06 or 1e-05."


def test_the_method_names_what_was_not_tried_against_only_one_defence(swept):
    def spared(audit):
        return audit.replace(
            threat_model=audit.threat_model.replace(not_tried=["ladders", "moles"])
        )

    text = method.threat_model([with_audits(swept[2][0], 1, spared)])
    assert text.endswith("We did not try ladders. In the audits of Tall_50%, we left out moles.")
    text = method.threat_model([with_audits(swept[2][0], 1, spared), swept[2][1]])
    assert text.endswith("In some audits of Tall_50%, we left out moles.")


def test_a_general_sum_game_has_no_best_defence(swept):
    at = with_audits(swept[2][0], 0, lambda audit: audit.replace(general_sum=True))
    for table in (tables.by_attack(at, [at]), tables.by_point([at]), tables.all_attacks(at)):
        assert not any(getattr(x, "best", False) for row in table.rows for x in row)
        assert "bold" not in table.note
    assert tables.differences([at], "Tall_50%").rows[0][-1] == ""


def test_a_defence_whose_own_setting_is_swept_has_one_line(swept):
    folder = swept[0].parent / "audit"
    results = [
        x._replace(slot=x.slot.replace(title=f"Wall at {x.point.values}"))
        for x in read_results(folder, swept[1])
        if x.slot.name == "wall"
    ]
    assert [x[0] for x in tables.by_point(by_point(swept[1], results)).rows] == ["Wall", "Floor"]


@pytest.mark.parametrize("sweep", [[], ["--sweep=Blotto.attackers=2,3"]])
def test_an_exact_games_audit_claims_no_intervals(tmp_path, capsys, sweep):
    game = ["--config=blotto", "--set=Blotto.defenders=3", *(sweep or ["--set=Blotto.attackers=2"])]
    assert main(["audit", *game, f"--out={tmp_path / 'audit'}", "--workers=1"]) == 0
    do.write_report(tmp_path / "audit", tmp_path / "report")
    texts = {x.name: x.read_text(encoding="utf-8") for x in tmp_path.glob("report/**/*.tex")}
    assert texts["method.tex"].rstrip().endswith("so each figure is exact.")
    for text in (capsys.readouterr().out, *texts.values()):
        assert not re.search(r"±|\\pm|interval|by chance", text)


def test_a_lone_defence_is_not_said_to_be_bold(swept):
    at = replace(swept[2][0], defences=swept[2][0].defences[:1])
    for table in (tables.by_attack(at, [at]), tables.by_point([at]), tables.all_attacks(at)):
        assert "bold" not in table.note
    assert "bold" in tables.by_attack(swept[2][0], swept[2]).note


def test_a_plain_audits_table_says_that_its_attacks_played_fewer_episodes(swept, tmp_path):
    _, (at,) = audited(tmp_path, {"Floor": Wall(), "Tall ★": Wall(height=4)})
    table = tables.by_attack(at, [at])
    assert "played 16 episodes, and other attacks as few as 4" in table.note
    assert "as few as" not in tables.by_attack(swept[2][0], swept[2]).note
    assert [row[0] for row in table.rows] == ["Floor (audited)", "Tall ★", "Floor"]
    with pytest.warns(Caution, match="pdflatex cannot set ★"):
        do.write_report(tmp_path / "audit", tmp_path / "report")


def test_lines_that_coincide_are_drawn_once_and_many_get_a_chart_for_each_context():
    def marks(series):
        return [
            Mark(
                name, Point.of(1, {"G.x": x, "G.y": y}, [0]), do.Estimate(mean=value, low=0, high=9)
            )
            for x in "12"
            for y in "ab"
            for name, value in series(y).items()
        ]

    (chart,) = curves.charts(marks(lambda y: {"A": 1, "B": 1, "C": ord(y), "Floor": 0}), "G.x")
    assert ([*chart.lines], [*chart.floors]) == (["A = B", "C, y = a", "C, y = b"], ["Floor"])
    many = list(curves.charts(marks(lambda y: {x: ord(x) * ord(y) for x in "ABCD"}), "G.x"))
    assert [(x.context, "".join(x.lines)) for x in many] == [("y = a", "ABCD"), ("y = b", "ABCD")]


def test_a_study_without_a_defenders_oracle_draws_its_one_defence_once(elsewhere):
    Path("walls.gin").write_text(toy_walls.CONFIG + "Experiment.resamples = 40")
    flags = "--config=walls.gin", "--seeds=2", "--sweep=ToyWalls.force=1,2", "--epochs=1"
    assert main([*flags, "--workers=1", "--out=study"]) == 0
    blocks = list(study_blocks(groups_of(read_members(Path("study")))))
    curve = drawn(blocks, "curve")
    assert legend(curve) == ["Opening = Equilibrium", "Floor"]
    assert list(curve.axes[0].lines[0].get_ydata()) == pytest.approx([0.5, 0], abs=0.002)
    both = "opening = equilibrium"
    assert legend(drawn(blocks, "answer")) == [
        f"{both}, worst case",
        f"{both}, unattacked",
        "floor",
    ]


@pytest.mark.parametrize(
    ("setting", "texts", "name", "values"),
    [
        ("Federated.malicious", ["10", "30"], "malicious clients (of 100)", ["10", "30"]),
        (
            "Federated.defences",
            ["[@Median()]", "[@FLTrust()]"],
            "opening defence",
            ["Median", "FLTrust"],
        ),
        ("Federated.knowledge", ["'own'", "'all'"], "knowledge", ["own", "all"]),
        ("Classification.learning_rate", ["0.1", "1"], "learning rate", ["0.1", "1"]),
        ("Classification.split", ["@Iid()", "@Dirichlet()"], "split", ["Iid", "Dirichlet"]),
        ("Krum.f", ["1", "2"], "f (Krum)", ["1", "2"]),
    ],
)
def test_swept_settings_are_named_in_words(setting, texts, name, values):
    krum = [] if setting == "Federated.defences" else ["Federated.defences=[@Krum()]"]
    built = [
        do.load_config("parts/track_untargeted", bindings=[*krum, f"{setting}={x}"]) for x in texts
    ]
    points = sweeps.with_words([Point.of(1, {setting: x}, [0]) for x in texts], built)
    assert [x.in_words(setting) for x in points] == [(name, x) for x in values]


def test_a_baseline_must_be_an_audited_defence(swept, tmp_path):
    with pytest.raises(do.UserError, match=r"not among the defences .*: Low & cheap \(wall\); "):
        do.write_report(swept[0].parent / "audit", tmp_path / "report", baseline="Krum")
    run = Path(__file__).parents[2] / "data/format-1/graph"
    with pytest.raises(do.UserError, match="no source is an audit"):
        do.write_report(run, tmp_path / "report", baseline="Krum")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_the_document_of_an_audit_a_study_and_a_run_compiles_as_it_is(swept, tmp_path):
    old = Path(__file__).parents[2] / "data/format-1"
    do.write_report([swept[0].parent / "audit", old / "study", old / "federated"], tmp_path / "all")
    command = "pdflatex", "-halt-on-error", "-interaction=batchmode", "report.tex"
    subprocess.run(command, cwd=tmp_path / "all", check=True)
    assert r"Overfull \hbox" not in (tmp_path / "all/report.log").read_text(errors="replace")
