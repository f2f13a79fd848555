"""Measures of how good labels are."""

import numpy as np
from scipy.special import rel_entr

from .moments import group_sums

_BLOCK = 256


def silhouettes(x: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Return each group's mean Euclidean silhouette; NaN for a group of under two cells, or a lone group.

    A silhouette needs only mean distances to each group, so it may be taken on a stratified sample.
    """
    counts = np.bincount(groups, minlength=n_groups)
    if np.count_nonzero(counts) < 2:
        return np.full(n_groups, np.nan)
    x = x - x.mean(axis=0, dtype=np.float64)
    lengths, widths = np.square(x).sum(axis=1), np.empty(len(x))
    for start in range(0, len(x), _BLOCK):
        part = slice(start, start + _BLOCK)
        distances = x @ (-2 * x[part].T)
        distances += lengths[:, None]
        distances += lengths[part]
        np.sqrt(np.maximum(distances, 0, out=distances), out=distances)
        sums = group_sums(distances, groups, n_groups)
        own = groups[part], np.arange(sums.shape[1])
        within = sums[own] / np.maximum(counts[groups[part]] - 1, 1)
        sums[own], sums[counts == 0] = np.inf, np.inf
        nearest = (sums / np.maximum(counts, 1)[:, None]).min(axis=0)
        widths[part] = (nearest - within) / np.maximum(np.maximum(nearest, within), np.finfo(float).tiny)
    return np.asarray(np.bincount(groups, widths, n_groups) / np.where(counts > 1, counts, np.nan))


def min_kl(counts: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return, per row, the smaller of the two KL divergences between compositions, in nats.

    `reference` may be counts or shares: it is scaled to the row's total. Half a cell is then added to each
    type on both sides, or one stray cell each way would make both divergences infinite. A row without
    cells on either side is NaN.
    """
    total, reference_total = (side.sum(axis=1, keepdims=True) for side in (counts, reference))
    scale = total / np.where((total > 0) & (reference_total > 0), reference_total, np.nan)
    p, q = ((side + 0.5) / (total + 0.5 * side.shape[1]) for side in (counts, reference * scale))
    return np.asarray(np.minimum(rel_entr(p, q).sum(axis=1), rel_entr(q, p).sum(axis=1)))
