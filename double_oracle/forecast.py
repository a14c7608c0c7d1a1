"""Estimates how long a run or an audit will take, before it starts."""

import time

from double_oracle.auditable import Auditable
from double_oracle.executors.threads import one_thread
from double_oracle.experiment import Experiment
from double_oracle.luck import Luck
from double_oracle.oracle import Oracle
from double_oracle.sides import Side
from double_oracle.simulation import Match

_PROBE_SECONDS = 0.3


def forecast(experiment: Experiment, workers: int) -> float | None:
    """Seconds to the answer, if every response is admitted and costs as the opening ones do.

    None if the game does not know the length of its episodes.
    """
    game, turns = experiment.game, experiment.epochs - 1
    if game.horizon is None:
        return None
    sizes = {
        side: len(experiment.opening(side)) + turns * (side in experiment.oracles) for side in Side
    }
    sizes[Side.DEFENDER] += len(experiment.trained_defences)
    pace = _seconds_a_step(experiment)

    def seconds(oracle: Oracle, side: Side) -> float:
        steps = oracle.planned_steps(game, list(filter(oracle.supports, game.controls(side))))
        with one_thread():
            return pace * steps + oracle.learning_seconds(game, side)

    training = {side: seconds(oracle, side) for side, oracle in experiment.oracles.items()}
    first = max((seconds(x, Side.DEFENDER) for x in experiment.trained_defences), default=0)
    episodes = (
        (sizes[Side.DEFENDER] + 2) * sizes[Side.ATTACKER] * experiment.cell_episodes
        + (5 * turns + 6) * experiment.trial_episodes
        + 4 * experiment.final_episodes
    )

    def together(sides: list[Side]) -> float:
        """More workers than the jobs have cores do not hasten them."""
        alone = [training[side] / experiment.oracles[side].cores for side in sides]
        return max([sum(training[side] for side in sides) / workers, *alone])

    each_turn = together(list(training) * experiment.candidates)
    final = together([Side.ATTACKER] * 2 * (Side.ATTACKER in training))
    return pace * episodes * game.horizon / workers + first + turns * each_turn + final


def forecast_audit(experiment: Experiment, workers: int, defences: int) -> float | None:
    """Seconds for auditing so many, if they and every attack cost as the opening ones do."""
    game, side = experiment.game, Side.ATTACKER
    if game.horizon is None or not isinstance(game, Auditable):
        return None
    scripted = game.scripted_attacks()
    jobs = [(experiment.attacker, x) for x in game.controls(side)]
    jobs += [(experiment.tuner, x.strength) for x in scripted if x.strength]
    steps = [
        oracle.planned_steps(game, [control])
        for oracle, control in jobs
        if oracle and oracle.supports(control)
    ]
    episodes = (
        2 * (len(scripted) + len(steps)) * experiment.cell_episodes
        + 6 * experiment.trial_episodes
        + 3 * experiment.final_episodes
    )
    total = max([sum(steps) / workers, *steps]) + episodes * game.horizon / workers
    return defences * total * _seconds_a_step(experiment)


def _seconds_a_step(experiment: Experiment) -> float:
    """For one episode. The last opening strategies play, since the first attacker often idles."""
    game = experiment.game
    luck = Luck(0, range(min(game.batch_size, experiment.cell_episodes)))
    with one_thread():
        match, times = Match(game, {side: game.opening(side)[-1] for side in Side}, luck), [0.0]
        while match.live.any() and sum(times) < _PROBE_SECONDS:
            began = time.process_time()
            for side in Side:
                _ = match.view(side).observation
            match.step()
            times.append(time.process_time() - began)
    # The first step also warms caches, and counts only if it is the only one.
    counted = times[2:] or times[1:]
    return sum(counted) / len(counted) / len(luck)
