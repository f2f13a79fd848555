"""Each marker's background: the level of the cells that lack it, however few they are."""

from __future__ import annotations

from itertools import chain

import numpy as np


def quantile(ranked: np.ndarray, share: float) -> np.ndarray:
    """Return a quantile along the last axis, which is sorted."""
    return ranked[..., int(share * ranked.shape[-1])]


def background(t: np.ndarray, ranked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each marker's background level and its spread, from markers x cells, as they are and sorted.

    The cells brightest in each marker, and in each pair of markers that go together, stand for the
    tissue's populations whatever their size. The dimmest of those groups show a marker's background even
    where nearly all cells are positive.
    """
    n_markers, n_cells = t.shape
    size = min(max(30, n_cells // 800), n_cells)
    some = t[:, :: -(-n_cells // 20_000)]
    some = some - some.mean(axis=1, keepdims=True)
    scale = np.sqrt(np.einsum("ij,ij->i", some, some)) + 1e-12
    partners = ((some @ some.T) / np.outer(scale, scale) - 2 * np.eye(n_markers)).argmax(axis=1)
    pairs = sorted({(min(pair), max(pair)) for pair in enumerate(partners)})
    rankings = chain(t, (np.minimum(t[a], t[b]) for a, b in pairs))
    groups = np.sort(np.take(t, np.array([_largest(values, size) for values in rankings]), axis=1), axis=2)

    median, upper = quantile(groups, 0.5), quantile(groups, 0.84)
    dimmest = np.argsort(median + upper, axis=1, kind="stable")[:, : int(np.clip(n_markers // 4, 1, 3))]
    median, upper = (np.take_along_axis(level, dimmest, axis=1).mean(axis=1) for level in (median, upper))
    overall = quantile(ranked, 0.5)
    found = np.minimum([median, upper - median], [overall, quantile(ranked, 0.84) - overall])

    # A marker that is on in half of every group hides from them, but then it splits the cells cleanly.
    points = ranked[:, :: -(-n_cells // 1000)]
    lower, overlap = otsu_split(points, np.ones(points.shape))
    # A few cells far below a narrow hump with a long tail were only lost between the cycles of staining.
    tailed = quantile(ranked, 0.999) - overall > 8 * (quantile(ranked, 0.84) - overall)
    clean = np.clip((0.26 - overlap) / 0.08, 0, 1) * ~(tailed & (lower < 0.05 * points.shape[1]))
    last_dim = np.where(tailed, 0, _gap(points[:, : points.shape[1] // 2 + 1]))
    lower, clean = np.where(last_dim, last_dim, lower), np.where(last_dim, 1, clean).astype(np.float32)
    median, upper = (points[np.arange(n_markers), (share * lower).astype(int)] for share in (0.5, 0.84))
    dim, noise = found - clean * np.maximum(found - [median, upper - median], 0)
    return dim, noise


def _gap(values: np.ndarray) -> np.ndarray:
    """Return where, in each row of ascending values, a hump ends before a wide, empty stretch; or 0."""
    rows, width = np.arange(len(values)), values.shape[1] // 50 + 1
    if values.shape[1] < 12:
        return 0 * rows
    stretches = values[:, width:] - values[:, :-width]
    start = 3 * width + stretches[:, 3 * width :].argmax(axis=1)
    # Steps between low counts, and the step up from exactly 0, are no such stretch.
    steps = np.cumsum(np.diff(values, prepend=values[:, :1]) > 0, axis=1)
    is_gap = (
        (stretches[rows, start] > 0.2 * np.ptp(values, axis=1))
        & (steps[rows, start] >= 2)
        & (steps[:, -1] >= 10)
    )
    return np.asarray(start * is_gap)


def otsu_split(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Otsu's split of each row of ascending values: the last one below it, and the variance left."""
    shares = counts / counts.sum(axis=1, keepdims=True)
    centered = values - (shares * values).sum(axis=1, keepdims=True)
    lower = np.cumsum(shares, axis=1)
    between = np.cumsum(shares * centered, axis=1) ** 2 / (lower * (1 - lower) + 1e-9)
    return between.argmax(axis=1), 1 - between.max(axis=1) / ((shares * centered**2).sum(axis=1) + 1e-9)


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """Return where the `count` largest values are."""
    # A bound from a thinned copy leaves few values to sort; partitioning all is slow where most are equal.
    thinned = values[:: max(count // 8, 1)]
    candidates = np.flatnonzero(values > np.sort(thinned)[-min(24, len(thinned))])
    if len(candidates) < count:
        candidates = np.arange(len(values))
    return candidates[np.argsort(values[candidates], kind="stable")[-count:]]
