"""What a pseudo-labelling method hands to the classifier."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Lesson:
    """Pseudo-labelled cells. The classes are the list's types, then Unknown.

    Attributes
    ----------
    features
        Cells x markers, transformed, before any `effects` are taken out.
    probabilities
        Cells x classes. One-hot rows for a method that gives hard labels.
    seeds
        Per class, the number of cells that the method started from.
    weights
        Per cell, how many cells of the data it stands for, up to a factor. `None` for an even sample.
    effects
        Covariates x markers. Features are divided by `exp(design @ effects)` before they are classified.
    design
        Cells x covariates; given with `effects`.
    notes
        Per type, why it is doubtful or was not found, or "".
    levels
        (dim, gate, bright) x markers on the features' scale, NaN where a marker has no such level.
    logits, pooling
        Cells x components and components x classes, if `probabilities` is `softmax(logits) @ pooling`.
    knots
        Knots x markers: the features' values at which `logits` bend, or NaN.
    additive
        Whether `logits` is a sum of one function of each marker.
    trust
        Per class, the share of its cells' probabilities that is kept; the rest is spread over all classes.
    """

    features: np.ndarray
    probabilities: np.ndarray
    seeds: np.ndarray
    weights: np.ndarray | None = None
    effects: np.ndarray | None = None
    design: np.ndarray | None = None
    notes: tuple[str, ...] | None = None
    levels: np.ndarray | None = None
    logits: np.ndarray | None = None
    pooling: np.ndarray | None = None
    knots: np.ndarray | None = None
    additive: bool = False
    trust: np.ndarray | None = None
