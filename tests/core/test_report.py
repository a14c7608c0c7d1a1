import csv
import html.parser
import json
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import toy_records
from toy_games import Table
from toy_runs import run, toy_experiment

import double_oracle as do
from double_oracle.cli import main
from double_oracle.games.matrix import GameFile, Matrix
from double_oracle.reporting import tables
from double_oracle.reporting.exports import as_latex
from double_oracle.reporting.figures.curves import Mark
from double_oracle.reporting.formatting import Digits
from double_oracle.reporting.html.sections import curve_charts
from double_oracle.reporting.table import Table as TextTable
from double_oracle.results.record import Estimate
from double_oracle.store.study_plan import Point
from double_oracle.strategies import BestResponse

NAMES = ['<img src=x onerror="alert(1)">', "=1+1", r"[a]\input{b} 5% $&#_^~ --"]


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    """The report of rock-paper-scissors under awkward names."""
    folder = tmp_path_factory.mktemp("named")
    with (folder / "game.csv").open("w") as file:
        table = [["'" + name, *row] for name, row in zip(NAMES, Table().rows, strict=True)]
        csv.writer(file).writerows([["", *(x[0] for x in table)], *table])
    game = Matrix(source=GameFile(path=str(folder / "game.csv")))
    run(folder / "run", do.Experiment(game=game, defender=BestResponse(), attacker=BestResponse()))
    (folder / "game.csv").unlink()
    code = "import sys; from double_oracle.cli import main; "
    code += "assert main(['report', 'run', '--out=out']) == 0 and 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=folder, check=True)
    return folder / "out"


@pytest.mark.slow
def test_the_page_is_whole_in_order_and_keeps_names_as_text(named):
    page = Page(named / "report.html")
    sections = ["Answer", "Equilibrium", "Payoffs", "Convergence", "Settings"]
    assert [x for x in page.texts if x in sections] == sections
    assert set(NAMES) <= set(page.texts)
    assert not {"script", "link", "a"} & {tag for tag, _ in page.tags}
    sources = [x["src"] for _, x in page.tags if "src" in x]
    assert all(x.startswith("data:image/svg") for x in sources)
    assert len(sources) == len([*named.glob("figures/*.pdf")]) == 7
    for figure in named.glob("figures/*"):
        assert figure.read_bytes().startswith(b"%PDF")
        assert b"/Type3" not in figure.read_bytes()


def test_spreadsheets_get_exact_numbers_and_no_formula(named):
    found = rows(named / "tables/defender-equilibrium.csv")
    assert sorted(x["Strategy"] for x in found) == sorted(f"'{x}" for x in NAMES)
    assert [float(x["Weight"]) for x in found] == pytest.approx([1 / 3] * 3, abs=1e-12)


def test_latex_spells_names_out():
    cells = NAMES[2], Digits(1).estimate(do.Estimate(mean=-1, low=-2, high=0.5))
    table = TextTable(title="a\n\\b", header=("Name", "x"), rows=[cells], figures=(1,))
    lines = as_latex(table).decode().splitlines()
    assert (lines[0], lines[2]) == ("% a \\b", r"\begin{tabular}{lr}")
    assert lines[6] == (
        r"{[}a]\textbackslash{}input\{b\} 5\% \$\&\#\_\textasciicircum{}\textasciitilde{} -{}- & "
        r"$-$1.000 [$-$2.000, 0.500] \\"
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_every_table_compiles_and_fits_the_page(named, tmp_path):
    wide = ("εΛλ ≤ 1", *[Digits(1).estimate(do.Estimate(mean=-1, low=-2, high=0.5))] * 5)
    header = ("Federated.malicious", *["Equilibrium, worst case"] * 5)
    table = TextTable(title="", header=header, rows=[wide], figures=(1, 2, 3, 4, 5))
    body = "\n\n".join(x.read_text() for x in named.glob("tables/*.tex"))
    body += f"\n\n{as_latex(table).decode()}"
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\parindent=0pt\begin{document}"
    (tmp_path / "all.tex").write_text(f"{start}\n{body}\\end{{document}}")
    done = subprocess.run(["pdflatex", "-halt-on-error", "all"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()[-1000:]
    assert b"Overfull" not in done.stdout


@pytest.mark.slow
def test_a_run_and_a_study_side_by_side_show_their_own_figures(elsewhere, monkeypatch):
    monkeypatch.setattr(
        "double_oracle.reporting.tensorboard.view.TensorBoardView.show", lambda *_: None
    )
    run(Path("single"), toy_experiment(Table(noise=1), epochs=2))
    Path("toy.gin").write_text(Path("single/config.gin").read_text())
    flags = ["--seeds=2", "--sweep=Experiment.meta_solver=@Nash(),@Uniform()", "--workers=1"]
    assert main(["--config=toy.gin", *flags, "--out=study"]) == 0
    assert main(["report", "single", "study", "--out=out"]) == 0

    worst = json.loads(Path("single/summary.json").read_text())["final"]["opening"]["worst_case"]
    tidy = [x for x in rows(Path("study/results.csv")) if x["figure"] == "opening_worst_case"]
    assert [x["Experiment.meta_solver"] for x in tidy] == ["'@Nash()", "'@Uniform()"]
    ends = {"mean": "", "low": ", low", "high": ", high"}
    found = [
        {key: float(row[f"Opening, worst case{end}"]) for key, end in ends.items()}
        for row in rows(Path("out/tables/answer.csv"))
    ]
    assert found == [worst, *({key: float(x[key]) for key in ends} for x in tidy)]
    assert float(rows(Path("out/tables/1-single-answer.csv"))[0]["Mean, low"]) == worst["low"]
    assert len(rows(Path("out/tables/2-study-runs.csv"))) == 4


def test_an_unfinished_quick_run_with_an_edited_config_says_all_three(tmp_path):
    started = do.Run.create(tmp_path / "run", toy_experiment(), quick=True)
    with pytest.raises(do.UserError, match="no completed epoch"):
        do.write_report(started.path, tmp_path / "out")
    next(started.epochs(workers=1))
    (started.path / "config.gin").write_text("import os")
    text = " ".join(Page(do.write_report(started.path, tmp_path / "out")).texts)
    assert all(x in text for x in ("no answer yet", "do not quote", "has been edited"))
    assert "import os" not in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nowhere"], "does not exist"),
        (["run", "--out=out"], "already exists"),
        (["run", "--out=paper.html"], "Give paper."),
    ],
)
def test_a_mistake_writes_nothing(words, message, named, monkeypatch, capsys):
    monkeypatch.chdir(named.parent)
    assert main(["report", *words]) == 2
    assert message in capsys.readouterr().err
    assert sorted(x.name for x in Path().iterdir()) == ["out", "run"]


@pytest.mark.parametrize(("last", "shown"), [(0.5, []), (0.9, ["caught"])])
def test_a_lone_measure_is_shown_unless_it_is_the_payoff(last, shown):
    payoff, measures = do.Estimate(mean=0.5, low=0.4, high=0.6), {"caught": np.array([0.1, last])}
    worst = toy_records.final().opening.worst_case.replace(payoff=payoff, measures=measures)
    result = Mock(worst_case=worst, matchups={"unattacked": None, "worst_case": worst})
    table = tables.last_measures(
        Mock(opening=result, defences={"opening": result}, floor_result=None)
    )
    assert [row[0] for row in table.rows] == shown


@pytest.mark.parametrize(
    "flags",
    [
        ["--seeds=2"],
        ["--sweep=Experiment.patience=1,2"],
        ["--seeds=2", "--set=Matrix.source=@RandomMatrix()", "--set=RandomMatrix.zero_sum=False"],
    ],
    ids=["seeds", "sweep", "general-sum"],
)
def test_a_study_of_an_exact_game_claims_no_intervals(tmp_path, capsys, flags):
    assert main(["--config=matrix", *flags, f"--out={tmp_path / 'study'}", "--workers=1"]) == 0
    printed = capsys.readouterr().out
    assert main(["report", str(tmp_path / "study"), f"--out={tmp_path / 'report'}"]) == 0
    texts = [x.read_text(encoding="utf-8") for x in tmp_path.glob("report/**/*.tex")]
    assert texts
    assert not [line for x in (printed, *texts) for line in x.splitlines() if "interval" in line]


@pytest.mark.parametrize(("width", "has_bands"), [(4e-17, False), (0.01, True)])
def test_rounding_alone_makes_no_band(width, has_bands):
    value = Estimate(mean=-1 / 9, low=-1 / 9 - width, high=-1 / 9 + width)
    marks = [Mark("A", Point.of(x, {"Experiment.epochs": str(x)}, [0]), value) for x in (1, 2)]
    (chart,) = curve_charts(marks, ["Experiment.epochs"], "payoff", "generic-1", "over the seeds")
    assert ("Bands" in chart.caption) == has_bands
