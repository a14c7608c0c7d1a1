"""The reference CNN's costliest convolution, with a third of the arithmetic.

A 6x6 kernel at stride 2 is a 3x3 kernel at stride 1, on an image whose 2x2 blocks have become
channels. A 14x14 image is then a single 7x7 tile, which Winograd's method convolves with 49
products instead of 225 (Lavin and Gray 2016).
"""

import functools

import numpy as np
import torch
from torch import Tensor, nn

_TILE, _KERNEL, _RESULT = 7, 3, 5
# Where the polynomials are evaluated, besides infinity. Small points keep the rounding small.
_POINTS = (0, 1, -1, 2, -0.5, 0.5)


class StridedConvolution(nn.Conv2d):
    """torch's own 6x6 convolution at stride 2, to about five digits."""

    def __init__(self, channels: int, filters: int) -> None:
        super().__init__(channels, filters, 2 * _KERNEL, stride=2)

    def forward(self, images: Tensor) -> Tensor:
        # In bfloat16 the transforms would leave no digit, and a GPU's library picks its own method.
        plain = torch.is_autocast_enabled("cpu") or not images.is_cpu
        if plain or images.shape[2:] != (2 * _TILE, 2 * _TILE):
            return super().forward(images)
        assert self.bias is not None
        of_images, of_kernels, back = (x.to(images) for x in _transforms())
        tiles = (of_images @ _by_block(images)).view(_TILE**2, len(images), -1)
        kernels = (of_kernels @ _by_block(self.weight)).view(_TILE**2, self.out_channels, -1)
        maps = (back @ (tiles @ kernels.mT).flatten(1)).view(_RESULT, _RESULT, len(images), -1)
        return (maps + self.bias).permute(2, 3, 0, 1)


def _by_block(images: Tensor) -> Tensor:
    """[n, channels, 2k, 2k] to [k * k, n * 4 * channels]."""
    count, channels, side = len(images), images.shape[1], images.shape[2] // 2
    # By way of channels last, so that the gradient arrives in the layout of the layer before.
    blocks = images.permute(0, 2, 3, 1).reshape(count, side, 2, side, 2, channels)
    return blocks.permute(1, 3, 0, 2, 4, 5).reshape(side**2, -1)


@functools.cache
def _transforms() -> tuple[Tensor, ...]:
    """Toom and Cook's matrices for the tile, the kernel and the result, each for both axes."""

    def evaluating(size: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS, size, increasing=True), np.eye(size)[-1]])

    matrices = np.linalg.inv(evaluating(_TILE)).T, evaluating(_KERNEL), evaluating(_RESULT).T
    return tuple(torch.from_numpy(np.kron(x, x)) for x in matrices)
