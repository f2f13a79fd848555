"""The checked input of one annotation, as the methods see it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from .._core.annotation.rules import Rules
    from .._core.annotation.transform import Transform
    from .._store.intensities import Intensities


@dataclass(frozen=True)
class Problem:
    """Cells to be labelled, and the settings of `annotate` that belong to single methods.

    `images`, `conditions` and `batches` are integer codes per cell, and `design` is cells x covariates,
    centred; each is `None` if the user gave no key. A setting is `None` if the user left it out.
    """

    cells: Intensities
    rules: Rules
    transform: Transform
    rng: np.random.Generator
    images: np.ndarray | None
    conditions: np.ndarray | None
    design: np.ndarray | None
    q_high: float | Sequence[float] | Mapping[str, float] | None
    q_max: float | None
    q_low: float | None
    n_init: int | None
    max_iter: int | None

    def features(self, rows: np.ndarray) -> np.ndarray:
        """Return the transformed cells of ascending `rows`."""
        return self.transform(self.cells.take(rows))


def sample_rows(population: int | np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Draw at most `size` rows, ascending, from a number of cells or from ascending rows."""
    count = population if isinstance(population, int) else len(population)
    drawn = np.arange(count) if count <= size else np.sort(rng.choice(count, size, replace=False))
    return drawn if isinstance(population, int) else population[drawn]
