"""The anchored mixture: profiles over the whole panel, held to the marker rules at every step."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .advisor import Advice, Advisor
from .evidence import Evidence
from .layers import Layers, row_sums, softmax
from .profiles import Profiles

# Run to convergence, the profiles follow the density and leave the types that the rules describe.
N_STEPS = 3
SHARPNESS = 2.0  # of the last logits; `trust` takes back what a type does not bear out
_BARRED = 1e4


@dataclass(frozen=True)
class Mixture:
    """A fit. Its components are the types, then the free ones; its classes are the types, then Unknown.

    Attributes
    ----------
    logits
        Components x cells.
    adoption
        Classes x free components: how each one's cells are shared out.
    absence
        Per type, the log odds that the tissue lacks it.
    trust
        Per class, the share of a cell's probabilities that is kept; the rest is spread over all classes.
    """

    logits: Any
    adoption: Any
    absence: Any
    trust: Any


def mixture_steps(
    evidence: Evidence, layers: Layers, barred: np.ndarray | None = None, pins: np.ndarray | None = None
) -> Iterator[Mixture]:
    """Yield the fit after each step.

    `barred` is types x cells: where a fixed gate rules a type out. The logits ignore it. `pins` holds, per
    cell, the class that the user gave it, or -1.
    """
    advisor, members, n_types = Advisor(evidence, layers), evidence.seeds, evidence.n_types
    offset = 0 if barred is None else _BARRED * np.pad(barred, ((0, len(members) - n_types), (0, 0)))
    for step in range(N_STEPS):
        profiles = Profiles(evidence, _pinned(members, pins), exclusive=step > 0)
        logits = _logits(evidence, profiles, advisor.advise(profiles, step))
        members, adoption = softmax(logits - offset), advisor.adoption(profiles)
        if pins is not None:
            votes = (np.arange(n_types + 1)[:, None] == pins).astype(np.float32) @ members[n_types:].T
            adoption = (adoption + votes) / (1 + votes.sum(axis=0))
        yield Mixture(logits, adoption, *advisor.judgement())


def _pinned(members: Any, pins: np.ndarray | None) -> Any:
    if pins is None:
        return members
    pinned = (np.arange(len(members))[:, None] == pins).astype(np.float32)
    return members * (pins < 0) + pinned


def _logits(evidence: Evidence, profiles: Profiles, advice: Advice) -> Any:
    """Return components x cells: a sum over markers of the rule's score and the two kinds of density."""
    positive, vetoed, foreign = (
        array[:, :, None] for array in (evidence.positive, evidence.vetoed, evidence.foreign)
    )
    strictness = np.exp(advice.strictness.clip(max=4))
    # However it is advised, a rule prefers what it lists, and what it vetoes has a least cost.
    against = strictness * (0.08 + 0.5 * foreign + 2 * vetoed) + vetoed
    scores = -positive * (strictness @ evidence.to_bright) - (1 - positive) * (against @ evidence.from_dim)

    slopes = np.exp(advice.profile - 1.3) * profiles.slopes(0.02 * np.exp(advice.ridge.clip(-2, 6)))
    scores = scores + slopes[:, :, None] * evidence.knots
    scores = scores + np.exp(advice.histogram.clip(max=5) - 3.3)[:, None] * profiles.log_histograms
    halfway = evidence.histograms @ evidence.knots + profiles.means / 2
    constant = (
        advice.bias + (0.5 + advice.abundance) * np.log(profiles.sizes) + 2 * evidence.components[:, :1]
    )
    constant = constant + row_sums(scores[:, :, 0] - slopes * halfway)
    return (scores @ evidence.bends.T).reshape(len(scores), -1) @ evidence.hinges + constant
