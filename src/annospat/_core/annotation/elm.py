"""The classifiers that label every cell: an extreme learning machine, or the nearest centroid."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..parallel import spread

_TILE = 192  # cells whose hidden layer is held at once: it stays in a core's cache
_GRAM_ROWS = 2048


@dataclass(frozen=True)
class Network:
    """Class scores `relu(x @ hidden + bias) @ output + x @ direct + intercept`, as logits.

    The nearest centroid is the case with no hidden units.
    """

    hidden: np.ndarray
    bias: np.ndarray
    output: np.ndarray
    direct: np.ndarray
    intercept: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Return cells x classes, float32."""
        scores = x @ self.direct + self.intercept
        if self.bias.size:
            for start in range(0, len(x), _TILE):
                scores[start : start + _TILE] += (
                    np.maximum(x[start : start + _TILE] @ self.hidden + self.bias, 0) @ self.output
                )
        return np.asarray(scores, np.float32)


def softmax(scores: np.ndarray) -> np.ndarray:
    """Turn cells x classes of logits into probabilities, in place."""
    scores -= scores.max(axis=1, keepdims=True)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1, keepdims=True)
    return scores


def _gram(hidden: np.ndarray, bias: np.ndarray, x: np.ndarray, y: np.ndarray, w: np.ndarray) -> tuple:
    h = np.maximum(x @ hidden + bias, 0) * w[:, None]
    return h.T @ h, h.T @ (y * w[:, None])


def fit_elm(
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
    n_units: int,
    n_jobs: int | None,
) -> Network:
    """Fit."""
    scale = np.sqrt(x.var(axis=0).sum()) or 1
    hidden = (rng.standard_normal((x.shape[1], n_units)) / scale).astype(np.float32)
    bias = (rng.standard_normal(n_units) - x.mean(axis=0) @ hidden).astype(np.float32)
    w = np.sqrt(weights / weights.mean()).astype(np.float32)
    tasks = [tuple(a[s : s + _GRAM_ROWS] for a in (x, y, w)) for s in range(0, len(x), _GRAM_ROWS)]
    parts = list(spread(partial(_gram, hidden, bias), tasks, n_jobs=n_jobs))
    gram, moment = (np.sum(p, axis=0, dtype=float) for p in zip(*parts, strict=True))
    output = np.linalg.solve(gram + 1e-4 * len(x) * np.eye(n_units), moment) * 10
    zeros = np.zeros((x.shape[1] + 1, y.shape[1]), np.float32)
    return Network(hidden, bias, output.astype(np.float32), zeros[1:], zeros[0])


def fit_centroids(centroids: np.ndarray) -> Network:
    """Fit."""
    m, k = centroids.shape[1], len(centroids)
    arrays = np.zeros((m, 0)), np.zeros(0), np.zeros((0, k)), 20 * centroids.T, -10 * (centroids**2).sum(1)
    return Network(*(np.asarray(a, np.float32) for a in arrays))
