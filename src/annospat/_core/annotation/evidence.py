"""A marker list set against the stains: the mixture's components, their seeds, and what the list implies."""

from __future__ import annotations

import numpy as np

from .layers import row_sums, sigmoid
from .stains import BENDS, FIRST_KNOT, KNOTS, Stains, hinges

_MAX_UNLISTED = 24

# How a rule's score rises from each knot to the next for a marker that it wants, and falls for another.
_RISE = np.diff(np.log(sigmoid(18 * KNOTS + 2) + 0.02) + 2 * KNOTS)
_FALL = np.diff(0.4 * np.logaddexp(0, 15 * KNOTS)) + 0.03
_STEPS = np.ones((len(KNOTS) - 1, len(KNOTS)), np.float32)


class Evidence:
    """All that the mixture and its advisor start from. Every array is float32, and has cells last.

    The components are the types, two for Unknown (cells that show no listed marker, and cells that fit no
    rule), and one for the positive cells of each marker that no type has. `signs` is types x markers, of 1,
    -1 and 0, with a 1 in every row. `spoken_for` marks the markers that a rule uses in some other way.

    Attributes
    ----------
    seeds
        Components x cells: how well each cell fits each component's markers, from 0 to 1.
    positive, vetoed
        Components x markers: it must show the marker; the list says or implies that it lacks it.
    to_bright, from_dim
        Steps x knots: what each step of a rule's score costs a cell that is too dim, or too bright.
    pairs, components, markers
        Descriptors of components x markers, of each component and of each marker.
    over_markers, over_components, related
        Weights with which the advisor averages: over a component's markers, over the types that list a
        marker, and over the markers that go with a marker.
    """

    def __init__(self, stains: Stains, signs: np.ndarray, spoken_for: np.ndarray) -> None:
        self.n_types, self.shares, self.hinges = len(signs), stains.shares, hinges(stains.d)
        self.histograms, self.covariance, self.companions = (
            stains.histograms,
            stains.covariance,
            stains.companions,
        )
        self.knots, self.bends, self.first_knot = KNOTS, BENDS, FIRST_KNOT
        self.to_bright, self.from_dim = np.tril(_STEPS) * _RISE[:, None], np.triu(_STEPS, 1) * _FALL[:, None]
        lit = sigmoid(15 * stains.d)
        self._find_seeds(stains, lit, signs, spoken_for)
        self._describe(stains, lit, signs)
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                setattr(self, name, np.ascontiguousarray(value, np.float32))

    def _find_seeds(self, stains: Stains, lit: np.ndarray, signs: np.ndarray, spoken_for: np.ndarray) -> None:
        listed = signs.max(axis=0) > 0
        wanted, unwanted = (signs > 0).astype(np.float32), np.vstack([signs < 0, listed]).astype(np.float32)
        dark = np.exp(unwanted @ np.log(1.01 - lit))
        # The markers that only one type has stand in for each other, since some of them may hardly stain.
        alone = wanted * (wanted.sum(axis=0) == 1)
        some = (alone @ lit + (row_sums(alone) == 0)) / np.maximum(row_sums(alone), 1)
        fit = np.exp((wanted - alone) @ np.log(lit + 0.01)) * some * dark[:-1]
        unclaimed, blank = (1 - fit.max(axis=0)).clip(min=0), dark[-1]

        # A population that the list leaves out shows as bright cells that no rule fits.
        own = np.flatnonzero(~listed & ~spoken_for & ((stains.d > 0) @ stains.shares > 0.0025))
        bright = (stains.d[own] > 0.2) * stains.shares
        standing = bright @ unclaimed / (bright.sum(axis=1) + 0.001)
        own = np.sort(own[np.argsort(-standing)[:_MAX_UNLISTED]])
        self.seeds = np.vstack(
            [fit, blank, unclaimed * (1 - blank).clip(min=0), lit[own] * (unclaimed + 0.1)]
        )
        self.positive = np.vstack([wanted, np.zeros((2, len(lit))), np.eye(len(lit))[own]])

    def _describe(self, stains: Stains, lit: np.ndarray, signs: np.ndarray) -> None:
        positive, (n_components, n_markers) = self.positive, self.positive.shape
        kinds = np.eye(4)[(np.arange(n_components) - self.n_types + 1).clip(0, 3)]
        is_type, listings, lengths = kinds[:, :1], (signs > 0).sum(axis=0), row_sums(positive)
        # `extra[a, b]` holds the positives that type a has and type b hasn't.
        extra = (signs[:, None] > 0) & (signs <= 0)
        # A marker is essential where it is all that sets a type apart from another.
        essential = (extra & (extra.sum(axis=2, keepdims=True) == 1)).any(axis=1)
        # Where another type is this one plus some markers, the list itself says that this one lacks them.
        ruled_out = (extra & (extra.sum(axis=2).T == 0)[:, :, None]).any(axis=0)
        negative, essential, ruled_out = np.pad(
            [signs < 0, essential, ruled_out], ((0, 0), (0, n_components - self.n_types), (0, 0))
        )
        self.vetoed, self.foreign = negative | ruled_out, (listings > 0) * (1 - positive)

        # A true type's markers occur together more often than by chance; those of a doublet don't.
        share, apart = lit @ stains.shares, 1 - np.eye(n_markers)
        lift = np.log(((lit * stains.shares) @ lit.T + 3e-4) / (share[:, None] * share + 3e-4)) * apart
        spread = np.sqrt(np.diag(stains.covariance) + 1e-4)
        correlation = stains.covariance / spread / spread[:, None] * apart
        others, signature = np.maximum(lengths - positive, 1), positive / np.maximum(listings, 1)
        stated = positive * is_type, positive * (1 - is_type), negative, essential, ruled_out, self.foreign
        together = positive @ lift / others, 3 * positive @ correlation / others
        self.pairs = np.stack([*stated, *together, signature], axis=2)

        seeded = np.log(self.seeds @ stains.shares + 3e-4) / 2 + 2
        self.components = np.column_stack(
            [kinds, np.log(lengths + 0.5) - 0.7, np.log1p(row_sums(negative)), seeded]
        )
        alike = correlation.clip(min=0) ** 2
        panel = (
            np.log(min(self.n_types, 40)) - 2.2,
            3 * np.mean(listings > 0) - 1.5,
            np.log(min(n_markers, 80)) - 3.2,
        )
        self.markers = np.column_stack(
            [
                stains.descriptors,
                np.log(stains.histograms + 0.002) / 1.5 + 2,
                2 * np.cumsum(stains.histograms, axis=1)[:, :-1] - 1,
                listings > 0,
                np.log1p([listings, negative.sum(axis=0)]).T,
                np.log(row_sums(alike) + 0.3),
                np.tile(panel, (n_markers, 1)),
            ]
        )
        self.over_markers = np.stack(
            [weights / (row_sums(weights) + 1e-9) for weights in (signature, self.foreign)], axis=1
        )
        self.over_components, self.related = (signature * is_type).T, alike / (row_sums(alike) + 0.2)
