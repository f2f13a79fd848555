"""The cells that the default method is fitted on: measured, then drawn in favour of rare markers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .levels import Levels, measure
from .thinning import thin


@dataclass(frozen=True)
class Sample:
    """Drawn cells.

    Attributes
    ----------
    z
        Markers x cells, with dim at 0 and bright at 1.
    rows, counts
        Per cell, its row in the data, and how many cells it stands for.
    gates, fixed
        Per marker, its gate on the scale of `z`, and whether the user set it.
    """

    z: np.ndarray
    rows: np.ndarray
    counts: np.ndarray
    levels: Levels
    gates: np.ndarray
    fixed: np.ndarray

    @property
    def reach(self) -> np.ndarray:
        """Per marker, the unit of distance to its gate. A cell just past the user's gate is well past it."""
        return np.where(self.fixed, 0.3, 1).astype(np.float32)


def _rarity(z: np.ndarray) -> np.ndarray:
    """Return, for markers x cells, how rare each cell's rarest bright marker is."""
    rarity = np.full(z.shape[1], 16, np.float32)
    for values in z:
        lit = np.flatnonzero(values > 0.55)
        rarity[lit] = np.maximum(rarity[lit], 1 / (len(lit) / len(values) + 0.002))
    return rarity


def draw(t: np.ndarray, gates: np.ndarray, kept: np.ndarray, size: int, rng: np.random.Generator) -> Sample:
    """Measure cells x markers, and draw about `size` cells and all that are `kept`.

    `gates` are the user's, per marker on the scale of `t`, or NaN.
    """
    by_marker = np.ascontiguousarray(t.T)
    levels = measure(by_marker)
    z = levels.scaled(by_marker)
    rows, counts = thin(np.where(kept, np.inf, _rarity(z) ** 0.75), size, rng)
    fixed = np.isfinite(gates)
    gates = np.where(fixed, levels.scaled(gates[:, None].astype(np.float32))[:, 0], levels.gates)
    return Sample(z.take(rows, axis=1), rows, counts, levels, gates, fixed)
