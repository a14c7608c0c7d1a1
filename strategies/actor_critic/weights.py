"""Named linear layers in one vector, which is all that processes, optimisers and files share."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor


class Layer(NamedTuple):
    """copies: 1, or one for each seat. gain: the first weights' deviation times sqrt(inputs)."""

    inputs: int
    outputs: int
    copies: int = 1
    gain: float = math.sqrt(2)

    @property
    def sizes(self) -> tuple[int, int]:
        """Of its matrices and of its biases."""
        return self.copies * self.inputs * self.outputs, self.copies * self.outputs


Layers = Mapping[str, Layer]


def size_of(layers: Layers) -> int:
    return sum(sum(layer.sizes) for layer in layers.values())


def first_weights(layers: Layers, generator: torch.Generator) -> Tensor:
    pieces = []
    for layer in layers.values():
        matrices, biases = layer.sizes
        scale = layer.gain / math.sqrt(layer.inputs)
        pieces += [scale * torch.randn(matrices, generator=generator), torch.zeros(biases)]
    return torch.cat(pieces)


class Weights:
    """Views of `vector`: matrices [copies, inputs, outputs] and biases [copies, 1, outputs]."""

    def __init__(self, layers: Layers, vector: Tensor) -> None:
        pieces = iter(vector.split_with_sizes([n for x in layers.values() for n in x.sizes]))
        self.layers = {
            name: tuple(next(pieces).view(x.copies, rows, x.outputs) for rows in (x.inputs, 1))
            for name, x in layers.items()
        }

    def __call__(self, name: str, inputs: Tensor) -> Tensor:
        """inputs: [seats, ..., inputs]. Each seat meets its own copy, if there are several."""
        matrices, biases = self.layers[name]
        rows = inputs.reshape(len(matrices), -1, inputs.shape[-1])
        return torch.baddbmm(biases, rows, matrices).view(*inputs.shape[:-1], -1)
