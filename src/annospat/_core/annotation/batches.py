"""Batch effects: a floor and a gain per batch and marker.

Gains come from comparing like cells with like, so a batch's make-up is not taken for a difference in
staining: a batch that lacks a type is not brightened until its noise passes for one.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .moments import Moments, group_sums

_CLASS_SPREAD = 0.2  # how much one class's log intensity differs between batches for reasons of biology
_FAINT = 0.003  # of the way from floor to top: a lower value says nothing about a gain


def _log_heights(
    x: np.ndarray, floor: np.ndarray, top: np.ndarray, groups: np.ndarray, n_groups: int
) -> Moments:
    """Sum up the log height above the floor, over the cells that have one.

    A gain shifts it, while the number of stained cells, which is biology, doesn't.
    """
    heights = x - floor
    stained = heights > _FAINT * (top - floor)
    logs = np.log(heights, out=np.zeros_like(heights), where=stained)
    return Moments(*(group_sums(values, groups, n_groups) for values in (stained, logs, logs**2)))


@dataclass(frozen=True)
class Reference:
    """The training intensities: each marker's floor and top, and each class's log height above the floor.

    `cells`, `means` and `variances` are classes x markers, over the cells above the floor.
    """

    floor: np.ndarray
    top: np.ndarray
    cells: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(
        cls, x: np.ndarray, labels: np.ndarray, n_classes: int, floor: np.ndarray, top: np.ndarray
    ) -> Reference:
        """Describe labelled cells x markers."""
        moments = _log_heights(x, floor, top, labels, n_classes)
        return cls(floor, top, moments.n, np.nan_to_num(moments.mean), np.nan_to_num(moments.variance))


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
    # Unknown is a different mix of cells in every batch.
    biology = np.append(np.full(n_classes - 1, _CLASS_SPREAD), 3 * _CLASS_SPREAD)[:, None] ** 2
    scatter = np.maximum(reference.variances, 0.1) + 1 / np.maximum(reference.cells, 1)
    biology = biology + scatter / np.maximum(reference.cells, 1e-9)
    for _ in range(n_steps):
        corrected = batches.correct(x, batch)
        groups = batch.astype(np.intp) * n_classes + classify(corrected)
        found = _log_heights(
            corrected, reference.floor, reference.top, groups, len(batches.names) * n_classes
        )
        n, means = (
            values.reshape(-1, n_classes, n_markers) for values in (found.n, np.nan_to_num(found.mean))
        )
        weights = n / (scatter + n * biology)
        precision = weights.sum(axis=1) + 1e-9
        log_gain = np.log(batches.gain) + (weights * (means - reference.means)).sum(axis=1) / precision
        gain = np.exp(_shrunk(log_gain, precision, _floor_ratios(batches, reference)))
        batches = Batches(batches.names, batches.floor, gain.astype(np.float32), batches.common_floor)
    return batches


def _floor_ratios(batches: Batches, reference: Reference) -> np.ndarray:
    """Return the log of each floor over the common one, or 0 where either is too near 0 to say."""
    common = batches.common_floor
    telling = (batches.floor * common > 0) & (np.abs(common) > _FAINT * (reference.top - reference.floor))
    return np.asarray(
        np.log(np.divide(batches.floor, common, out=np.ones(telling.shape), where=telling)).clip(-2, 2)
    )


def _shrunk(log_gain: np.ndarray, precision: np.ndarray, floor_ratios: np.ndarray) -> np.ndarray:
    """Pull batches x markers of estimates towards what their batch and their floor lead one to expect.

    How far is learned from how much they differ beyond their errors, so even batches get no correction.
    """
    weights = 1 / (0.05 + 1 / precision)
    slope = np.clip((weights * log_gain * floor_ratios).sum() / ((weights * floor_ratios**2).sum() + 1), 0, 1)
    rest = log_gain - slope * floor_ratios
    overall = (weights * rest).sum(axis=1, keepdims=True) / (weights.sum(axis=1, keepdims=True) + 1)
    # The variance between markers that makes the estimates likeliest.
    spreads = np.geomspace(1e-4, 1, 25)
    totals = spreads[:, None, None] + 1 / precision
    spread = spreads[(np.log(totals) + (rest - overall) ** 2 / totals).sum(axis=(1, 2)).argmin()]
    return np.asarray(slope * floor_ratios + overall + (rest - overall) * spread / (spread + 1 / precision))
