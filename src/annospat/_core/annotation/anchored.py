"""The default method: pseudo-label cells with the anchored mixture, and say which types are missing."""

from __future__ import annotations

import numpy as np

from ..messages import listing
from .evidence import Evidence
from .gating import broken
from .layers import fitted_layers, softmax
from .lesson import Lesson
from .mixture import SHARPNESS, Mixture, mixture_steps
from .presence import Screening, own_markers, screen
from .rules import Rules
from .sample import Sample, draw
from .stains import KNOTS, Stains, describe

N_SCANNED = 100_000
N_FITTED = 24_000

_MAX_UNNAMED = 50  # of the markers that no rule names; the rest would only repeat them
_BELOW_ALL = -3.0  # a gate that every cell passes
_DOUBTFUL, _ABSENT = -1.0, 2.0  # log odds that the tissue lacks a type


def read_stains(
    sample: Sample, screened: Screening, counts: np.ndarray
) -> tuple[Stains, np.ndarray, np.ndarray]:
    """Return the stains, types x stains of the rules' signs, and stains x markers of what each is made of.

    A clause is one more stain: the brightest of its positive members, or the dimmest of its negative ones.
    """
    rules, levels = screened.rules, sample.levels
    named = np.asarray(rules.stated.any(axis=0))
    used = np.sort(np.argsort(-(levels.predictable + 2 * named), kind="stable")[: named.sum() + _MAX_UNNAMED])
    clauses, which = np.unique(rules.any_signs, axis=0, return_inverse=True)
    needs = np.zeros((len(rules.types), len(clauses)), np.int8)
    needs[rules.any_types, which.ravel()] = np.sign(rules.any_signs.sum(axis=1))
    # A type that lists a member of a clause meets that clause too.
    needs[(rules.signs > 0) @ (clauses > 0).T] = 1
    members = np.vstack([np.eye(len(named), dtype=bool)[used], clauses != 0])

    gates = np.where(screened.always_on, _BELOW_ALL, sample.gates).astype(np.float32)
    d = (sample.z - gates[:, None]) / sample.reach[:, None]
    either = [(np.max if row.max() > 0 else np.min)(d[row != 0], axis=0) for row in clauses]
    descriptors = members @ describe(levels, gates) / members.sum(axis=1, keepdims=True)
    stains = Stains.of(np.vstack([d[used], *either]), counts, descriptors)
    return stains, np.hstack([rules.signs[:, used], needs]), members


def fit(
    t: np.ndarray, rules: Rules, *, gates: np.ndarray, pins: np.ndarray, rng: np.random.Generator
) -> Lesson:
    """Pseudo-label cells x markers of transformed intensities.

    `gates` are the user's, per marker on the scale of `t`, or NaN. `pins` is each cell's class, or -1.
    """
    sample = draw(t, gates, pins >= 0, N_FITTED, rng)
    features, pins, levels, n_types = t[sample.rows], pins[sample.rows], sample.levels, len(rules.types)
    pinned = np.isin(np.arange(n_types), pins)
    screened = screen(sample, rules, pinned)
    stains, signs, members = read_stains(sample, screened, _with_pins(sample.counts, pins))
    in_clause = members @ rules.any_signs.any(axis=0)
    barred = broken(rules, features, gates).astype(np.float32) if sample.fixed.any() else None
    certain = pinned | np.isin(np.arange(n_types), rules.parents)

    seeds, trust = np.zeros(n_types + 1, int), np.ones(n_types + 1, np.float32)
    absence = np.full(n_types, -np.inf)
    logits, pooling = np.zeros((1, len(features)), np.float32), np.eye(n_types + 1, dtype=np.float32)[-1:]
    types, own = screened.types, own_markers(rules)
    clear = (own & ((levels.depth > 0.7) | (levels.noise < 0.14))).any(axis=1)
    while len(types):
        evidence = Evidence(stains, signs[types], in_clause)
        *_, mixture = mixture_steps(
            evidence,
            fitted_layers(),
            None if barred is None else barred[types],
            _renumbered(pins, types, n_types),
        )
        seeds[types] = ((evidence.seeds[: len(types)] > 0.5) @ sample.counts).round()
        absence[types] = np.where(certain[types], -np.inf, mixture.absence)
        # Cells that fit the rule, on a stain that is clear of its noise, are at most doubtful.
        evident = clear & (seeds[:-1] > max(2, 0.0002 * sample.counts.sum()))
        kept = ((absence < _ABSENT) | evident)[types]
        if kept.all():
            logits, pooling = SHARPNESS * mixture.logits, _by_class(mixture, types, n_types)
            trust[np.append(types, -1)] = mixture.trust
            break
        # Without its rule, an absent type's few cells go where they would if it had never been listed.
        types = types[kept]

    notes = screened.notes
    for kind in np.flatnonzero(absence > _DOUBTFUL):
        brightest = f"the cells brightest in {listing(np.array(rules.markers)[own[kind]])}"
        notes[kind] = notes[kind] or f"{brightest} may be only noise or spill-over"
    gate = levels.dim + levels.span * sample.gates
    bright = np.maximum(levels.dim + levels.span * levels.typical, gate)
    return Lesson(
        features,
        softmax(logits).T @ pooling,
        seeds,
        sample.counts,
        notes=tuple(notes),
        levels=np.array([levels.dim, gate, np.where(screened.blank, np.nan, bright)]),
        logits=logits.T,
        pooling=pooling,
        knots=np.where(members.any(axis=0), gate + KNOTS[:, None] * levels.span * sample.reach, np.nan),
        additive=not len(rules.any_signs),
        trust=trust,
    )


def _with_pins(counts: np.ndarray, pins: np.ndarray) -> np.ndarray:
    """Let the pinned cells of a class stand for up to 20 cells each, and 2% of the tissue together."""
    each = np.clip(0.02 * counts.sum() / np.bincount(pins + 1)[pins + 1], 1, 20)
    return np.where(pins >= 0, each, counts)


def _renumbered(pins: np.ndarray, types: np.ndarray, n_types: int) -> np.ndarray | None:
    """Return the pins as the mixture's classes. A pin on any other type says nothing about them."""
    classes = np.full(n_types + 2, -1)  # the last two slots are Unknown and -1
    classes[types], classes[-2] = np.arange(len(types)), len(types)
    return classes[pins] if (pins >= 0).any() else None


def _by_class(mixture: Mixture, types: np.ndarray, n_types: int) -> np.ndarray:
    """Return components x all the list's classes: how each component's cells are shared out."""
    pooling = np.zeros((len(mixture.logits), n_types + 1), np.float32)
    pooling[np.arange(len(types)), types] = 1
    pooling[len(types) :, np.append(types, -1)] = mixture.adoption.T
    return pooling
