"""The Python API: runs, configs and matches, for a script or a notebook."""

import json
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from double_oracle.base.checking import Count, Mismatch, Natural, conform
from double_oracle.base.errors import UserError
from double_oracle.base.exits import refusing_exit
from double_oracle.base.folders import claim
from double_oracle.base.memory import explaining_shortage, require
from double_oracle.base.sides import Side
from double_oracle.config import load
from double_oracle.config.quick import cap_objects
from double_oracle.core.game import Game
from double_oracle.core.mixture import Mixture
from double_oracle.core.strategy import Strategy
from double_oracle.executors import open_executor
from double_oracle.psro.experiment import Experiment, Sample
from double_oracle.psro.runner import JobRunner
from double_oracle.results.record import Estimate
from double_oracle.results.statistics import mean_of
from double_oracle.runs import preflight, unread
from double_oracle.runs.capacity import check_capacity, check_driver
from double_oracle.runs.driver import advance_with_charts
from double_oracle.store.folder import RunFolder, refuse_another_run
from double_oracle.store.saved import SavedRun, Setup, moved_files
from double_oracle.store.strategy_files import load_strategies
from double_oracle.store.summary import summarise


@refusing_exit()
def load_config(*configs: str | Path, bindings: str | Sequence[str] = ()) -> Experiment:
    """Builds an experiment from gin files, as --config does, and `bindings`, as --set does."""
    bindings = [bindings] if isinstance(bindings, str) else bindings
    moves = moved_files(configs)
    return load(Experiment, configs, bindings=bindings, unread=unread.in_run, moves=moves)


class Run:
    """A run folder, which the command line can resume and report on too.

    Opening one changes nothing. It is locked only while its epochs are running.
    """

    _running: Generator[dict[str, Any], None, None] | None = None

    @refusing_exit()
    def __init__(self, path: str | Path, *, trust_pickles: bool = False) -> None:
        self._saved, self._trust = SavedRun(absolute(path), trust=trust_pickles), trust_pickles

    @classmethod
    @refusing_exit()
    def create(
        cls,
        path: str | Path,
        experiment: Experiment,
        *,
        strategies: str | Path | Sequence[str | Path] = (),
        trust_pickles: bool = False,
        quick: bool = False,
    ) -> Self:
        """Makes a run with no epoch yet. The keywords mean what the flags of those names do."""
        experiment = checked("experiment", experiment, Experiment)
        preflight.warn_of_unused_controls(experiment)
        experiment = cap_objects(experiment) if quick else experiment
        check_driver(experiment)
        paths = [strategies] if isinstance(strategies, str | Path) else strategies
        with claim(absolute(path)) as out:
            saved = load_strategies(map(absolute, paths), experiment.game, trust=trust_pickles)
            preflight.rehearse(experiment, saved)
            folder = RunFolder.create_in(out, Setup.of(experiment, saved), quick=quick)
            folder.close()
        run = cls.__new__(cls)
        # Any code in its files is the caller's own.
        run._saved, run._trust = folder, True
        return run

    @property
    def path(self) -> Path:
        return self._saved.path

    @property
    def experiment(self) -> Experiment:
        return self._saved.experiment

    @property
    def summary(self) -> dict[str, Any]:
        """The content of summary.json."""
        summary: dict[str, Any] = json.loads(json.dumps(summarise(self._saved.record)))
        return summary

    def strategies(self, side: Side | str) -> dict[str, Strategy]:
        """Returns strategies by name: the payoff matrix's in order, then the challengers."""
        return self._saved.strategies(Side(side))

    def equilibrium(self, side: Side | str) -> Mixture:
        """Returns that side's equilibrium mixture after the last completed epoch."""
        return self._saved.equilibrium[Side(side)]

    def recommended(self) -> Mixture:
        """Returns the defence that the finished run recommends: see `Experiment.recommend`."""
        return self._saved.recommended

    def epochs(
        self,
        limit: int | None = None,
        *,
        workers: int | None = None,
        cluster: str | None = None,
        device: str = "cpu",
    ) -> Iterator[dict[str, Any]]:
        """Continues the run, and yields each new entry of `summary["history"]` once it is saved.

        The final evaluation follows the last epoch. Leaving the loop early loses nothing. `limit`
        means what --epochs does, and the keywords what the flags of those names do.
        """
        limit = checked("limit", limit, Count | None)
        workers = checked("workers", workers, Count | None)
        if self._running is not None:
            self._running.close()
        self._running = self._advance(limit, workers, cluster, device)
        return _closed_when_dropped(self._running)

    def finish(
        self,
        limit: int | None = None,
        *,
        workers: int | None = None,
        cluster: str | None = None,
        device: str = "cpu",
    ) -> dict[str, Any]:
        """Goes through all of `epochs`, and returns `summary`."""
        for _ in self.epochs(limit, workers=workers, cluster=cluster, device=device):
            pass
        return self.summary

    def __repr__(self) -> str:
        record = self._saved.record
        state = "finished" if record.final else "unfinished"
        return f"<Run {self.path}, {state} after epoch {len(record.history)}>"

    def _advance(
        self, limit: int | None, workers: int | None, cluster: str | None, device: str
    ) -> Generator[dict[str, Any], None, None]:
        refuse_another_run(self.path, self._saved.manifest)
        self._saved = folder = RunFolder(self.path, trust=self._trust, setup=self._saved.setup)
        with folder, explaining_shortage():
            if limit is not None:
                folder.set_epoch_limit(limit)
            if folder.record.final:
                return
            check_capacity(folder.experiment, workers=workers, cluster=cluster, device=device)
            preflight.rehearse_run(folder)
            game = folder.experiment.game
            with open_executor(game, workers, cluster=cluster, device=device) as executor:
                for record in advance_with_charts(folder, executor, lambda *_: None):
                    if record.final is None:
                        yield self.summary["history"][-1]


@refusing_exit()
def play(
    game: Game, defender: Strategy, attacker: Strategy, *, episodes: int = 128, seed: int = 0
) -> dict[str, Estimate]:
    """Returns each side's mean payoff with its 95% interval, on episodes that no run has used.

    Every member of a mixture plays its share. An exact game's payoffs are computed instead.
    """
    checked("game", game, Game)
    players = {Side.DEFENDER: defender, Side.ATTACKER: attacker}
    for side, strategy in players.items():
        checked(side, strategy, Strategy)
        if isinstance(strategy, Mixture) and strategy.side is not side:
            raise UserError(f"The {side} was given the {side.other}'s mixture. Swap them.")
        game.check(side, strategy)
    episodes, seed = checked("episodes", episodes, Sample), checked("seed", seed, Natural)
    require(*game.memory_needs(min(episodes, game.batch_size)))
    game.rehearse(players.values())
    with open_executor(game, 1) as executor:
        runner = JobRunner(game=game, executor=executor, progress=lambda *_: None)
        payoffs = runner.expect("playing", {None: players}, seed, episodes)[None].payoffs
    return {side.value: mean_of(payoffs[side.player]) for side in Side}


def _closed_when_dropped(epochs: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Wraps the epochs, so that a `break` stops the workers although the run still holds them."""
    with refusing_exit():
        yield from epochs


def checked(name: str, value: Any, hint: Any) -> Any:
    try:
        return conform(value, hint)
    except Mismatch as mismatch:
        raise UserError(f"{name} {mismatch}.") from None


def absolute(path: str | Path) -> Path:
    return Path(path).expanduser().absolute()
