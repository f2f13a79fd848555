"""The panel as the mixture sees it: each marker's distance to its gate, and how markers go together."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .levels import Levels

# The distances to a gate at which histograms are counted and scores may bend. The ends clip the distance.
KNOTS = np.array([-0.6, -0.35, -0.22, -0.12, -0.04, 0.04, 0.13, 0.25, 0.42, 0.7], np.float32)
# Hinges x knots. A function through values at the knots is the first value plus `values @ BENDS.T` hinges.
BENDS = np.diff(np.diff(np.eye(len(KNOTS)), axis=0) / np.diff(KNOTS)[:, None], axis=0, prepend=0).astype(
    np.float32
)
FIRST_KNOT = np.eye(len(KNOTS), dtype=np.float32)[0]


@dataclass(frozen=True)
class Stains:
    """Sampled cells, and what can be said of them without a marker list.

    Attributes
    ----------
    d
        Markers x cells: the distance above the gate, where 1 is the way from dim to bright.
    shares
        Per cell, the share of the data that it stands for.
    histograms
        Markers x knots. A cell is shared between the two knots around it.
    covariance
        Markers x markers.
    companions
        (Markers x knots) x markers: how much the other markers are raised in the cells at each knot.
    descriptors
        Markers x numbers of about unit size, on the shape of each distribution.
    """

    d: np.ndarray
    shares: np.ndarray
    histograms: np.ndarray
    covariance: np.ndarray
    companions: np.ndarray
    descriptors: np.ndarray

    @classmethod
    def of(cls, d: np.ndarray, counts: np.ndarray, descriptors: np.ndarray) -> Stains:
        """Describe markers x cells of distances, each cell standing for `counts` cells."""
        d, shares = d.clip(KNOTS[0], KNOTS[-1]).astype(np.float32), (counts / counts.sum()).astype(np.float32)
        centered = d - (d @ shares)[:, None]
        weighted = np.vstack([shares, centered * shares])
        sums = (weighted @ hinges(d).T).reshape(len(weighted), len(d), -1) @ BENDS
        histograms = (sums[0] + FIRST_KNOT).clip(min=0)
        companions = sums[1:] * ~np.eye(len(d), dtype=bool)[:, :, None] / (histograms + 1.5e-3)
        covariance = weighted[1:] @ centered.T
        return cls(d, shares, histograms, covariance, companions.reshape(len(d), -1).T, descriptors)


def hinges(d: np.ndarray) -> np.ndarray:
    """Return (markers x all knots but the last) x cells: how far each cell is above the knot, or 0."""
    above = d[:, None] - KNOTS[:-1, None]
    return np.maximum(above, 0, out=above).reshape(-1, d.shape[1])


def describe(levels: Levels, gates: np.ndarray) -> np.ndarray:
    """Return markers x descriptors, centred and scaled to about one."""
    columns = (
        8 * levels.noise - 0.7,
        4 * levels.predictable - 1.6,
        10 * levels.turn,
        10 * levels.typical - 6,
        8 * (levels.valley - gates) * levels.depth,
        2 * levels.depth - 0.5,
        8 * levels.overlap - 2.5,
        levels.tail - 0.7,
        8 * gates - 3,
    )
    return np.column_stack(columns).clip(-4, 4).astype(np.float32)
