"""The anchored mixture: Gaussian profiles over the whole panel, held to the marker rules at every step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .evidence import Evidence, Sample, row_sums, sigmoid
from .weights import Weights

# Run to convergence, the profiles follow the density and leave the types that the rules describe.
_N_STEPS = 4
_BARRED = 1e4


@dataclass(frozen=True)
class Mixture:
    """A fit. Its components are the types, then the free ones; its classes are the types, then Unknown.

    Attributes
    ----------
    logits
        Components x cells.
    pooling
        Classes x components: how each component's cells are shared out.
    trust
        Per class, the share of a cell's probabilities that is kept; the rest is spread over all classes.
    absence, seeds
        Per type, the log odds that the tissue lacks it, and the cells that show all its stated markers.
    gates
        Per marker.
    """

    logits: Any
    pooling: Any
    trust: Any
    absence: Any
    seeds: Any
    gates: Any

    @property
    def probabilities(self) -> Any:
        """Classes x cells."""
        return self.pooling @ _softmax(self.logits)


def _softmax(scores: Any) -> Any:
    # The floor keeps float32 clear of subnormal numbers, on which matrix products crawl.
    odds = np.exp(np.maximum(scores - np.max(scores, axis=0), -30))
    return odds / np.sum(odds, axis=0)


def fit_mixture(sample: Sample, weights: Weights, barred: np.ndarray) -> Mixture:
    """Fit one component per type, and free ones for what the list leaves out.

    `barred` is types x cells, or types x 1: where a fixed gate rules a type out. The logits ignore it.
    """
    evidence = Evidence(sample, weights)
    n_types, n_free = len(sample.signs), len(evidence.free_scores)
    offset = np.pad(_BARRED * barred.astype(np.float32), ((0, n_free), (0, 0)), "constant")
    drift = sigmoid(weights("drift", length=evidence.length))
    rates, profiles = evidence.seed_rates, 0
    # Unknown's profile is held to the cells with no type's markers, or it would swallow a dim type.
    marked = np.max(evidence.first_signature @ evidence.shown, axis=0)
    unmarked = 1 - sigmoid(weights("unknown_hold")) * marked

    for step in range(_N_STEPS):
        stated = evidence.stated(rates)
        rules = np.concatenate([stated + evidence.implied(rates), evidence.free_scores])
        scores = rules + profiles
        assigned = _softmax(scores - offset) * sample.counts
        # Cells that break a type's rule count less towards its profile, which stops it from wandering.
        held = drift + (1 - drift) * sigmoid(stated + 2.4)
        blank = assigned[n_types : n_types + 1] * unmarked**2
        members = _pin(np.concatenate([assigned[:n_types] * held, blank, assigned[n_types + 1 :]]), sample)
        sizes, shown = row_sums(members) + 0.01, members @ evidence.lit.T
        rates = (shown[:n_types] + 3 * evidence.seed_rates) / (sizes[:n_types] + 3)
        # A type is no rarer than the cells that fit its rule alone, or one bad step could starve it.
        abundances = np.concatenate([np.maximum(sizes[:n_types], 0.8 * evidence.undisputed), sizes[n_types:]])
        if step < _N_STEPS - 1:
            profiles = _profiles(evidence, members, sizes, abundances)

    free = members[n_types:] / sizes[n_types:]
    adoption = _adoption(evidence, rules[: n_types + 1], free, abundances[:n_types])
    if (sample.pins >= 0).any():
        votes = (np.arange(n_types + 1)[:, None] == sample.pins).astype(np.float32) @ assigned[n_types:].T
        adoption = (adoption + votes) / (1 + np.sum(votes, axis=0))
    absence, trust = _judge(evidence, assigned[:n_types], shown)
    return Mixture(
        logits=scores * np.exp(weights("sharpness")),
        pooling=np.concatenate([np.eye(n_types + 1, n_types, dtype=np.float32), adoption], axis=1),
        trust=np.concatenate([trust[:, 0], np.ones(1, np.float32)]),
        absence=absence[:, 0],
        seeds=(evidence.fit > 0.5) @ sample.counts,
        gates=evidence.gates,
    )


def _pin(members: Any, sample: Sample) -> Any:
    free = sample.pins < 0
    if free.all():
        return members
    pinned = (np.arange(len(members))[:, None] == sample.pins).astype(np.float32)
    # A few pinned cells make up a third of their type's profile, however many other cells it has.
    return members * free + pinned * np.maximum(0.5 * (row_sums(members) + 20) / (row_sums(pinned) + 2), 1)


def _profiles(evidence: Evidence, members: Any, sizes: Any, abundances: Any) -> Any:
    """Return components x cells: the log density under one shared covariance, and the log abundance."""
    weights, d = evidence.weights, evidence.d
    means = members @ d.T / sizes
    scatter = (d * np.sum(members, axis=0)) @ d.T - (means * sizes).T @ means
    ridge = np.exp(weights("ridge", denoised=evidence.denoised) - 5)
    slopes = np.linalg.solve(scatter / evidence.total + ridge * np.eye(len(d), dtype=np.float32), means.T).T
    strength = 0.5 * np.exp(weights("profile", denoised=evidence.denoised))
    abundance = weights("abundance") * (np.log(abundances / evidence.total + 1e-3) + 2.5)
    return (strength * slopes) @ d + (abundance - 0.5 * strength * row_sums(slopes * means))


def _judge(evidence: Evidence, members: Any, shown: Any) -> tuple[Any, Any]:
    """Return the log odds that each type's cells are only noise or spill-over, and the trust in its calls."""
    weights = evidence.weights
    owned = np.log(evidence.of_signature(shown[: len(members)] / (np.sum(shown, axis=0) + 1)) + 0.02) + 0.7
    kept = np.log((row_sums(members * evidence.fit) + 0.1) / (evidence.n_seeds + 1) + 0.01) + 0.7
    bright = evidence.first_signature @ (evidence.d > 0.35).astype(np.float32)
    absence = 2 * weights(
        "absent",
        owned=owned,
        kept=kept,
        brightest=4 * (row_sums(members * bright) + 0.5) / (row_sums(bright * evidence.counts) + 1) - 2,
        size=(np.log((row_sums(members) + 1) / evidence.total + 3e-4) + 3.5) / 1.5,
        shared=evidence.of_signature(evidence.shared),
        lift=evidence.least_lift,
    )
    descriptors = {"alone": evidence.alone, "length": evidence.length, "denoised": evidence.denoised}
    return absence, sigmoid(weights("trust", owned=owned, kept=kept, **descriptors))


def _adoption(evidence: Evidence, rules: Any, free_members: Any, sizes: Any) -> Any:
    """Return classes x free components: the chance that one is only a state or a dim part of a type."""
    odds = 2 * evidence.weights(
        "adoption",
        rule=np.log(_softmax(rules)[:-1] @ free_members.T + 0.01) + 1,
        fit=3 * (evidence.fit @ free_members.T) ** 2,
        size=(np.log(sizes / evidence.total + 1e-3) + 2) / 1.5,
        length=evidence.length,
    )
    return _softmax(np.concatenate([odds, np.zeros((1, len(free_members)), np.float32)]))
