"""A fitted annotator: all that is needed to label new cells."""

from dataclasses import dataclass

import numpy as np

from .batches import Batches, Reference
from .decisions import decide
from .elm import Network, softmax
from .gating import broken, settle
from .rules import Rules
from .scales import Scale
from .transform import Transform


@dataclass(frozen=True)
class Covariates:
    """The design matrix's columns: an `obs` key, with a level or "" for a number, centred and scaled."""

    keys: tuple[str, ...]
    levels: tuple[str, ...]
    center: np.ndarray
    scale: np.ndarray


@dataclass(frozen=True)
class Model:
    """A fitted annotator. Its classes are `rules.types`, then Unknown.

    Attributes
    ----------
    network, pooling
        The classes' probabilities are `softmax(network(features)) @ pooling`.
    centroids
        Classes x markers, the mean features of each class's pseudo-labelled cells; NaN if it has none.
    levels
        (dim, gate, bright) x markers, as intensities; NaN where the method learned no such level.
    learned_gates, fixed_gates
        Per marker, on the features' scale: the method's gate and the user's, or NaN.
    trust
        Per class, the share of its cells' probabilities that is kept; the rest is spread over all classes.
    seeds, notes
        Per type, the cells that the method started from, and why the type is doubtful or absent, or "".
    scale, reference
        The training intensities as a whole and by class, against which new cells and batches are set.
    effects
        Covariates x markers. Features are divided by `exp(design @ effects)`.
    """

    rules: Rules
    transform: Transform
    network: Network
    pooling: np.ndarray
    centroids: np.ndarray
    levels: np.ndarray
    learned_gates: np.ndarray
    fixed_gates: np.ndarray
    trust: np.ndarray
    seeds: np.ndarray
    notes: tuple[str, ...]
    min_confidence: float
    scale: Scale
    reference: Reference
    batches: Batches
    covariates: Covariates
    effects: np.ndarray

    def probabilities(self, x: np.ndarray, design: np.ndarray | None = None) -> np.ndarray:
        """Return classes x cells, float32, from cells x markers of intensities with no batch effect left."""
        features = self.transform(x)
        adjusted = features if design is None else features * np.exp(-design @ self.effects)
        probabilities = self.pooling.T @ softmax(self.network(adjusted))
        possible = self.pooling.sum(axis=0) > 0
        if (self.trust < 1).any():
            # Doubt flattens a cell's probabilities, and leaves their order as it is.
            trust = self.trust[probabilities.argmax(axis=0)]
            probabilities *= trust
            probabilities[possible] += (1 - trust) / np.float32(possible.sum())
        if np.isfinite(self.fixed_gates).any():
            probabilities[:-1] *= ~broken(self.rules, features, self.fixed_gates)
            probabilities[-1] += 1e-20
            probabilities /= probabilities.sum(axis=0)
        settle(probabilities, self.rules, features, self.learned_gates, possible[:-1])
        return np.asarray(probabilities)

    def label(
        self, x: np.ndarray, batch: np.ndarray | None = None, design: np.ndarray | None = None
    ) -> tuple[np.ndarray, ...]:
        """Return cells x classes of probabilities, and each cell's class, confidence and status."""
        probabilities = self.probabilities(x if batch is None else self.batches.correct(x, batch), design)
        probabilities = np.ascontiguousarray(probabilities.T)
        return probabilities, *decide(probabilities, self.rules, self.min_confidence)
