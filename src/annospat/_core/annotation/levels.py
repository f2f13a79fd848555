"""What each marker's distribution says on its own: its dim and bright level, its noise and its valley."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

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
    typical
        The median of the clearly positive cells.
    valley, depth
        Where the histogram dips between dim and bright, and how clearly, from 0 to 1.
    overlap
        The share of the variance that a split in two leaves unexplained.
    """

    dim: np.ndarray
    span: np.ndarray
    noise: np.ndarray
    predictable: np.ndarray
    typical: np.ndarray
    valley: np.ndarray
    depth: np.ndarray
    overlap: np.ndarray

    def scaled(self, t: np.ndarray) -> np.ndarray:
        """Return markers x cells with dim at 0 and bright at 1."""
        return np.asarray((t - self.dim[:, None]) / self.span[:, None])


def quantile(ranked: np.ndarray, share: float) -> np.ndarray:
    """Return a quantile along the last axis, which is sorted."""
    return ranked[..., int(share * ranked.shape[-1])]


def among_brightest(x: np.ndarray) -> np.ndarray:
    """Return markers x groups x sorted cells, from markers x cells. A group is one marker's brightest cells.

    The groups stand for the tissue's populations whatever their size, so most of them show a marker's
    background even where nearly all cells are positive.
    """
    n_cells = x.shape[1]
    size = min(max(20, n_cells // 250), n_cells)
    brightest = np.array([np.argpartition(row, -size)[-size:] for row in x])
    return np.sort(np.take(x, brightest, axis=1), axis=2)


def measure(t: np.ndarray) -> Levels:
    """Describe markers x cells of transformed intensities."""
    n_markers, n_cells = t.shape
    ranked = np.sort(t, axis=1)
    groups = among_brightest(t)
    median, upper = quantile(groups, 0.5), quantile(groups, 0.84)
    dimmest = np.argsort(median + upper, axis=1, kind="stable")[:, : max(1, n_markers // 5)]
    median, upper = (np.take_along_axis(level, dimmest, axis=1).mean(axis=1) for level in (median, upper))
    dim = np.minimum(median, quantile(ranked, 0.5))
    noise = np.minimum(upper - median, quantile(ranked, 0.84) - quantile(ranked, 0.5))

    # Coming down from the top makes the bright level the same for a rare marker and a common one.
    markers = np.arange(n_markers)
    bright = ranked[:, -min(3, n_cells)]
    for _ in range(4):
        positive = n_cells - _below(ranked, dim + 0.45 * (bright - dim))
        bright = ranked[markers, -np.minimum(np.maximum(3, positive // 20), n_cells)]
    span = np.maximum(bright - dim, 0.3 * (ranked[:, -1] - dim))
    span = np.where(span > 0, span, 1).astype(np.float32)

    halfway = (_below(ranked, dim + 0.4 * span) + n_cells - 1) // 2
    typical = np.maximum((ranked[markers, halfway] - dim) / span, 0.4)
    edges = dim[:, None] + span[:, None] * _BIN_EDGES[1:-1]
    counts = np.diff(_below(ranked, edges.astype(np.float32)), prepend=0, append=n_cells)
    described = (noise / span, _predictable(t, span), typical, *_valley(counts), _overlap(counts))
    return Levels(dim, span, *(values.astype(np.float32) for values in described))


def _below(ranked: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return np.array([row.searchsorted(limit, "right") for row, limit in zip(ranked, limits, strict=True)])


def _predictable(t: np.ndarray, span: np.ndarray) -> np.ndarray:
    centered = t - t.mean(axis=1, keepdims=True)
    covariance = (centered @ centered.T).astype(float) / t.shape[1] / np.outer(span, span)
    covariance += 1e-4 * np.eye(len(t))
    return np.asarray(1 - 1 / (np.diag(np.linalg.inv(covariance)) * np.diag(covariance)))


def _valley(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    blur = np.exp(-0.5 * ((_BIN_CENTERS[:, None] - _BIN_CENTERS) / 0.04) ** 2)
    # The added count keeps the gaps in a thin tail from reading as valleys.
    height = np.log(counts @ (blur / blur.sum(axis=0)) + 1 + counts.sum(axis=1, keepdims=True) / 8000)
    left = np.maximum.accumulate(height, axis=1)
    right = np.maximum.accumulate(height[:, ::-1], axis=1)[:, ::-1]
    dip = (np.minimum(left, right) - height) * ((_BIN_CENTERS > 0.05) & (_BIN_CENTERS < 0.8))
    return dip**2 @ _BIN_CENTERS / ((dip**2).sum(axis=1) + 1e-9), np.tanh(dip.max(axis=1))


def _overlap(counts: np.ndarray) -> np.ndarray:
    shares = counts / counts.sum(axis=1, keepdims=True)
    centered = _BIN_CENTERS - (shares @ _BIN_CENTERS)[:, None]
    lower = np.cumsum(shares, axis=1)
    between = np.cumsum(shares * centered, axis=1) ** 2 / (lower * (1 - lower) + 1e-9)
    return np.asarray(1 - between.max(axis=1) / ((shares * centered**2).sum(axis=1) + 1e-9))
