"""Cell states: one linear factor per state, with no negative loading."""

import numpy as np

_STEPS = 500


def loadings(covariance: np.ndarray) -> np.ndarray:
    """Return the unit vector without negative entries along which the markers vary most.

    With noise of one size on every marker, this is the direction of the most likely single factor. It is
    found by power iteration, cut at zero. Where markers oppose each other that has several resting
    points, so it starts from each marker alone as well as from all together.
    """
    vectors = np.column_stack([np.ones(len(covariance)), np.eye(len(covariance))])
    for _ in range(_STEPS):
        vectors = np.maximum(covariance @ vectors, 0)
        vectors /= np.maximum(np.linalg.norm(vectors, axis=0), np.finfo(float).tiny)
    return np.asarray(vectors[:, np.einsum("gs,gh,hs->s", vectors, covariance, vectors).argmax()])


def fit(y: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Return states x markers of loadings, given cells x markers and a mask of each state's markers."""
    weights = np.zeros(marks.shape)
    for state, own in enumerate(marks):
        centred = y[:, own] - y[:, own].mean(axis=0, dtype=np.float64)
        weights[state, own] = loadings(centred.T @ centred / len(y)) * (np.ptp(y[:, own], axis=0) > 0)
    return weights
