"""The default method: pseudo-label cells with the anchored mixture, and say which types are missing."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..messages import listing
from .evidence import Sample, sigmoid
from .lesson import Lesson
from .levels import Levels, measure
from .mixture import Mixture, fit_mixture
from .rules import Rules
from .weights import FITTED

N_SCANNED = 100_000
N_FITTED = 24_000


def draw(
    z: np.ndarray, pinned: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Pick about `size` of markers x cells, more of those with a rare marker. Return rows and weights."""
    n_cells = z.shape[1]
    if n_cells <= size:
        return np.arange(n_cells), np.ones(n_cells, np.float32)
    rarity = np.full(n_cells, 16, np.float32)
    for values in z:
        lit = np.flatnonzero(values > 0.55)
        rarity[lit] = np.maximum(rarity[lit], 1 / (len(lit) / n_cells + 0.002))
    chance = rarity**0.75
    for _ in range(3):
        chance = np.minimum(chance * (size / chance.sum()), 1)
    chance[pinned] = 1
    rows = np.flatnonzero(rng.random(n_cells) < chance)
    return rows, 1 / chance[rows]


def with_rules(sample: Sample, rules: Rules) -> tuple[Sample, np.ndarray]:
    """Return the sample with the rules of the types that have a positive marker, and those types."""
    clauses, which = np.unique(rules.any_signs, axis=0, return_inverse=True)
    needs = np.zeros((len(rules.types), len(clauses)), np.int8)
    needs[rules.any_types, which.ravel()] = np.sign(rules.any_signs.sum(axis=1))
    signs = np.hstack([rules.signs, needs])
    types = np.flatnonzero((signs > 0).any(axis=1))
    # Pins on the other classes go to Unknown, from which remainders take their cells.
    components = np.full(len(rules.types) + 2, len(types))
    components[types], components[-1] = np.arange(len(types)), -1
    is_parent = np.isin(types, rules.parents)
    pins = components[sample.pins]
    return replace(sample, signs=signs[types], clauses=clauses, pins=pins, is_parent=is_parent), types


def prepare(
    t: np.ndarray, gates: np.ndarray, pins: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[Sample, np.ndarray]:
    """Measure cells x markers and draw from them. Return a sample that has no rules yet, and its rows."""
    by_marker = np.ascontiguousarray(t.T)
    levels = measure(by_marker)
    z = levels.scaled(by_marker)
    rows, counts = draw(z, pins >= 0, size, rng)
    none = np.zeros((0, len(z)), np.int8)
    scaled_gates = levels.scaled(gates[:, None].astype(np.float32))[:, 0]
    return Sample(
        z.take(rows, axis=1), counts, levels, none, none, scaled_gates, pins[rows], none[:, 0]
    ), rows


def fit(
    t: np.ndarray, rules: Rules, *, gates: np.ndarray, pins: np.ndarray, rng: np.random.Generator
) -> Lesson:
    """Pseudo-label cells x markers of transformed intensities."""
    bare, rows = prepare(t, gates, pins, N_FITTED, rng)
    sample, types = with_rules(bare, rules)
    mixture = fit_mixture(sample, FITTED, np.zeros((len(types), 1), bool))
    probabilities = np.zeros((len(rules.types) + 1, len(rows)), np.float32)
    probabilities[np.append(types, -1)] = mixture.probabilities
    seeds = np.zeros(len(probabilities), int)
    seeds[types] = mixture.seeds.round()
    levels = sample.levels
    return Lesson(
        t[rows],
        probabilities.T,
        seeds,
        sample.counts,
        levels=levels.dim + levels.span * np.array([0 * mixture.gates, mixture.gates, levels.typical]),
    )
