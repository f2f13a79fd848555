"""What each marker's distribution says on its own: its dim and bright level, its noise and its gate."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .background import background, otsu_split, quantile
from .layers import sigmoid

_BIN_EDGES = np.linspace(-0.5, 1.3, 91)
_BIN_CENTERS = (_BIN_EDGES[1:] + _BIN_EDGES[:-1]) / 2


@dataclass(frozen=True)
class Levels:
    """One number per marker. All but `dim` and `span` are on the scale where dim is 0 and bright is 1.

    Attributes
    ----------
    dim, span
        The background, and the distance from it to the bright end of the positive cells.
    noise
        The spread of the background.
    predictable
        The share of the marker's variance that the other markers explain.
    turn
        Where, on the way from dim to bright, cells come to resemble the bright ones in their other
        markers; 0 is halfway, and less is sooner.
    typical
        The median of the clearly positive cells.
    valley, depth
        Where the histogram dips between dim and bright, and how clearly, from 0 to 1.
    overlap
        The share of the variance that a split in two leaves unexplained.
    tail
        The log of how much further the brightest cells reach than one normal hump would.
    """

    dim: np.ndarray
    span: np.ndarray
    noise: np.ndarray
    predictable: np.ndarray
    turn: np.ndarray
    typical: np.ndarray
    valley: np.ndarray
    depth: np.ndarray
    overlap: np.ndarray
    tail: np.ndarray

    def scaled(self, t: np.ndarray) -> np.ndarray:
        """Return markers x cells with dim at 0 and bright at 1."""
        return np.asarray((t - self.dim[:, None]) / self.span[:, None])

    @property
    def gates(self) -> np.ndarray:
        """Each marker's gate: near 40% of the way to bright, in a valley, and above the noise."""
        gate = 0.39 + 0.26 * self.noise + 1.55 * self.turn.clip(min=-0.1)
        gate += self.depth * sigmoid(10.4 * self.noise - 1.4) * (self.valley - gate)
        # A wide background that the other markers predict is dim staining, not noise.
        is_noise = sigmoid(0.1 - 3.4 * self.predictable + 7.3 * self.overlap + 1.1 * self.tail.clip(0, 1))
        floor = np.maximum(3.2 * self.noise * is_noise, 0.08)
        return np.asarray(np.logaddexp(20 * np.minimum(gate, self.typical - 0.15), 20 * floor) / 20)


def measure(t: np.ndarray) -> Levels:
    """Describe markers x cells of transformed intensities."""
    n_markers, n_cells = t.shape
    ranked = np.sort(t, axis=1)
    dim, noise = background(t, ranked)
    # In a denoised panel, a high background with empty cells below it is a marker that nearly all cells have.
    empty, top = ranked[:, 0], quantile(ranked, 0.999)
    nearly_all = (
        (np.median(noise) == 0) & (quantile(ranked, 0.002) == empty) & (dim > 0.7 * empty + 0.3 * top)
    )
    dim, noise = np.where(nearly_all, empty, dim), noise * ~nearly_all

    # Coming down from the top makes the bright level the same for a rare marker and a common one.
    markers = np.arange(n_markers)
    bright = ranked[:, -min(3, n_cells)]
    for _ in range(4):
        positive = n_cells - _below(ranked, dim + 0.45 * (bright - dim))
        bright = ranked[markers, -np.minimum(np.maximum(3, positive // 20), n_cells)]
    span = np.maximum(bright - dim, 0.3 * (ranked[:, -1] - dim))
    span = np.where(span > 0, span, 1).astype(np.float32)

    edges = dim[:, None] + span[:, None] * _BIN_EDGES[1:-1]
    counts = np.diff(_below(ranked, edges.astype(np.float32)), prepend=0, append=n_cells)
    valley, depth = _valley(counts)
    clear = np.maximum(0.4, valley * np.minimum(2 * depth, 1)).astype(np.float32)
    halfway = (_below(ranked, dim + clear * span) + n_cells - 1) // 2
    typical = np.maximum((ranked[markers, halfway] - dim) / span, 0.4)
    median, upper, top = (quantile(ranked, share) for share in (0.5, 0.84, 0.995))
    tail = np.log((top - median + 0.02 * span) / (2.6 * (upper - median) + 0.02 * span))
    overlap = otsu_split(_BIN_CENTERS, counts)[1]
    described = (noise / span, *_by_others(t, dim, span), typical, valley, depth, overlap, tail)
    return Levels(dim, span, *(values.astype(np.float32) for values in described))


def _below(ranked: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return np.array([row.searchsorted(limit, "right") for row, limit in zip(ranked, limits, strict=True)])


def _by_others(t: np.ndarray, dim: np.ndarray, span: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Predict each marker from the others. Return `predictable` and `turn`."""
    z = (t - dim[:, None]) / span[:, None]
    centered = z - z.mean(axis=1, keepdims=True)
    covariance = (centered @ centered.T).astype(float) / t.shape[1] + 1e-4 * np.eye(len(t))
    precision = np.linalg.inv(covariance)
    predictions = (np.eye(len(t)) - precision / np.diag(precision)[:, None]).astype(np.float32) @ centered

    turns = np.zeros(len(t))
    for marker, (values, predicted) in enumerate(zip(z, predictions, strict=True)):
        raised = np.flatnonzero(values > 0.05)
        steps = np.minimum(values[raised] * 10 + 0.5, 7).astype(np.intp)
        cells, sums = np.bincount(steps, minlength=8), np.bincount(steps, predicted[raised], 8)
        # The predictions sum to 0, which gives those of the cells at the background.
        low = -sums.sum() / max(len(values) - len(raised), 1)
        rise = sums[7] / max(cells[7], 1) - low
        if rise > 0 and cells[7]:
            even = np.arange(1, 7) / 7
            risen = np.clip((sums[1:7] - cells[1:7] * low) / rise + 5 * even, 0, cells[1:7] + 5) / (
                cells[1:7] + 5
            )
            turns[marker] = 0.1 * (even - risen).sum() * np.tanh(rise / (predicted.std() + 0.02))
    return 1 - 1 / (np.diag(precision) * np.diag(covariance)), turns


def _valley(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    blur = np.exp(-0.5 * ((_BIN_CENTERS[:, None] - _BIN_CENTERS) / 0.04) ** 2)
    # The added count keeps the gaps in a thin tail from reading as valleys.
    height = np.log(counts @ (blur / blur.sum(axis=0)) + 1 + counts.sum(axis=1, keepdims=True) / 8000)
    left = np.maximum.accumulate(height, axis=1)
    right = np.maximum.accumulate(height[:, ::-1], axis=1)[:, ::-1]
    dip = (np.minimum(left, right) - height) * ((_BIN_CENTERS > 0.05) & (_BIN_CENTERS < 0.8))
    return dip**2 @ _BIN_CENTERS / ((dip**2).sum(axis=1) + 1e-9), np.tanh(dip.max(axis=1))
