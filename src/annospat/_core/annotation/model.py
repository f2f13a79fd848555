"""A fitted annotator: all that is needed to label new cells."""

from dataclasses import dataclass

import numpy as np

from .decisions import decide
from .elm import Network, softmax
from .rules import Rules
from .transform import Transform

QUANTILES = (0.01, 0.25, 0.5, 0.75, 0.99, 0.999)


@dataclass(frozen=True)
class Batches:
    """Per batch and marker, the map `x * gain + shift` onto the model's scale."""

    names: tuple[str, ...]
    gain: np.ndarray
    shift: np.ndarray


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
    network
        Scores the classes in `taught` alone; the others never get a cell.
    centroids
        Classes x markers, the mean features of each class's pseudo-labelled cells; NaN if it has none.
    levels
        (dim, gate, bright) x markers, as intensities; NaN where the method learned no such level.
    quantiles
        `QUANTILES` x markers of the training intensities.
    seeds, notes
        Per type, the cells that the method started from, and why the type is doubtful or absent, or "".
    """

    rules: Rules
    transform: Transform
    network: Network
    taught: np.ndarray
    centroids: np.ndarray
    levels: np.ndarray
    quantiles: np.ndarray
    seeds: np.ndarray
    notes: tuple[str, ...]
    min_confidence: float
    batches: Batches
    covariates: Covariates
    effects: np.ndarray

    def features(
        self, x: np.ndarray, batch: np.ndarray | None = None, design: np.ndarray | None = None
    ) -> np.ndarray:
        """Return what the classifier sees of cells x markers."""
        if batch is not None:
            x = x * self.batches.gain[batch] + self.batches.shift[batch]
        features = self.transform(x)
        if design is not None:
            features *= np.exp(-design @ self.effects)
        return features

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """Return cells x classes, float32."""
        probabilities = np.zeros((len(features), len(self.rules.types) + 1), np.float32)
        probabilities[:, self.taught] = softmax(self.network(features))
        return probabilities

    def label(
        self, x: np.ndarray, batch: np.ndarray | None = None, design: np.ndarray | None = None
    ) -> tuple[np.ndarray, ...]:
        """Return the probabilities, class, confidence and status of cells x markers."""
        probabilities = self.probabilities(self.features(x, batch, design))
        return probabilities, *decide(probabilities, self.rules, self.min_confidence)
