"""The default method: pseudo-label cells with the anchored mixture, and say which types are missing."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..messages import listing
from .elm import softmax
from .evidence import Sample, place_gates
from .gating import broken
from .lesson import Lesson
from .levels import measure
from .mixture import Mixture, fit_mixture
from .presence import own_markers, screen
from .rules import Rules
from .thinning import thin
from .weights import FITTED

N_SCANNED = 100_000
N_FITTED = 24_000

_KNOTS = np.array([-0.3, -0.15, -0.03, 0.1])  # around a gate, where the rules' scores bend
_BELOW_ALL = -3.0  # a gate that every cell passes
_DOUBTFUL, _ABSENT = -0.1, 2.0  # log odds that the tissue lacks a type


def _rarity(z: np.ndarray) -> np.ndarray:
    """Return, for markers x cells, how rare each cell's rarest bright marker is."""
    rarity = np.full(z.shape[1], 16, np.float32)
    for values in z:
        lit = np.flatnonzero(values > 0.55)
        rarity[lit] = np.maximum(rarity[lit], 1 / (len(lit) / len(values) + 0.002))
    return rarity


def prepare(
    t: np.ndarray, gates: np.ndarray, pins: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[Sample, np.ndarray]:
    """Measure cells x markers and draw from them. Return a sample that has no rules yet, and its rows."""
    by_marker = np.ascontiguousarray(t.T)
    levels = measure(by_marker)
    z = levels.scaled(by_marker)
    rows, counts = thin(np.where(pins >= 0, np.inf, _rarity(z) ** 0.75), size, rng)
    none = np.zeros((0, len(z)), np.int8)
    scaled_gates = levels.scaled(gates[:, None].astype(np.float32))[:, 0]
    return Sample(z.take(rows, axis=1), counts, levels, none, none, scaled_gates, pins[rows]), rows


def with_rules(sample: Sample, rules: Rules, types: np.ndarray) -> Sample:
    """Return the sample with the rules of some types, each of which must have a positive marker."""
    clauses, which = np.unique(rules.any_signs, axis=0, return_inverse=True)
    needs = np.zeros((len(rules.types), len(clauses)), np.int8)
    needs[rules.any_types, which.ravel()] = np.sign(rules.any_signs.sum(axis=1))
    used = needs[types].any(axis=0)
    # A pin on any other type says nothing about the components; the last two slots are Unknown and -1.
    components = np.full(len(rules.types) + 2, -1)
    components[types], components[-2] = np.arange(len(types)), len(types)
    return replace(
        sample,
        signs=np.hstack([rules.signs, needs[:, used]])[types],
        clauses=clauses[used],
        pins=components[sample.pins],
    )


def fit(
    t: np.ndarray, rules: Rules, *, gates: np.ndarray, pins: np.ndarray, rng: np.random.Generator
) -> Lesson:
    """Pseudo-label cells x markers of transformed intensities.

    `gates` are the user's, per marker on the scale of `t`, or NaN. `pins` is each cell's class, or -1.
    """
    bare, rows = prepare(t, gates, pins, N_FITTED, rng)
    features, levels, n_types = t[rows], bare.levels, len(rules.types)
    scaled_gates = place_gates(bare, FITTED)
    pinned = np.isin(np.arange(n_types), pins)
    screened = screen(bare, rules, scaled_gates, pinned)
    bare = replace(bare, gates=np.where(screened.always_on, _BELOW_ALL, bare.gates))
    barred = broken(rules, features, gates) if np.isfinite(gates).any() else np.zeros((n_types, 1), bool)
    certain = pinned | np.isin(np.arange(n_types), rules.parents)

    seeds, trust = np.zeros(n_types + 1, int), np.ones(n_types + 1, np.float32)
    absence = np.full(n_types, -np.inf)
    logits, pooling = np.zeros((len(rows), 1), np.float32), np.eye(n_types + 1, dtype=np.float32)[-1:]
    types, own = screened.types, own_markers(rules)
    clear = (own & ((levels.depth > 0.7) | (levels.noise < 0.14))).any(axis=1)
    while len(types):
        mixture = fit_mixture(with_rules(bare, screened.rules, types), FITTED, barred[types])
        seeds[types] = mixture.seeds.round()
        absence[types] = np.where(certain[types], -np.inf, mixture.absence)
        # Cells that fit the rule, on a stain that is clear of its noise, are at most doubtful.
        evident = clear & (seeds[:-1] > max(2, 0.0002 * bare.counts.sum()))
        kept = ((absence < _ABSENT) | evident)[types]
        if kept.all():
            logits, pooling = _by_class(mixture, types, n_types)
            trust[np.append(types, -1)] = mixture.trust
            break
        # Without its rule, an absent type's few cells go where they would if it had never been listed.
        types = types[kept]

    notes = screened.notes
    for kind in np.flatnonzero(absence > _DOUBTFUL):
        brightest = f"the cells brightest in {listing(np.array(rules.markers)[own[kind]])}"
        notes[kind] = notes[kind] or f"{brightest} may be only noise or spill-over"
    gate = levels.dim + levels.span * scaled_gates
    bright = np.maximum(levels.dim + levels.span * levels.typical, gate)
    return Lesson(
        features,
        softmax(logits.T.copy()).T @ pooling,
        seeds,
        bare.counts,
        notes=tuple(notes),
        levels=np.array([levels.dim, gate, np.where(screened.blank, np.nan, bright)]),
        logits=logits,
        pooling=pooling,
        knots=np.where(_matter(bare, rules, scaled_gates), gate + _KNOTS[:, None] * levels.span, np.nan),
        trust=trust,
    )


def _by_class(mixture: Mixture, types: np.ndarray, n_types: int) -> tuple[np.ndarray, np.ndarray]:
    """Return cells x components of logits, and components x all the list's classes."""
    pooling = np.zeros((len(mixture.logits), n_types + 1), np.float32)
    pooling[:, np.append(types, -1)] = mixture.pooling.T
    return mixture.logits.T, pooling


def _matter(sample: Sample, rules: Rules, gates: np.ndarray) -> np.ndarray:
    """Return, per marker, whether a type or a free component has it as a rule."""
    share = (sample.z > gates[:, None] - 0.1) @ sample.counts / sample.counts.sum()
    return np.asarray(rules.stated[(rules.stated > 0).any(axis=1)].any(axis=0) | (share > 0.001))
