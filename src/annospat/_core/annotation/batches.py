"""Batch effects: a floor and a gain per batch and marker.

Gains come from comparing like cells with like, so a batch's make-up is not taken for a difference in
staining: a batch that lacks a type is not brightened until its noise passes for one.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .moments import Moments

_CLASS_SPREAD = 0.2  # how much one class's mean differs between batches for reasons of biology
_MARKER_SPREAD = 0.5  # how far one marker's gain is expected to lie from its batch's
_MAX_RATIO = 4.0  # and how far it may


@dataclass(frozen=True)
class Reference:
    """The training intensities: each marker's floor and top, and each class's height above the floor.

    `means` and `variances` are classes x markers, NaN for a class without cells.
    """

    floor: np.ndarray
    top: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(
        cls, x: np.ndarray, labels: np.ndarray, n_classes: int, floor: np.ndarray, top: np.ndarray
    ) -> Reference:
        """Describe labelled cells x markers."""
        moments = Moments.of(np.clip(x, floor, top) - floor, labels, n_classes)
        return cls(floor, top, moments.mean, moments.variance)


@dataclass(frozen=True)
class Batches:
    """Batches x markers of the map onto the model's scale: `(x - floor) / gain + common_floor`."""

    names: tuple[str, ...]
    floor: np.ndarray
    gain: np.ndarray
    common_floor: np.ndarray

    @classmethod
    def none(cls, n_markers: int) -> Batches:
        """Return the map of a model without batches."""
        empty = np.zeros((0, n_markers), np.float32)
        return cls((), empty, empty, np.zeros(n_markers, np.float32))

    def correct(self, x: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """Return cells x markers on the model's scale. Values that were not negative don't become so."""
        corrected = (x - self.floor[batch]) / self.gain[batch] + self.common_floor
        return np.asarray(np.maximum(corrected, 0, out=corrected, where=(x >= 0) & (self.common_floor >= 0)))

    def joined(self, other: Batches) -> Batches:
        """Return these batches, then the others."""
        floor, gain = np.vstack([self.floor, other.floor]), np.vstack([self.gain, other.gain])
        return Batches(self.names + other.names, floor, gain, other.common_floor)


def first_guess(
    names: tuple[str, ...],
    x: np.ndarray,
    batch: np.ndarray,
    levels: tuple[np.ndarray, np.ndarray] | None = None,
) -> Batches:
    """Set the batches against a floor and a top, or else against each other, with no labels yet."""
    order = np.argsort(batch, kind="stable")
    parts = np.split(order, np.cumsum(np.bincount(batch))[:-1])
    ranks = [(np.array([0.01, 0.995]) * len(rows)).astype(int) for rows in parts]
    floors, tops = np.stack(
        [np.sort(x[rows], axis=0)[at] for rows, at in zip(parts, ranks, strict=True)], axis=1
    )
    floor, top = levels or (np.median(floors, axis=0), np.median(tops, axis=0))
    span = top - floor
    comparable = (tops > floors) & (span > 0)
    ratios = np.log(np.divide(tops - floors, span, out=np.ones(tops.shape), where=comparable))
    # A missing type lowers a marker's top, and nothing but staining raises it.
    overall = np.ma.median(np.ma.masked_array(ratios, ~comparable), axis=1).filled(0)[:, None]
    gain = np.exp(overall + np.where(comparable, np.clip(0.7 * (ratios - overall), -0.5, 0.7), 0))
    # Where every cell of a batch is positive, its lowest values are signal and no floor.
    floors = np.minimum(floors, np.exp(overall) * (floor + 1.5 * np.abs(floor) + 0.03 * span))
    return Batches(names, floors.astype(np.float32), gain.astype(np.float32), floor.astype(np.float32))


def refine(
    batches: Batches,
    x: np.ndarray,
    batch: np.ndarray,
    reference: Reference,
    classify: Callable[[np.ndarray], np.ndarray],
    n_steps: int,
) -> Batches:
    """Alternate between classifying corrected cells and matching each class's means to the reference's."""
    n_classes, n_markers = reference.means.shape
    means = np.nan_to_num(reference.means)
    usable = means > 1e-4 * (reference.top - reference.floor)
    means = np.where(usable, means, 1)
    scatter = np.where(usable, np.maximum(np.nan_to_num(reference.variances) / means**2, 0.1), 1)
    # Unknown is a different mix of cells in every batch.
    biology = np.append(np.full(n_classes - 1, _CLASS_SPREAD), 3 * _CLASS_SPREAD)[:, None] ** 2
    for _ in range(n_steps):
        corrected = batches.correct(x, batch)
        groups = batch.astype(np.intp) * n_classes + classify(corrected)
        heights = np.clip(corrected, reference.floor, reference.top) - reference.floor
        found = Moments.of(heights, groups, len(batches.names) * n_classes)
        n, sums = (values.reshape(-1, n_classes, n_markers) for values in (found.n, found.sums))
        weights = usable * n / (scatter + n * biology)
        ratios = batches.gain[:, None] * sums / np.maximum(n, 1) / means
        evidence, total = (weights * ratios).sum(axis=1), weights.sum(axis=1)
        prior = _MARKER_SPREAD**-2
        overall = np.median((evidence + prior * batches.gain) / (total + prior), axis=1, keepdims=True)
        gain = np.clip(
            (evidence + prior * overall) / (total + prior), overall / _MAX_RATIO, overall * _MAX_RATIO
        )
        batches = Batches(batches.names, batches.floor, gain.astype(np.float32), batches.common_floor)
    return batches
