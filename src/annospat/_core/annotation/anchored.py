"""The anchored mixture."""

import numpy as np

from .elm import softmax
from .lesson import Lesson
from .rules import Rules


def fit(t: np.ndarray, rules: Rules) -> Lesson:
    """Pseudo-label transformed cells."""
    signs = np.vstack([rules.stated, np.zeros(t.shape[1])])
    positive = (signs > 0) * 1.0
    share = np.maximum(positive.sum(0), 1) ** -0.5
    on = positive * share
    on /= np.maximum(on.max(1, keepdims=True), 1e-9)
    on /= np.maximum(on.sum(1, keepdims=True), 1) ** 0.5
    off = 2 * (signs < 0) + ((signs == 0) & (signs > 0).any(0)) * share
    dim, bright = np.quantile(t, 0.3, axis=0), np.quantile(t, 0.995, axis=0) + 1e-3
    z = (t - dim) / (bright - dim)
    lit = 0.5 + 0.5 * np.tanh(4 * (z - 0.5))
    rule = np.log(0.005 + 0.995 * lit) @ on.T + np.log(0.02 + 0.98 * (1 - lit)) @ off.T
    rule[:, -1] -= 1
    rule[:, :-1][:, ~rules.has_rule] = -1e4
    q = softmax(rule.copy())
    seeds = np.bincount(q.argmax(1), minlength=len(signs))
    for _ in range(10):
        size = q.sum(0) + 1e-6
        centroids = q.T @ z / size[:, None]
        cov = (z.T @ z - (centroids.T * size) @ centroids) / len(z) + 0.01 * np.eye(z.shape[1])
        beta = np.linalg.solve(cov, centroids.T)
        q = softmax(rule + 0.5 * (z @ beta - 0.5 * (centroids.T * beta).sum(0) + np.log(size / size.sum())))
    return Lesson(t, q, seeds, levels=np.array([dim, (dim + bright) / 2, bright]))
