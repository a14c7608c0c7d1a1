"""Checks the Nash solver on 10,000 awkward games, then times it beside Gambit's `lcp_solve`.

pip install --pre pygambit
OMP_NUM_THREADS=1 python benchmarks/solver.py
"""

import argparse
import collections
import importlib.metadata
import importlib.util
import math
import signal
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from double_oracle.solvers import Bimatrix, Profile, is_equilibrium, solve_nash
from tests.core.solvers.awkward_games import awkward_game, exact_regret

T = TypeVar("T")
GAMBIT_SECONDS = 3


def timed(function: Callable[..., T], *arguments: Any, **options: Any) -> tuple[T, float]:
    """The result, and the milliseconds of CPU time that it took."""
    start = time.process_time()
    result = function(*arguments, **options)
    return result, (time.process_time() - start) * 1000


def check_awkward_games(count: int) -> bool:
    """Returns whether every answer's exact regret is within the bound."""
    results = collections.defaultdict(list)
    for seed in range(count):
        family, game = awkward_game(seed)
        profile, milliseconds = timed(solve_nash, game)
        results[family].append((float(exact_regret(game, profile)), milliseconds))
    print("| Family | Games | Worst regret / range | Median ms | Slowest ms |")
    for family, rows in results.items():
        regrets, times = zip(*rows, strict=True)
        print(
            f"| {family} | {len(rows)} | {max(regrets):.1e} "
            f"| {statistics.median(times):.2f} | {max(times):.0f} |"
        )
    return all(regret <= 1e-8 for rows in results.values() for regret, _ in rows)


def race_gambit(count: int, size: int = 200) -> None:
    """Times the solves alone: building Gambit's game is not counted against it."""
    if importlib.util.find_spec("pygambit") is None:
        sys.exit("The comparison needs Gambit: pip install --pre pygambit")
    results = collections.defaultdict(list)
    for seed in range(count):
        game = Bimatrix(*np.random.default_rng(seed).random((2, size, size)))
        profile, ours = timed(solve_nash, game)
        assert exact_regret(game, profile) <= 1e-8
        with ProcessPoolExecutor(1) as pool:
            try:
                theirs = pool.submit(_time_gambit, game).result()
            except BrokenProcessPool:
                theirs = math.inf
        results["all"].append((ours, theirs))
        if profile.row.max() < 1:
            results["no pure equilibrium"].append((ours, theirs))
        if theirs < math.inf:
            results["solved by Gambit"].append((ours, theirs))
            if profile.row.max() < 1:
                results["no pure equilibrium, solved by Gambit"].append((ours, theirs))
    version = importlib.metadata.version("pygambit")
    print(f"\nRandom {size}x{size} general-sum games, beside pygambit {version}")
    print(f"inf: no valid answer in {GAMBIT_SECONDS} s")
    print("| Games | Count | Ours, median (range) ms | Gambit | Ratio of medians |")
    for group, rows in results.items():
        both = np.array(rows).T
        spans = " | ".join(f"{np.median(t):.1f} ({t.min():.1f} to {t.max():.0f})" for t in both)
        print(
            f"| {group} | {len(rows)} | {spans} | {np.median(both[1]) / np.median(both[0]):.0f} |"
        )


def _time_gambit(game: Bimatrix) -> float:
    """Runs in a process of its own, which the timer ends: some of Gambit's paths take minutes."""
    pygambit = importlib.import_module("pygambit")
    table = pygambit.StrategicGame.from_arrays(game.row, game.column)
    signal.setitimer(signal.ITIMER_PROF, GAMBIT_SECONDS)
    answer, milliseconds = timed(pygambit.nash.lcp_solve, table, rational=False, stop_after=1)
    signal.setitimer(signal.ITIMER_PROF, 0)
    valid = any(is_equilibrium(game, _profile(table, found)) for found in answer.equilibria)
    return milliseconds if valid else math.inf


def _profile(table: Any, mixtures: Any) -> Profile:
    return Profile(
        *(
            np.array([float(mixtures[player][s]) for s in table.get_strategies(player)])
            for player in table.players
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, default=10_000, help="awkward games to check")
    parser.add_argument("--races", type=int, default=20, help="large games to time")
    options = parser.parse_args()
    # SciPy is imported on first use, which must not be timed as part of a solve.
    solve_nash(Bimatrix(np.eye(2)))
    if not check_awkward_games(options.games):
        sys.exit("An answer's regret is above 1e-8 of the payoff range.")
    if options.races:
        race_gambit(options.races)


if __name__ == "__main__":
    main()
