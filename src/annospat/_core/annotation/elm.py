"""The extreme learning machine: one fixed layer of ReLU units, and a ridge regression on top."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ..parallel import spread

_TILE_NUMBERS = 100_000  # hidden values held at once: they stay in a core's cache
_GRAM_ROWS = 2048


@dataclass(frozen=True)
class Network:
    """The logits `relu(x @ hidden + bias) @ output + x @ direct + intercept`.

    The nearest centroid is the case with no hidden units.
    """

    hidden: np.ndarray
    bias: np.ndarray
    output: np.ndarray
    direct: np.ndarray
    intercept: np.ndarray

    @cached_property
    def _hinged(self) -> np.ndarray | None:
        """The marker of each unit, if every unit is a hinge on one marker."""
        markers = self.hidden.argmax(axis=0)
        return markers if np.array_equal(self.hidden, np.eye(len(self.hidden))[:, markers]) else None

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Return outputs x cells, float32, from cells x markers."""
        n_units = len(self.bias)
        width = max(_TILE_NUMBERS // (n_units + x.shape[1]), 64)
        # relu(a + b) is max(a, -b) + b, which saves a pass over the hidden layer.
        weights = np.vstack([self.output, self.direct, self.intercept + self.bias @ self.output]).T
        logits = np.empty((len(weights), len(x)), np.float32)
        layer = floor = np.empty((0, 0))
        for start in range(0, len(x), width):
            tile = x[start : start + width]
            if layer.shape[1] != len(tile):
                layer = np.ones((weights.shape[1], len(tile)), np.float32)
                floor = np.repeat(-self.bias[:, None], len(tile), axis=1)
            units, features = layer[:n_units], layer[n_units:-1]
            features[:] = tile.T
            if self._hinged is None:
                np.matmul(self.hidden.T, features, out=units)
            else:
                np.take(features, self._hinged, axis=0, out=units, mode="clip")
            np.maximum(units, floor, out=units)
            np.matmul(weights, layer, out=logits[:, start : start + width])
        return logits

    def scaled(self, factor: float) -> "Network":
        """Return the network whose logits are `factor` times these."""
        output, direct, intercept = (
            a * np.float32(factor) for a in (self.output, self.direct, self.intercept)
        )
        return Network(self.hidden, self.bias, output, direct, intercept)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Turn outputs x cells of logits into probabilities, in place."""
    logits -= logits.max(axis=0)
    # The floor keeps float32 clear of subnormal numbers, on which arithmetic crawls.
    np.exp(np.maximum(logits, -50, out=logits), out=logits)
    logits /= logits.sum(axis=0)
    return logits


def random_units(x: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return standard normal weights and biases, as they act on `x` centred and scaled to unit spread."""
    hidden = rng.standard_normal((x.shape[1], count)) / (np.sqrt(x.var(axis=0).sum()) or 1)
    return hidden, rng.standard_normal(count) - x.mean(axis=0) @ hidden


def hinge_units(x: np.ndarray, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return one unit for each of knots x markers that has cells on both sides."""
    which, markers = np.nonzero((knots > x.min(axis=0)) & (knots < x.max(axis=0)))
    return np.eye(x.shape[1])[:, markers], -knots[which, markers]


def _normal_equations(
    hidden: np.ndarray, bias: np.ndarray, x: np.ndarray, y: np.ndarray, root_weights: np.ndarray
) -> np.ndarray:
    """Return the Gram matrix of one chunk's units, features, constant and targets."""
    units = x @ hidden
    units += bias
    columns = np.hstack([np.maximum(units, 0, out=units), x, np.ones((len(x), 1), x.dtype), y])
    columns *= root_weights[:, None]
    return np.asarray(columns.T @ columns)


def fit_elm(
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    units: tuple[np.ndarray, np.ndarray],
    *,
    ridge: float,
    n_jobs: int | None = None,
) -> Network:
    """Regress cells x targets on the units and on the features themselves, a chunk of cells at a time."""
    hidden, bias = units
    center, scale = x.mean(axis=0, dtype=float), np.sqrt(x.var(axis=0, dtype=float).mean()) or 1
    # A small ridge leaves the equations too ill-conditioned for sums in float32.
    precision = np.float32 if ridge >= 1e-5 else np.float64
    per_cell = (x - center) / scale, y, np.sqrt(weights / weights.sum())
    x, y, root_weights = (np.asarray(values, precision) for values in per_cell)
    chunks = [slice(start, start + _GRAM_ROWS) for start in range(0, len(x), _GRAM_ROWS)]
    equations = partial(
        _normal_equations, (hidden * scale).astype(precision), (bias + center @ hidden).astype(precision)
    )
    parts = spread(equations, [(x[rows], y[rows], root_weights[rows]) for rows in chunks], n_jobs=n_jobs)
    gram = sum(parts, np.zeros((1, 1)))

    n_inputs = len(bias) + x.shape[1] + 1
    penalty = ridge * np.eye(n_inputs)
    solved = np.linalg.solve(gram[:n_inputs, :n_inputs] + penalty, gram[:n_inputs, n_inputs:])
    direct = solved[len(bias) : -1] / scale
    arrays = hidden, bias, solved[: len(bias)], direct, solved[-1] - center @ direct
    return Network(*(np.ascontiguousarray(values, np.float32) for values in arrays))


def nearest_centroid(centroids: np.ndarray) -> Network:
    """Return the network whose logits are minus half the squared distance, up to a constant per cell."""
    n_classes, n_markers = centroids.shape
    empty = np.zeros((n_markers, 0)), np.zeros(0), np.zeros((0, n_classes))
    arrays = *empty, centroids.T, -0.5 * (centroids**2).sum(axis=1)
    return Network(*(np.ascontiguousarray(values, np.float32) for values in arrays))
