"""Follows each page of the manual from top to bottom, in an empty folder and on a tiny budget."""

import importlib
import re
import shlex
import sys
import types
from pathlib import Path

import pytest
import torch

from double_oracle import Run, load_config
from double_oracle.base.settings import Settings, known_kinds, settings_of
from double_oracle.cli import main
from double_oracle.cli.arguments import parse
from double_oracle.config import load
from double_oracle.games.federated import Federated, attacks
from double_oracle.strategies import PopulationSearch
from double_oracle.strategies.actor_critic import A3C, Synchronous

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = {
    x.relative_to(ROOT).as_posix(): x for x in (ROOT / "README.md", *sorted(DOCS.rglob("*.md")))
}
GAMES = (
    "attack-graph",
    "backdoors",
    "detection",
    "exact-games",
    "federated",
    "federated-rl",
    "pettingzoo",
    "teams",
)
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"# (\w+\.(?:py|gin|csv))\n")
# Commands with these flags need a cluster, or data sets that the reader has fetched.
_ONLY_PARSED = {"--cluster", "--data-dir"}
# Upper limits for settings of these names. With dozens of runs, even --quick costs too much.
_BUDGETS = {
    "rounds": 2,
    "slots": 2,
    "steps": 2,
    "points": 2,
    "checkpoints": 1,
    "choosing_episodes": 1,
    "cell_episodes": 2,
    "trial_episodes": 2,
    "final_episodes": 2,
}


def examples(page):
    """Yields (language, text) for each block of code or data, and ("command", words) for each
    call of run_do.py.
    """
    for language, text in _BLOCK.findall(page.read_text()):
        if language in ("python", "gin", "csv"):
            yield language, text
        for line in text.replace("\\\n", " ").splitlines() if language == "sh" else ():
            if line.startswith("python run_do.py"):
                yield "command", shlex.split(line, comments=True)[2:]


def links(page):
    """Yields the path and the anchor of each link to a local file."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", _BLOCK.sub("", page.read_text())):
        file, _, anchor = target.partition("#")
        yield (page.parent / file).resolve() if file else page, anchor


def exists(path, anchor):
    """Returns whether the file exists and, if an anchor is given, has that heading."""
    if not (anchor and path.exists()):
        return path.exists()
    headings = re.findall(r"^#+ (.*)", _BLOCK.sub("", path.read_text()), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]


def shrunk(value, whole_suite):
    """Returns a copy of the value with tiny budgets in all its settings."""
    if type(value) is tuple:
        return tuple(shrunk(x, whole_suite) for x in value)
    if isinstance(value, A3C):
        return Synchronous()  # Each process would import torch anew.
    if not isinstance(value, Settings):
        return value
    settings = {name: shrunk(x, whole_suite) for name, x in settings_of(value).items()}
    lowered = {name: min(x, _BUDGETS[name]) for name, x in settings.items() if name in _BUDGETS}
    if isinstance(value, PopulationSearch):
        lowered |= {"points": 4, "generations": 1}  # It accepts no fewer points.
    if isinstance(value, Federated) and not whole_suite:
        # The suite's attacks are most of a tiny federated run's cost.
        lowered["audit_attacks"] = (attacks.IPM(),)
    return value.replace(**settings | lowered)


@pytest.fixture
def cheaply(monkeypatch, whole_suite):
    """Shrinks every experiment, and renders no picture, since no example reads one."""
    monkeypatch.setattr(
        "double_oracle.cli.experiment.load",
        lambda *args, **kwargs: shrunk(load(*args, **kwargs), whole_suite),
    )
    for module in ("scoring", "audit_api"):
        monkeypatch.setattr(
            f"double_oracle.runs.{module}.load",
            lambda *args, **kwargs: shrunk(load(*args, **kwargs), whole_suite),
        )
    create = Run.create
    monkeypatch.setattr(
        Run, "create", lambda path, x, **kwargs: create(path, shrunk(x, whole_suite), **kwargs)
    )
    monkeypatch.setattr(
        "double_oracle.reporting.tensorboard.view.TensorBoardView.show", lambda *_: None
    )
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


@pytest.fixture
def reader(elsewhere, monkeypatch):
    """Yields a module for a page's Python, with the kinds of other tests hidden from it."""
    for name in ("examples", "benchmarks"):
        (elsewhere / name).symlink_to(ROOT / name)
    monkeypatch.syspath_prepend(elsewhere)
    kinds = known_kinds()
    before, examples = dict(kinds), ["small_cnn", *(x.stem for x in ROOT.glob("examples/*.py"))]
    held = {name: sys.modules.pop(name) for name in examples if name in sys.modules}
    for name in [
        x for x, kind in kinds.items() if not kind.__module__.startswith("double_oracle.")
    ]:
        del kinds[name]
    monkeypatch.setitem(sys.modules, "reader", module := types.ModuleType("reader"))
    yield module
    for name in (*examples, *(x.stem for x in elsewhere.glob("*.py"))):
        sys.modules.pop(name, None)
    sys.modules.update(held)
    kinds.clear()
    kinds.update(before)


def quickly(words):
    arguments = parse(words)
    words = [*words, *["--quick"] * bool(getattr(arguments, "config", None))]
    words += ["--quick"] * bool(arguments.command == "score" and arguments.track)
    if arguments.command == "audit" and arguments.seeds:
        words.append("--seeds=1")
    words += ["--workers=1"] * hasattr(arguments, "workers")
    return words + ["--epochs=2"] * bool(getattr(arguments, "epochs", None))


def cases():
    """Yields each page that has examples, and a federated one again with the whole suite."""
    for name, page in PAGES.items():
        found = list(examples(page))
        commands = " ".join(" ".join(words) for language, words in found if language == "command")
        # A track's heats need the whole suite, with which a grid of audits would take long.
        races, grid = "--track" in commands, "--defence" in commands and "--sweep" in commands
        # Other pages run the README's commands too, so only its slow case is needed.
        if found and not races and name != "README.md":
            yield pytest.param(name, False, id=name, marks=[pytest.mark.slow] * grid)
        if races or ("fl_" in commands and not grid):
            yield pytest.param(name, True, id=f"{name} with the suite", marks=pytest.mark.slow)


@pytest.mark.parametrize(("name", "whole_suite"), list(cases()))
def test_its_examples_run(name, reader, cheaply):
    for language, text in examples(PAGES[name]):
        if language == "command":
            words = quickly(text)
            assert _ONLY_PARSED.intersection(words) or main(words) == 0, words
        elif file := _FILE_NAME.match(text):
            Path(file[1]).write_text(text)
        elif language == "gin":
            Path("unnamed.gin").write_text(text)
            load_config("unnamed.gin")
        else:
            exec(compile(text, str(PAGES[name]), "exec"), vars(reader))
    if Path("flower_app.py").exists():
        serve(importlib.import_module("flower_app"))


def serve(app):
    """Runs a page's Flower app on ten nodes, in place of `flwr run`."""
    from local_grid import run_apps

    (run,) = Path("runs").glob("*/summary.json")
    nodes = [{"partition-id": i} for i in range(10)]
    run_apps(app.server, app.client, nodes, {"run": str(run.parent)})
    assert torch.load("model.pt")["1.num_batches_tracked"] == Run(run.parent).experiment.game.rounds


@pytest.mark.parametrize("name", PAGES)
def test_its_blocks_name_their_language(name):
    """Otherwise an example would be passed over."""
    assert all(language for language, _ in _BLOCK.findall(PAGES[name].read_text()))


@pytest.mark.parametrize("name", PAGES)
def test_its_links_lead_somewhere(name):
    assert [link for link in links(PAGES[name]) if not exists(*link)] == []


def test_the_readme_leads_to_the_index_and_the_index_to_every_page():
    index = DOCS / "README.md"
    assert index in dict(links(ROOT / "README.md"))
    assert dict(links(index)).keys() == set(DOCS.rglob("*.md")) - {index}


def test_every_page_that_the_source_names_exists():
    folders = ("double_oracle", "games", "strategies", "configs", "examples", "benchmarks")
    files = [x for name in folders for x in (ROOT / name).rglob("*") if x.suffix in (".py", ".gin")]
    missing = [
        (file.relative_to(ROOT).as_posix(), page, anchor)
        for file in files
        for page, anchor in re.findall(r"\b(docs/[\w/-]+\.md)(?:#([\w-]+))?", file.read_text())
        if not exists(ROOT / page, anchor)
    ]
    assert files
    assert missing == []


@pytest.mark.parametrize("name", GAMES)
def test_each_games_page_follows_the_template(name):
    text = PAGES[f"docs/reference/{name}.md"].read_text()
    sections = re.findall(r"^## (.*)", text, re.MULTILINE)
    assert sections == ["Configs", "Rules", "Settings", "Results", "Limits"]
    rows = re.findall(r"^\| (\w+) \|", text.partition("\n## ")[0], re.MULTILINE)
    assert rows == ["Kind", "Defender", "Attacker", "Episode", "Payoff"]
