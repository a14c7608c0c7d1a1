import ast
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = ("double_oracle", "games", "strategies", "configs")
BARE = {"games", "strategies", "configs"}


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


def test_the_wheel_holds_every_module_and_config_under_one_name(tmp_path):
    for name in FOLDERS:
        shutil.copytree(ROOT / name, tmp_path / name)
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"],
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    (wheel,) = tmp_path.glob("dist/*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    sources = [
        x.relative_to(ROOT).as_posix()
        for name in FOLDERS
        for x in (ROOT / name).rglob("*")
        if x.suffix in (".py", ".gin", ".typed")
    ]
    assert packed == {"double_oracle/" + name.removeprefix("double_oracle/") for name in sources}
