"""From pseudo-labelled cells to the classifier that labels all cells."""

import numpy as np

from .elm import Network, fit_centroids, fit_elm
from .lesson import Lesson

CLASSIFIERS = ("elm", "centroid")


def train(
    lesson: Lesson, classifier: str, rng: np.random.Generator, *, n_units: int, n_jobs: int | None
) -> tuple[Network, np.ndarray, np.ndarray]:
    """Return the network, the classes that it scores, and every class's centroid."""
    x = lesson.features
    if lesson.effects is not None and lesson.design is not None:
        x = (x * np.exp(-lesson.design @ lesson.effects)).astype(np.float32)
    y = lesson.probabilities.astype(np.float32)
    labels = y.argmax(1)
    taught = np.unique(labels)
    centroids = np.full((y.shape[1], x.shape[1]), np.nan, np.float32)
    centroids[taught] = [x[labels == k].mean(0) for k in taught]
    if classifier == "centroid":
        return fit_centroids(centroids[taught]), taught, centroids
    rows = rng.permutation(len(x))[:30000]
    weights = np.bincount(labels)[labels[rows]] ** -0.5
    return fit_elm(x[rows], y[rows][:, taught], weights, rng, n_units, n_jobs), taught, centroids
