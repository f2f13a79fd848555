"""The checked input of one annotation, as the methods see it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from .._core.annotation.batches import Batches
    from .._core.annotation.rules import Rules
    from .._core.annotation.transform import Transform
    from .._store.intensities import Intensities


@dataclass(frozen=True)
class Problem:
    """Cells to be labelled, and the settings of `annotate` that belong to single methods.

    `images`, `conditions` and `batch` are integer codes per cell, and `design` is cells x covariates,
    centred; each is `None` if the user gave no key. A setting is `None` if the user left it out.
    `scanned` holds the intensities of a sample, free of batch effects, and `pins` the classes that the
    user gave those cells, or -1. `gates` are the user's, per marker, as intensities, or NaN.
    """

    cells: Intensities
    rules: Rules
    transform: Transform
    rng: np.random.Generator
    images: np.ndarray | None
    conditions: np.ndarray | None
    design: np.ndarray | None
    batch: np.ndarray | None
    batches: Batches
    scanned: np.ndarray
    pins: np.ndarray
    gates: np.ndarray
    q_high: float | Sequence[float] | Mapping[str, float] | None
    q_max: float | None
    q_low: float | None
    n_init: int | None
    max_iter: int | None

    def features(self, rows: np.ndarray) -> np.ndarray:
        """Return the transformed cells of ascending `rows`."""
        x = self.cells.take(rows)
        x = x if self.batch is None else self.batches.correct(x, self.batch[rows])
        return self.transform(self.transform.checked(self.cells.markers, x))

    @property
    def fixed_gates(self) -> np.ndarray:
        """The user's gates on the features' scale."""
        return np.where(np.isnan(self.gates), np.nan, self.transform(np.nan_to_num(self.gates)[None])[0])
