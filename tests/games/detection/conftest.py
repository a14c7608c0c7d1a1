import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def nsl_kdd():
    folder = Path(os.environ.get("DOUBLE_ORACLE_DATA", ""), "nsl-kdd")
    if not all((folder / x).is_file() for x in ("KDDTrain+_20Percent.txt", "KDDTest+.txt")):
        pytest.skip("DOUBLE_ORACLE_DATA does not name a folder with nsl-kdd/")
    return folder
