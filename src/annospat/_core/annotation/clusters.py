"""Name clusters by their most distinctive markers."""

import numpy as np
from scipy.special import log_ndtr

from .moments import Moments
from .rules import Rules

_MIN_LOG10_P = -np.log10(0.05)


def rank_tests(x: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return groups x markers: -log10 p of the two-sided Mann-Whitney test of a group against the rest.

    A cell stands for `weights[group]` cells. The test is the normal approximation with the corrections for
    ties and continuity, in logarithms, since p itself is 0 in float64 for any large cluster.
    """
    cell_weights = weights[groups]
    n = np.bincount(groups, cell_weights, len(weights))
    total, pairs = n.sum(), n * (n.sum() - n)
    z = np.zeros((len(weights), x.shape[1]))
    for marker, values in enumerate(x.T):
        distinct, level = np.unique(values, return_inverse=True)
        if len(distinct) > 1:
            tied = np.bincount(level, cell_weights)
            centred_ranks = np.cumsum(tied) - (tied + total) / 2
            excess = np.bincount(groups, cell_weights * centred_ranks[level], len(weights))
            variance = pairs * (tied @ centred_ranks**2) / (total * (total - 1))
            z[:, marker] = np.maximum(np.abs(excess) - 0.5, 0) / np.sqrt(variance)
    return np.asarray(np.maximum(-(np.log(2) + log_ndtr(-z)) / np.log(10), 0))


def log_fold_changes(x: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return groups x markers: log2 of a group's mean over the rest's. A mean of 0 is raised a little."""
    moments = Moments.of(x, groups, len(weights)) * weights[:, None]
    floor = 1e-3 * moments.sums.sum(axis=0) / moments.n.sum(axis=0) + np.finfo(float).tiny
    rest = moments.pooled(1 - np.eye(len(weights)))
    return np.asarray(np.log2(np.maximum(moments.mean, floor) / np.maximum(rest.mean, floor)))


def choose_types(
    log10_p: np.ndarray, log2_fc: np.ndarray, rules: Rules, min_log2_fc: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each cluster's class (Unknown last) and the marker that chose it, or -1.

    The listed marker with the highest score picks the types that have it. If there are several, the one
    whose other markers agree best wins, and then the first on the list.
    """
    scores, positive = log10_p * log2_fc, rules.stated > 0
    high = (log10_p > _MIN_LOG10_P) & (log2_fc > 0) & (log2_fc >= min_log2_fc)
    raised = high & positive.any(axis=0)
    lead = np.where(raised, scores, -np.inf).argmax(axis=1)
    evidence = np.where(high, scores, np.minimum(scores, 0))
    support = evidence @ (rules.signs > 0).T - (scores * high) @ (rules.signs < 0).T
    terms = (rules.signs > 0).sum(axis=1) + np.bincount(rules.any_types, minlength=len(rules.types))
    for clause, owner in zip(rules.any_signs, rules.any_types, strict=True):
        support[:, owner] += (evidence * clause)[:, clause != 0].max(axis=1)
    # A further marker helps only at about half the others' score, or spill-over would pick the longest rule.
    support /= np.sqrt(np.maximum(terms, 1))
    named = np.where(positive.T[lead], support, -np.inf).argmax(axis=1)
    return np.where(raised.any(axis=1), named, len(rules.types)), np.where(raised.any(axis=1), lead, -1)
