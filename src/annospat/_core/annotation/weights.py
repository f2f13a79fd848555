"""The default annotator's constants.

Each quantity is a linear function of a few descriptors of a marker or a type, which are centred and
scaled to about one. No descriptor is a name. `python -m benchmarks.tune` fits the table below.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np


class Weights:
    """A table of linear functions: `weights("gate", noise=...)` is the base plus each slope x descriptor."""

    def __init__(self, table: Mapping[str, Mapping[str, Any]]) -> None:
        self.table = table

    def __call__(self, quantity: str, **descriptors: Any) -> Any:
        """Evaluate one function."""
        slopes = self.table[quantity]
        return sum((slopes[name] * value for name, value in descriptors.items()), slopes["base"])


TABLE = {
    "gate": {"base": 1.58, "noise": 0.7, "overlap": -0.11, "turn": 3.12},
    "valley": {"base": -0.46, "noise": 1.38},
    "noise_floor": {"base": 3.12},
    "noise_trust": {"base": 1.58, "predictable": -0.64, "overlap": 0.99, "tail": 0.57},
    "leniency": {"base": 2.64},
    "veto_start": {"base": 0.18},
    "stray_start": {"base": 0.46},
    "stray": {"base": 0.46, "common": -0.34, "shared": 0.49},
    "negative": {"base": 1.99, "length": -0.99},
    "signature": {"base": 0.0, "shared": -1.98, "rate": 1.36},
    "each": {
        "base": 0.38,
        "common": -0.57,
        "rate": 1.21,
        "lift": -0.93,
        "length": -1.23,
        "shared": 1.37,
        "essential": -0.19,
    },
    "any": {"base": 1.29},
    "brightness": {"base": 1.0, "denoised": -0.7},
    "type": {
        "base": 1.26,
        "alone": -0.02,
        "length": -0.73,
        "lift": 0.35,
        "predictable": 0.38,
        "seeds": -0.59,
    },
    "unknown": {"base": -3.84, "denoised": -1.06},
    "unknown_stray": {"base": -2.36},
    "unlisted": {"base": 0.25, "claimed": -0.41, "common": -1.11, "typical": 0.11},
    "unlisted_miss": {"base": 0.35},
    "unlisted_stray": {"base": 0.4},
    "unlisted_fit": {"base": 3.48},
    "absent": {
        "base": -0.24,
        "owned": 0.17,
        "kept": -0.7,
        "brightest": -0.39,
        "size": -0.22,
        "shared": -0.82,
        "lift": -0.23,
    },
    "drift": {"base": 1.93, "length": 0.18},
    "ridge": {"base": 0.82, "denoised": -1.06},
    "profile": {"base": 1.45, "denoised": -0.71},
    "abundance": {"base": 5.79},
    "adoption": {"base": -1.53, "rule": 1.07, "size": 1.85, "length": 0.92, "fit": 1.26},
    "sharpness": {"base": -1.58},
    "trust": {"base": 3.05, "alone": 0.2, "kept": 0.14, "owned": 0.8, "length": 0.41, "denoised": 0.37},
    "unknown_hold": {"base": -0.01},
}

FITTED = Weights(
    {name: {key: np.float32(value) for key, value in row.items()} for name, row in TABLE.items()}
)
