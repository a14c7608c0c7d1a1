"""What each side sees, scaled to about [-1, 1] for the learners."""

import numpy as np
import torch
from torch import Tensor

from double_oracle.spaces import Box

from .geometry import squared_distances
from .round import Round

_ATTACKER = ("round", "malicious share", "proxy loss", "proxy score", "weight norm")
_DEFENDER = (
    "round",
    "root loss",
    *(
        f"{order} {name}"
        for name in ("norm", "distance", "root cosine")
        for order in ("least", "median", "most")
    ),
)
ATTACKER_SPACE = Box(shape=(len(_ATTACKER),), names=_ATTACKER)
DEFENDER_SPACE = Box(shape=(len(_DEFENDER),), names=_DEFENDER)
_LIMIT = 5.0


def attacker_features(now: Round, rounds: int) -> Tensor:
    """[episodes, features]. The attacker knows how many of its clients are in the coming round."""
    loss, score = now.federation.proxy_fit(now.weights, now.luck.fork("look"))
    features = [
        np.full(len(score), 2 * now.number / rounds - 1),
        4 * now.malicious.mean(axis=1) - 1,
        _log(loss.numpy()),
        2 * score.numpy() - 1,
        _log(torch.linalg.vector_norm(now.weights, dim=1).numpy()) - 1,
    ]
    return _bounded(np.stack(features, axis=1))


def defender_features(now: Round, rounds: int, last: tuple[Round, Tensor] | None) -> Tensor:
    """[episodes, features]. Nothing here depends on who is malicious or on the clients' order.

    last: the previous round, and the updates that the server received in it.
    """
    features = np.zeros((len(now.weights), len(_DEFENDER)))
    features[:, 0] = 2 * now.number / rounds - 1
    features[:, 1] = _log(now.federation.root_loss(now.weights).numpy())
    if last is not None:
        features[:, 2:] = _statistics(last[1], last[0].root_update)
    return _bounded(features)


def _statistics(updates: Tensor, root: Tensor) -> np.ndarray:
    """The least, median and most of the norms, nearest-neighbour distances and root cosines."""
    lengths = torch.linalg.vector_norm(updates, dim=2)
    if not (lengths < 1e15).all():
        # A dropped or absurd update shows as a zero one.
        updates = torch.where((lengths < 1e15).unsqueeze(2), updates, 0)
        lengths = torch.linalg.vector_norm(updates, dim=2)
    products = (root.unsqueeze(1) @ updates.mT)[:, 0]
    cosines = products / (lengths * torch.linalg.vector_norm(root, dim=1, keepdim=True) + 1e-12)
    nearest = np.sort(squared_distances(updates), axis=2)[:, :, min(1, updates.shape[1] - 1)]
    ranked = np.sort([_log(lengths.numpy()), _log(np.sqrt(nearest)), cosines.numpy()], axis=2)
    n = ranked.shape[2]
    median = (ranked[..., (n - 1) // 2] + ranked[..., n // 2]) / 2
    return np.stack([ranked[..., 0], median, ranked[..., -1]], axis=2).swapaxes(0, 1).reshape(-1, 9)


def _log(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.log(values + 0.01) / 2)


def _bounded(features: np.ndarray) -> Tensor:
    return torch.from_numpy(features).float().nan_to_num(_LIMIT).clamp(-_LIMIT, _LIMIT)
