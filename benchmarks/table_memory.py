"""The time and the peak memory of loading a table with NSL-KDD's rows, and with ten times as many.

The rows are those of the user's training file, repeated. Memory is read from Linux's /proc.

Usage: DOUBLE_ORACLE_DATA=FOLDER python benchmarks/table_memory.py
"""

import itertools
import multiprocessing
import os
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from markdown_table import header, row

from double_oracle.games.detection.records.nsl_kdd import NslKdd
from double_oracle.games.detection.records.reading import values_of

# Those of the full KDDTrain+.txt and of KDDTest+.txt.
TRAIN_ROWS, TEST_ROWS = 125_973, 22_544


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(folder):
    os.environ["DOUBLE_ORACLE_DATA"] = folder
    before, began = resident("VmRSS"), time.process_time()
    NslKdd().load()
    return time.process_time() - began, resident("VmHWM") - before


if __name__ == "__main__":
    source = NslKdd()
    schema = source.load().schema
    lines = Path(source.find(source.train_file)).read_text().splitlines(keepends=True)
    header("Rows", "Files, MB", "Peak above the imports, MB", "Peak / files", "CPU seconds")
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            for name, rows in ((source.train_file, TRAIN_ROWS), (source.test_file, TEST_ROWS)):
                with Path(folder, name).open("w") as file:
                    file.writelines(itertools.islice(itertools.cycle(lines), times * rows))
            size = sum(path.stat().st_size for path in Path(folder).iterdir())
            # A process remembers its highest peak, so each size needs a new one.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                seconds, peak = pool.submit(measure, folder).result()
        figures = f"{size / 1e6:.0f}", f"{peak / 1e6:.0f}", f"{peak / size:.1f}", f"{seconds:.1f}"
        row(f"{times * (TRAIN_ROWS + TEST_ROWS):,}", *figures)
    began = time.process_time()
    for line in lines:
        values_of(line, schema, "a record")
    print(f"\nOne line of a stream: {1e6 * (time.process_time() - began) / len(lines):.0f} µs")
