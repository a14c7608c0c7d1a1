import ast
import configparser
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
FOLDERS = ("double_oracle", "games", "strategies", "configs", "leaderboard")
BARE = {"games", "strategies", "configs"}

# From the bottom up. A part of the core imports only itself and the parts of lower layers.
LAYERS = (
    "__version__ moved",
    "base",
    "solvers config executors",
    "meta_solvers results",
    "core",
    "psro adapters contract",
    "evaluation store",
    "game_files",
    "reporting",
    "runs",
    "cli",
)


def imports(path):
    """Absolute names, with a relative import resolved as it is once installed."""
    package = path.relative_to(ROOT).parts[:-1]
    package = package if package[0] == "double_oracle" else ("double_oracle", *package)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            yield from (".".join(filter(None, [*base, node.module, x.name])) for x in node.names)


@pytest.mark.parametrize("folder", FOLDERS[:3])
def test_imports_point_one_way(folder):
    banned = BARE | {f"double_oracle.{name}" for name in BARE - {folder}}
    found = [(path.name, name) for path in (ROOT / folder).rglob("*.py") for name in imports(path)]
    assert any(name.startswith("double_oracle.") for _, name in found)
    assert [x for x in found if any(f"{x[1]}.".startswith(f"{bad}.") for bad in banned)] == []


def test_each_layer_of_the_core_imports_only_lower_ones():
    height = {part: level for level, parts in enumerate(LAYERS) for part in parts.split()}
    core = ROOT / "double_oracle"
    assert {x.stem for x in core.glob("*.py")} == {"__init__", "moved"}
    edges = {
        (path.relative_to(core).parts[0], name.split(".")[1])
        for path in core.glob("*/**/*.py")
        for name in imports(path)
        if name.startswith("double_oracle.")
    }
    assert ("cli", "runs") in edges
    assert [(a, b) for a, b in edges if a != b and height[a] <= height[b]] == []


def test_the_architecture_page_lists_the_layers_in_their_order():
    page = (ROOT / "docs/architecture.md").read_text()
    rows = re.findall(r"^\| \d \| (.*?) \|", page, re.MULTILINE)
    assert [" ".join(re.findall(r"`(\w+)/`", row)) for row in rows] == list(LAYERS[1:])


def test_every_library_that_the_source_imports_is_declared():
    (setup := configparser.ConfigParser()).read(ROOT / "setup.cfg")
    extras = [x for name, x in setup["options.extras_require"].items() if name != "dev"]
    lines = " ".join([setup["options"]["install_requires"], *extras]).split()
    declared = {canonicalize_name(Requirement(line).name) for line in lines}
    paths = [path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")]
    modules = {name.split(".")[0] for path in paths for name in imports(path)}
    providers = importlib.metadata.packages_distributions()
    needed = {
        canonicalize_name(providers[name][0])
        for name in modules - sys.stdlib_module_names - {"double_oracle"}
    }
    assert "torch" in needed
    assert needed - declared == set()


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """What a clone holds of the product."""
    folder = tmp_path_factory.mktemp("source")
    for name in FOLDERS:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    identity = "-c", "user.name=test", "-c", "user.email=test@localhost"
    for words in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Copy"]):
        call("git", *words, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source):
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=source)
    return next(source.glob("dist/*.whl"))


def call(*command, cwd):
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | {"PYTHONPATH": ""}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
@pytest.mark.slow
def test_installed_it_runs_beside_a_users_own_games_and_configs(origin, source, wheel, tmp_path):
    """The new environment borrows this one's libraries, but not its link to the clone."""
    venv.create(tmp_path / "env", symlinks=True)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    python, what = (
        tmp_path / "env/bin/python",
        wheel if origin == "wheel" else f"git+file://{source}",
    )
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed"
    call(python, "-m", "pip", "install", "--no-compile", *offline, what, cwd=tmp_path)

    (work := tmp_path / "work/configs").mkdir(parents=True)
    for name in ("configs/__init__.py", "games.py", "strategies.py"):
        (work.parent / name).write_text("raise SystemExit('this is the user\\'s own file')")
    (work / "fl_krum.gin").write_text("this is the user's own file")
    where = "import double_oracle.games.gate as x; print(x.__file__)"
    assert call(python, "-c", where, cwd=work.parent).startswith(str(packages))
    flags = (
        "--config",
        "fl_krum.gin",
        "--quick",
        "--epochs=1",
        "--set=Experiment.suite=None",
        *("--set=Federated.rounds=2", "--set=TD3.steps=16", "--set=DQN.steps=16"),
        f"--workers={1 + (origin == 'wheel')}",
    )
    assert "worst found" in call(tmp_path / "env/bin/run-do", *flags, cwd=work.parent)
    assert len([*work.parent.glob("runs/fl_krum-*/summary.json")]) == 1


def test_the_wheel_holds_every_module_and_config_under_one_name(wheel):
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    sources = [
        x.relative_to(ROOT).as_posix()
        for name in FOLDERS
        for x in (ROOT / name).rglob("*")
        if x.suffix in (".py", ".pyi", ".gin", ".typed", ".json")
    ]
    assert packed == {"double_oracle/" + name.removeprefix("double_oracle/") for name in sources}
