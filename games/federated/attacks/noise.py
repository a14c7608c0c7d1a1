"""Random updates."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from double_oracle.checking import Positive

from ..tactics import Knobs
from .base import Attack, scale
from .intel import Intel


class GaussianNoise(Attack, kind="GaussianNoise"):
    """Each client sends its own noise, of mean 0 and deviation `sigma`."""

    KNOBS = ("sigma",)
    sigma: Positive = 1.0

    def strengths(self) -> Mapping[str, tuple[float, float]]:
        return {"sigma": (1e-4, 100)}

    def craft(self, intel: Intel, knobs: Knobs) -> Tensor:
        return scale(draw(intel, Tensor.normal_), knobs["sigma"])

    @property
    def label(self) -> str:
        return "gaussian-noise"

    def words(self, knobs: Mapping[str, str]) -> str:
        return f"Gaussian noise with sigma {knobs['sigma']}"


def draw(intel: Intel, sample: Callable[..., Tensor]) -> Tensor:
    """[episodes, clients, parameters], in which `sample` has filled the malicious places."""
    weights = intel.weights
    generator = torch.Generator(weights.device)
    draws = weights.new_zeros(*intel.malicious.shape, weights.shape[1])
    for episode, seed in enumerate(intel.luck.seeds()):
        generator.manual_seed(seed)
        for slot in np.flatnonzero(intel.malicious[episode]).tolist():
            sample(draws[episode, slot], generator=generator)
    return draws
