"""What the markers alone say of the listed types, before any cell is labelled."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..messages import listing
from .rules import Rules
from .sample import Sample


@dataclass(frozen=True)
class Screening:
    """A list checked against the stains.

    Attributes
    ----------
    rules
        The list, less its negatives on markers that are taken as on in every cell.
    types
        The types that get a component in the mixture.
    blank, always_on
        Per marker: it has no positive population; it is taken as on in every cell.
    notes
        Per type, what is wrong with its markers, or "".
    """

    rules: Rules
    types: np.ndarray
    blank: np.ndarray
    always_on: np.ndarray
    notes: list[str]


def screen(sample: Sample, rules: Rules, pinned: np.ndarray) -> Screening:
    """Set aside the types that only a blank marker would tell from another type, or from no type at all."""
    levels, positive = sample.levels, rules.stated > 0
    share = (sample.z > sample.gates[:, None]) @ sample.counts / sample.counts.sum()
    # One wide hump with no tail is what noise looks like, and also a marker that every cell has.
    one_hump = (levels.noise > 0.22) & (levels.overlap > 0.31) & (levels.tail < 0.3) & ~sample.fixed
    # Only the list can tell the two apart: what most types share is what the cells were sorted on.
    always_on = one_hump & (positive.sum(axis=0) > max(positive.any(axis=1).sum() / 2, 1))
    noise = (
        one_hump
        & ((levels.depth < 0.3) | (levels.valley < 0.25))
        & (levels.predictable < 0.55)
        & (share < 0.4)
    )
    blank = (noise | (share == 0)) & ~always_on

    markers, kept = np.array(rules.markers), positive.sum(axis=1) > 0
    lacking = positive & blank
    for kind in np.flatnonzero(lacking.any(axis=1)):
        lacking[kind] &= ~_raised_with(sample, positive[kind] & ~blank)
    notes = [f"no cells stand out in {listing(markers[row])}" if row.any() else "" for row in lacking]
    stained = positive & ~lacking
    # The least stained go first, so of two types that would become one, the better supported stays.
    for kind in np.argsort(stained.sum(axis=1), kind="stable"):
        if notes[kind] and not pinned[kind]:
            covers = kept & (positive >= stained[kind]).all(axis=1) & (positive < positive[kind]).any(axis=1)
            kept[kind] = stained[kind].any() and not covers.any()

    for kind in np.flatnonzero(kept & ~(rules.stated != 0)[:, ~always_on].any(axis=1)):
        notes[kind] = f"all cells are alike in {listing(markers[positive[kind]])}, so all count as positive"
    signs = np.where(always_on & (rules.signs < 0), 0, rules.signs).astype(np.int8)
    # A parent keeps the cells that fit none of its subtypes: none at all, if one adds only negatives.
    for child in np.flatnonzero(kept & (rules.parents >= 0)):
        parent = rules.parents[child]
        added = positive[child] & ~positive[parent]
        kept[parent] &= added.any()
        if added.sum() == 1:
            signs[parent, added] = -1
    return Screening(replace(rules, signs=signs), np.flatnonzero(kept), blank, always_on, notes)


def _raised_with(sample: Sample, companions: np.ndarray) -> np.ndarray:
    """Return, per marker, whether it is well above its noise in the cells brightest in all `companions`.

    That shows a weak stain to be real, where its own histogram can't.
    """
    if not companions.any():
        return np.zeros(len(sample.z), bool)
    brightest = np.argsort(sample.z[companions].min(axis=0))[-max(20, len(sample.counts) // 100) :]
    return np.asarray(np.median(sample.z[:, brightest], axis=1) > np.maximum(2.4 * sample.levels.noise, 0.1))


def own_markers(rules: Rules) -> np.ndarray:
    """Return types x markers: each type's positive markers that the fewest unrelated types share."""
    positive = rules.stated > 0
    listings = np.where(positive, ~rules.lineage @ positive.astype(int), len(positive) + 1)
    return np.asarray(positive & (listings == listings.min(axis=1, keepdims=True)))
