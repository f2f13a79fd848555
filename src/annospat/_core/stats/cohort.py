"""Run a test on a cohort whose patients may appear in several groups."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .design import MIN_PATIENTS, Design, Outcome, simes


@dataclass(frozen=True)
class Units:
    """A unit is a patient's images in one group. `of_image` gives each image's unit."""

    of_image: np.ndarray
    patient: np.ndarray
    group: np.ndarray

    @classmethod
    def of(cls, patient: np.ndarray, group: np.ndarray) -> Units:
        """Find the units from each image's codes."""
        pairs, of_image = np.unique(np.column_stack([patient, group]), axis=0, return_inverse=True)
        return cls(of_image.ravel(), pairs[:, 0].astype(int), pairs[:, 1].astype(int))

    def matched(self, contrast: np.ndarray) -> np.ndarray | None:
        """Return (group, reference) x patients of the units to pair, or `None` if the two are independent.

        They are paired unless each group has more patients of its own than the two have in common.
        """
        sides = [np.flatnonzero(self.group == group) for group in contrast]
        common, *places = np.intersect1d(self.patient[sides[0]], self.patient[sides[1]], return_indices=True)
        if len(common) < max(MIN_PATIENTS, min(map(len, sides)) - len(common)):
            return None
        return np.array([side[place] for side, place in zip(sides, places, strict=True)])


def _two_groups(design: Design, units: Units, contrast: np.ndarray) -> tuple[Design, np.ndarray]:
    """Return the design of one contrast alone, and units x features: whether each takes part."""
    used = np.zeros(design.weights.shape, bool)
    matched, pair = units.matched(contrast), np.array([[1, 0]])
    if matched is None:
        rows = np.isin(design.group, contrast)
        used[rows] = design.weights[rows] > 0
        group = (design.group[rows] == contrast[0]).astype(int)
        return Design(
            design.values[rows], design.weights[rows], group, pair, design.covariates[:, rows]
        ), used
    first, second = design.weights[matched]
    weights = first * second / np.where(first + second > 0, first + second, 1)
    used[matched] = weights > 0
    values = design.values[matched[0]] - design.values[matched[1]]
    covariates = design.covariates[:, matched[0]] - design.covariates[:, matched[1]]
    return Design(values, weights, np.zeros(len(values), int), pair, covariates, paired=True), used


def run_test(test: Callable[[Design], Outcome], design: Design, units: Units) -> tuple[Outcome, np.ndarray]:
    """Return the outcome, and contrasts x units x features: whether each unit's value was used.

    Where patients are in several groups, each contrast is tested on its own two groups.
    """
    if len(np.unique(units.patient)) == len(units.patient):
        outcome = test(design)
        used = np.broadcast_to(design.weights > 0, (len(design.contrasts), *design.weights.shape))
    else:
        designs, masks = zip(
            *(_two_groups(design, units, contrast) for contrast in design.contrasts), strict=True
        )
        parts, used = [test(part) for part in designs], np.array(masks)
        effect, p, least = (
            np.hstack([getattr(part, name) for part in parts]) for name in ("effect", "p", "least_p")
        )
        extras = {name: np.hstack([part.extras[name] for part in parts]) for name in parts[0].extras}
        outcome = Outcome(effect, p, least, None, extras)
    return outcome if outcome.omnibus is not None else replace(outcome, omnibus=simes(outcome.p)), used
