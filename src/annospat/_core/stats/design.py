"""What every test takes and gives."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

MIN_PATIENTS = 2


@dataclass(frozen=True)
class Design:
    """Independent patients, and the comparisons to make between them.

    Attributes
    ----------
    values
        Patients x features, with a further axis of distances for curves. Any value goes with a weight of 0.
    weights
        Patients x features; 0 where a patient has no value.
    group
        Per patient, its group.
    contrasts
        Contrasts x (group, reference).
    covariates
        Features x patients x covariates. The first axis may have length 1.
    paired
        Each value is a patient's difference between the groups of the one contrast. `group` is all 0.
    """

    values: np.ndarray
    weights: np.ndarray
    group: np.ndarray
    contrasts: np.ndarray
    covariates: np.ndarray
    paired: bool = False

    @property
    def members(self) -> np.ndarray:
        """Patients x groups: 1 where the patient is in the group."""
        return np.eye(1 if self.paired else self.contrasts.max() + 1)[self.group]

    @property
    def sizes(self) -> np.ndarray:
        """Features x contrasts x (group, reference): the patients that have a value."""
        counts = ((self.weights > 0).T @ self.members).astype(int)
        return counts[:, self.contrasts * (not self.paired)]

    @property
    def testable(self) -> np.ndarray:
        """Features x contrasts: whether both sides have enough patients."""
        return np.asarray(self.sizes.min(axis=2) >= MIN_PATIENTS)

    @property
    def differences(self) -> np.ndarray:
        """Contrasts x groups: the coefficients that turn group means into effects."""
        if self.paired:
            return np.ones((1, 1))
        groups = np.eye(self.contrasts.max() + 1)
        return np.asarray(groups[self.contrasts[:, 0]] - groups[self.contrasts[:, 1]])

    def effects(self) -> np.ndarray:
        """Return features x contrasts: the differences between weighted means, NaN where not testable."""
        totals = self.weights.T @ self.members
        means = (self.weights * self.values).T @ self.members / np.where(totals > 0, totals, 1)
        return np.where(self.testable, means @ self.differences.T, np.nan)


@dataclass(frozen=True)
class Outcome:
    """Arrays of features x contrasts, NaN where there is no test.

    Attributes
    ----------
    least_p
        The smallest p that the test could have given.
    omnibus
        Per feature, the p of a test across all groups, if the method has its own.
    extras
        Further arrays that start with features x contrasts.
    """

    effect: np.ndarray
    p: np.ndarray
    least_p: np.ndarray
    omnibus: np.ndarray | None = None
    extras: dict[str, np.ndarray] = field(default_factory=dict)

    def of(self, features: np.ndarray) -> Outcome:
        """Return the outcome of some features."""
        omnibus = None if self.omnibus is None else self.omnibus[features]
        extras = {name: values[features] for name, values in self.extras.items()}
        return Outcome(self.effect[features], self.p[features], self.least_p[features], omnibus, extras)


def average(values: np.ndarray, weights: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted mean of images x ... in each unit, and the summed weights. NaN is left out."""
    order = np.argsort(unit, kind="stable")
    starts = np.flatnonzero(np.diff(unit[order], prepend=-1))
    known = ~np.isnan(values)
    weights = np.where(known, weights, 0)
    totals = np.add.reduceat(weights[order], starts, dtype=float)
    sums = np.add.reduceat((np.where(known, values, 0) * weights)[order], starts, dtype=float)
    return sums / np.where(totals > 0, totals, np.nan), totals


def simes(p: np.ndarray) -> np.ndarray:
    """Combine each row's p-values into one for the hypothesis that none of them has an effect."""
    scaled = np.sort(p, axis=1) * (~np.isnan(p)).sum(axis=1, keepdims=True) / np.arange(1, p.shape[1] + 1)
    return np.asarray(np.fmin.reduce(scaled, axis=1))


def adjust(p: np.ndarray, method: str) -> np.ndarray:
    """Correct for multiple tests. NaN stays, and doesn't count as a test."""
    from statsmodels.stats.multitest import multipletests

    adjusted, tested = np.full(p.shape, np.nan), ~np.isnan(p)
    if tested.any():
        adjusted[tested] = multipletests(p[tested], method=method)[1]
    return adjusted
