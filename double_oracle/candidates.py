"""Trains several responses for one job, and keeps the best."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from double_oracle.experiment import Experiment
from double_oracle.jobs import Train
from double_oracle.lab import Lab
from double_oracle.luck import derive
from double_oracle.oracle import Response
from double_oracle.record import Curve

Key = TypeVar("Key")


def best_responses(
    experiment: Experiment, lab: Lab, stage: str, jobs: Mapping[Key, Train]
) -> dict[Key, Response]:
    """The first candidate is the job itself. They are compared on episodes of their own, so that
    the winner's luck there does not flatter its gain in the trial."""
    numbers = range(1, experiment.candidates + 1)
    copies = {
        (key, n): replace(job, name=f"{job.name}, candidate {n}", seed=derive(job.seed, n))
        if n > 1
        else job
        for n in numbers
        for key, job in jobs.items()
    }
    found = dict(lab.respond(f"{stage}: training responses", experiment.scheme, copies))
    if len(numbers) == 1:
        return {key: found[key, 1] for key in jobs}
    best = {}
    for key, job in jobs.items():
        players = {
            n: {job.side: found[key, n].strategy, job.side.other: job.opponent} for n in numbers
        }
        name, seed = f"{stage}: choosing among the {job.side}'s", derive(job.seed, "choosing")
        samples = lab.expect(name, players, seed, experiment.trial_episodes)
        scores = {n: float(samples[n].payoffs[job.side.player].mean()) for n in numbers}
        winner = found[key, numbers[np.argmax(list(scores.values()))]]
        best[key] = winner.replace(curves={**winner.curves, "candidates": Curve.of(scores)})
    return best
