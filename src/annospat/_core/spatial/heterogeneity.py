"""Astir's score of how mixed the types of an image are."""

from __future__ import annotations

from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist

MAX_CELLS = 4096
_ROWS = 128


def mean_distances(xy: np.ndarray, labels: np.ndarray, types: np.ndarray) -> np.ndarray:
    """Return the mean distance between the cells of every two of `types`, NaN where one is absent.

    A type with more than `MAX_CELLS` cells is represented by that many, evenly spaced in the given order.
    """
    cells = [xy[labels == label] for label in types]
    spaced = (np.arange(MAX_CELLS) + 0.5) / MAX_CELLS
    cells = [part if len(part) <= MAX_CELLS else part[(spaced * len(part)).astype(int)] for part in cells]
    means = []
    for first, second in combinations(cells, 2):
        total = sum(
            cdist(first[start : start + _ROWS], second).sum() for start in range(0, len(first), _ROWS)
        )
        means.append(total / (len(first) * len(second) or np.nan))
    return np.array(means)


def mixing_score(distances: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the first principal component of images x pairs, and the share of variance that it explains.

    Pairs are standardised, and an absent pair gets its median. The score rises as the distances fall.
    """
    varies = np.fmax.reduce(distances, axis=0) > np.fmin.reduce(distances, axis=0) * (1 + 1e-9)
    if not varies.any():
        return np.full(len(distances), np.nan), np.nan
    table = distances[:, varies]
    table = (table - np.nanmean(table, axis=0)) / np.nanstd(table, axis=0, ddof=1)
    table = np.where(np.isnan(table), np.nanmedian(table, axis=0), table)
    scores, scales, axes = np.linalg.svd(table - table.mean(axis=0), full_matrices=False)
    return scores[:, 0] * scales[0] * (-1 if axes[0].sum() > 0 else 1), float(
        scales[0] ** 2 / (scales @ scales)
    )
