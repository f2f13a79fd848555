"""How well each cell fits each marker rule.

This file and `mixture.py` change no array in place, so that `benchmarks/tune.py` can differentiate them.
All matrices have cells last.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .levels import Levels
from .weights import Weights


@dataclass(frozen=True)
class Sample:
    """Cells and rules, ready for the mixture.

    Attributes
    ----------
    z
        Markers x cells, with dim at 0 and bright at 1.
    counts
        How many cells of the data each one stands for.
    signs
        Types x (markers, then clauses): 1, -1 or 0. Every type has a positive marker.
    clauses
        Clauses x markers. A clause acts as one more marker: the brightest of its positive members, or the
        dimmest of its negative ones.
    gates
        Per marker, the user's gate on the scale of `z`, or NaN.
    pins
        Per cell, the type that the user gave it, `len(signs)` for Unknown, or -1.
    """

    z: np.ndarray
    counts: np.ndarray
    levels: Levels
    signs: np.ndarray
    clauses: np.ndarray
    gates: np.ndarray
    pins: np.ndarray


def sigmoid(x: Any) -> Any:
    """Return the logistic function, without overflow."""
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def softplus(x: Any) -> Any:
    """Return `log(1 + exp(x))`, without overflow."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def row_sums(x: Any) -> Any:
    """Return the sums of the rows, as a column."""
    return np.sum(x, axis=1, keepdims=True)


def place_gates(sample: Sample, weights: Weights) -> Any:
    """Return each marker's gate: near a third of the way to bright, in a valley, and above the noise."""
    levels = sample.levels
    noise, overlap = 8 * levels.noise - 0.7, 8 * levels.overlap - 2.5
    gate = 0.33 + 0.05 * weights("gate", noise=noise, overlap=overlap, turn=10 * levels.turn)
    gate = gate + levels.depth * sigmoid(weights("valley", noise=noise)) * (levels.valley - gate)
    # A wide background that the other markers predict is dim staining, not noise.
    predictable, tail = 4 * levels.predictable - 1.6, 2 * np.clip(levels.tail, 0, 1) - 1
    trust = sigmoid(weights("noise_trust", predictable=predictable, overlap=overlap, tail=tail))
    floor = np.maximum(weights("noise_floor") * levels.noise * trust, 0.08)
    gate = floor + softplus(20 * (np.minimum(gate, levels.typical - 0.15) - floor)) / 20
    fixed = np.isfinite(sample.gates)
    return gate * ~fixed + np.where(fixed, sample.gates, 0)


class Evidence:
    """The rules' verdict on each cell, from each marker's distance to its gate."""

    def __init__(self, sample: Sample, weights: Weights) -> None:
        self.weights, self.counts = weights, sample.counts
        self.total = sample.counts.sum()
        self.gates = place_gates(sample, weights)
        self._read_markers(sample)
        self._read_rules(sample)
        self._find_seeds(sample)
        self._find_unlisted()

    def _read_markers(self, sample: Sample) -> None:
        weights, levels, clauses = self.weights, sample.levels, sample.clauses
        self.members = np.vstack([np.eye(len(sample.z)), clauses != 0]).astype(np.float32)
        average = self.members / self.members.sum(axis=1, keepdims=True)
        d = sample.z - self.gates[:, None]
        if len(clauses):
            either = [(np.max if row.max() > 0 else np.min)(d[row != 0], axis=0)[None] for row in clauses]
            d = np.concatenate([d, *either])
        self.d = d
        # The step is as steep as it must be for the background to be dark, wherever the gate lies.
        self.past_gate = d * (average @ np.clip(6 / np.maximum(self.gates, 0.1), 13, 30))[:, None]
        self.lit = sigmoid(self.past_gate)
        self.shown = sigmoid(1.4 * self.past_gate + weights("leniency"))
        self.miss = np.log(self.shown + 0.005)
        self.level = np.clip(d, -0.6, 0.8)
        self.stray = softplus(20 * np.minimum(d + 0.05 * weights("stray_start"), 0.9)) * 0.3
        self.frequent = (d > 0) @ self.counts > 0.0025 * self.total
        self.share = self.lit @ self.counts / self.total

        self.common = (np.log(self.share + 0.003) + 2.7) / 1.3
        self.typical = average @ (10 * levels.typical - 6)
        self.predictable = average @ (4 * levels.predictable - 1.6)
        self.denoised = 2 * np.exp(-levels.noise / 0.03).mean() - 0.7

    def _read_rules(self, sample: Sample) -> None:
        signs = sample.signs
        self.positive, self.negative = (signs > 0).astype(np.float32), (signs < 0).astype(np.float32)
        listings = self.positive.sum(axis=0)
        self.listed = (listings > 0).astype(np.float32)
        self.shared = np.log(np.maximum(listings, 1))
        self.length = np.log(row_sums(self.positive)) - 0.8
        # A marker is essential where it is all that sets a type apart from another.
        # `extra[a, b]` holds the positives that type a has and type b hasn't.
        extra = (signs[:, None] > 0) & (signs <= 0)
        self.essential = (extra & (extra.sum(axis=2, keepdims=True) == 1)).any(axis=1).astype(np.float32)
        # Where another type is this one plus some markers, the list itself says that this one lacks them.
        extends = extra.sum(axis=2).T == 0
        self.ruled_out = (extra & extends[:, :, None]).any(axis=0).astype(np.float32)
        # A clause and its members speak of the same stain, so a type that names one is silent on the other.
        related = self.members @ self.members.T > 0
        self.presumed = ((signs != 0) @ related == 0) * self.listed
        self.unlisted = ~related[listings > 0].any(axis=0)

        self.stray_cost = np.exp(self.weights("stray", common=self.common, shared=self.shared))
        length = np.log(np.maximum(row_sums(self.negative), 1))
        veto = self.negative * np.exp(self.weights("negative", length=length))
        self.vetoed = veto @ np.log(sigmoid(-self.past_gate - self.weights("veto_start")) + 0.05)

    def _find_seeds(self, sample: Sample) -> None:
        """Seeds show all of a type's stated markers. They tell which other markers it really has."""
        stained = np.maximum(self.essential, np.where(self.frequent, np.float32(1), np.float32(0.05)))
        self.fit = np.exp(
            (self.positive * stained) @ np.log(self.lit + 0.002) + self.negative @ np.log(1.002 - self.lit)
        )
        seeds = self.fit * self.counts
        self.n_seeds = row_sums(seeds)
        self.seed_rates = (seeds @ self.lit.T + 2 * (0.05 + 0.8 * self.positive)) / (self.n_seeds + 2)

        # A true type's markers occur together more often than by chance; those of a doublet don't.
        self.together = (self.lit * self.counts) @ self.lit.T / self.total
        lift = np.log((self.together + 3e-4) / (self.share[:, None] * self.share + 3e-4))
        others = np.maximum(row_sums(self.positive) - self.positive, 1)
        self.lift = np.minimum(self.positive @ (lift * ~np.eye(len(lift), dtype=bool)) / others, 1.5)
        least = np.min(self.lift * self.positive + 3 * (1 - self.positive), axis=1, keepdims=True)
        self.least_lift = np.minimum(least, 0.3)

        self.first_signature = self.signature(self.seed_rates)
        stated = self.stated(self.seed_rates)
        self.claimed = sigmoid(np.max(stated, axis=0) + 1.5)
        missed = np.log1p(-0.98 * sigmoid(stated + 1.5))
        alone = row_sums(np.exp(np.sum(missed, axis=0) - missed) * seeds) / (self.n_seeds + 1)
        self.alone, self.undisputed = np.log(alone + 0.02) + 1.2, alone * self.n_seeds
        self.bias = 2 * self.weights(
            "type",
            alone=self.alone,
            length=self.length,
            lift=self.least_lift,
            predictable=self.of_signature(self.predictable),
            seeds=(np.log(self.n_seeds / self.total + 3e-4) + 3.5) / 1.5,
        )

    def _find_unlisted(self) -> None:
        """Score one component for Unknown, and one for the positive cells of each marker that no type has."""
        weights = self.weights
        cost = self.listed * self.stray_cost
        blank = (
            weights("unknown", denoised=self.denoised) - np.exp(weights("unknown_stray")) * cost @ self.stray
        )

        own = self.unlisted & self.frequent
        claimed = (self.lit[own] * self.counts) @ self.claimed / (self.share[own] * self.total + 1)
        bias = weights(
            "unlisted", claimed=4 * claimed - 2.5, common=self.common[own], typical=self.typical[own]
        )
        foreign = sigmoid(20 * (0.5 - self.together[own] / self.share[own][:, None]))
        scores = (
            2 * bias[:, None]
            + np.exp(weights("unlisted_miss")) * self.miss[own]
            + 3.8 * self.level[own]
            - (foreign * cost * np.exp(weights("unlisted_stray"))) @ self.stray
            + weights("unlisted_fit") * self.claimed
        )
        self.free_scores = np.concatenate([blank[None], scores])

    def _optional(self, rates: Any) -> Any:
        """Return how much less a marker counts when few of a type's cells show it, unless essential."""
        return np.log(rates + 0.02) * (1 - self.essential)

    def signature(self, rates: Any) -> Any:
        """Return types x markers, rows summing to 1: most for markers that are its own and present."""
        weight = self.positive * np.exp(
            self.weights("signature", shared=self.shared, rate=self._optional(rates))
        )
        return weight / row_sums(weight)

    def of_signature(self, values: Any) -> Any:
        """Average a number per marker over each type's signature."""
        return row_sums(self.first_signature * values)

    def stated(self, rates: Any) -> Any:
        """Return types x cells: 0 where the stated rule holds, and less the more of it fails.

        `rates` is types x markers: the share of each type's cells that show each marker.
        """
        each = self.weights(
            "each",
            common=self.common,
            rate=self._optional(rates),
            essential=self.essential,
            lift=self.lift,
            length=self.length,
            shared=self.shared,
        )
        some = np.exp(self.weights("any")) * np.log(self.signature(rates) @ self.shown + 0.018)
        return (self.positive * np.exp(each)) @ self.miss + some + self.vetoed

    def implied(self, rates: Any) -> Any:
        """Return types x cells: a gain for a bright signature, a loss for showing other types' markers."""
        # Another type's marker is presumed absent, unless most of this type's cells have it.
        holds = sigmoid(20 * (0.5 - (self.seed_rates + rates) / 2))
        holds = holds + (1 - holds) * self.ruled_out
        strays = ((self.presumed * holds + self.negative) * self.stray_cost) @ self.stray
        gain = 3 * np.exp(self.weights("brightness", denoised=self.denoised))
        return (gain * self.signature(rates)) @ self.level - strays + self.bias
