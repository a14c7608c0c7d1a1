"""95% intervals."""

import numpy as np
from scipy.special import stdtrit

from double_oracle.arrays import Floats
from double_oracle.empirical import EmpiricalGame
from double_oracle.record import Estimate
from double_oracle.sides import Side
from double_oracle.solvers import Profile, Selection, solve_nash


def mean_of(samples: Floats) -> Estimate:
    """Student's t interval for the mean of two or more episodes."""
    mean, n = samples.mean(), len(samples)
    margin = stdtrit(n - 1, 0.975) * samples.std(ddof=1) / np.sqrt(n)
    return Estimate(mean=mean, low=mean - margin, high=mean + margin)


def value_of(
    game: EmpiricalGame, equilibrium: Profile, selection: Selection, resamples: int, seed: int
) -> dict[Side, Estimate]:
    """Each side's equilibrium payoff, with the percentiles of bootstrap copies solved anew."""
    copies = game.resampled(np.random.default_rng(seed), resamples)
    values = [copy.payoffs(solve_nash(copy, selection)) for copy in copies]
    lows, highs = np.quantile(values, [0.025, 0.975], axis=0)
    means = game.means().payoffs(equilibrium)
    return {
        side: Estimate(mean=mean, low=min(low, mean), high=max(high, mean))
        for side, mean, low, high in zip(Side, means, lows, highs, strict=True)
    }
