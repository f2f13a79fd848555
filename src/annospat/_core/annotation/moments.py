"""Means and variances of groups of cells, and the contrasts between them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse


def group_sums(x: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Return groups x columns: the float64 sums of the rows of `x`."""
    members = sparse.csc_array((np.ones(len(x)), groups, np.arange(len(x) + 1)), (n_groups, len(x)))
    return np.asarray(members @ x)


@dataclass(frozen=True)
class Moments:
    """Groups x markers of counts, sums and sums of squares. Statistics of an empty group are NaN."""

    n: np.ndarray
    sums: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, groups: np.ndarray, n_groups: int) -> Moments:
        """Sum up cells x markers by each cell's group."""
        x = np.asarray(x, np.float64)
        n = np.repeat(np.bincount(groups, minlength=n_groups)[:, None], x.shape[1], axis=1)
        return cls(n.astype(np.float64), group_sums(x, groups, n_groups), group_sums(x * x, groups, n_groups))

    def __add__(self, other: Moments) -> Moments:
        return Moments(self.n + other.n, self.sums + other.sums, self.squares + other.squares)

    def __mul__(self, weights: np.ndarray) -> Moments:
        return Moments(self.n * weights, self.sums * weights, self.squares * weights)

    def pooled(self, members: np.ndarray) -> Moments:
        """Merge groups: row `i` of the result holds those that `members[i]` marks."""
        return Moments(members @ self.n, members @ self.sums, members @ self.squares)

    @property
    def mean(self) -> np.ndarray:
        """The means."""
        return np.asarray(self.sums / np.where(self.n > 0, self.n, np.nan))

    @property
    def variance(self) -> np.ndarray:
        """The sample variances; 0 for a single cell."""
        return np.asarray(np.maximum(self.squares - self.sums * self.mean, 0) / np.maximum(self.n - 1, 1))

    def effect(self, other: Moments) -> np.ndarray:
        """Return Cohen's d: the means' difference over the root of the variances' plain mean."""
        # The floor is the rounding error of float32 input, so that a constant marker has no effect.
        floor = 1e-6 * (np.abs(self.mean) + np.abs(other.mean)) + np.finfo(np.float32).tiny
        spread = np.maximum(np.sqrt((self.variance + other.variance) / 2), floor)
        return np.asarray((self.mean - other.mean) / spread)

    def welch(self, other: Moments) -> tuple[np.ndarray, np.ndarray]:
        """Return Welch's t and its degrees of freedom; NaN for under two cells or no spread."""
        n, m = (np.where(side.n > 1, side.n, np.nan) for side in (self, other))
        a, b = self.variance / n, other.variance / m
        error = np.where(a + b > 0, a + b, np.nan)
        return (self.mean - other.mean) / np.sqrt(error), error**2 / (a**2 / (n - 1) + b**2 / (m - 1))

    def marker_effects(self, positive: np.ndarray) -> np.ndarray:
        """Return each group's effect against all the groups that don't list the marker.

        `positive` is types x markers. Groups past its end, such as Unknown, list nothing.
        """
        lacking = np.ones(self.n.shape)
        lacking[: len(positive)] = ~positive
        return self.effect((self * lacking).pooled(np.ones((1, len(lacking)))))
