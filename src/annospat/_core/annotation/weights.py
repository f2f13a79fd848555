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
    "gate": {"base": 1.55, "valley": 1.47, "typical": 0.51, "noise": 0.89, "overlap": 0.75, "turn": 0.7},
    "noise_floor": {"base": 2.65},
    "noise_trust": {"base": 0.54, "predictable": -1.28, "overlap": 0.8},
    "leniency": {"base": 3.23},
    "stray_start": {"base": -0.13},
    "stray": {"base": 0.58, "common": -0.3, "shared": 0.12},
    "negative": {"base": 2.08, "length": -1.01},
    "signature": {"base": 0.0, "shared": -1.34, "rate": 0.81},
    "each": {"base": 0.22, "common": -0.52, "rate": 0.88, "lift": -0.41, "length": -1.74, "shared": 1.49},
    "any": {"base": 0.81},
    "brightness": {"base": 0.96, "denoised": -0.35},
    "type": {
        "base": 1.09,
        "alone": -0.08,
        "length": -0.54,
        "lift": 0.77,
        "predictable": 0.43,
        "seeds": -0.72,
    },
    "unknown": {"base": -3.88, "denoised": -0.16},
    "unknown_stray": {"base": -1.66},
    "unlisted": {"base": -0.48, "claimed": -0.31, "common": -1.01, "typical": 0.47},
    "unlisted_miss": {"base": 0.58},
    "unlisted_stray": {"base": -0.29},
    "unlisted_fit": {"base": 2.12},
    "absent": {
        "base": -1.86,
        "alone": -0.34,
        "lift": 0.79,
        "typical": 0.49,
        "depth": -0.59,
        "kept": -0.71,
        "owned": -0.81,
        "denoised": -0.61,
        "noise": -0.3,
        "fitting": 0.0,
        "length": 0.0,
        "size": 0.0,
    },
    "drift": {"base": 0.72, "length": 0.34},
    "ridge": {"base": 0.57, "denoised": -1.41},
    "profile": {"base": 1.32, "denoised": -0.73},
    "abundance": {"base": 4.94},
    "adoption": {"base": -1.58, "rule": 1.29, "size": 1.74, "length": 0.69, "signature": -0.46},
    "sharpness": {"base": -1.29},
    "trust": {
        "base": 2.0,
        "alone": 0.0,
        "lift": 0.0,
        "depth": 0.0,
        "kept": 0.0,
        "fitting": 0.0,
        "owned": 0.3,
        "length": 0.0,
        "denoised": 0.0,
    },
    "unknown_trust": {"base": 0.5},
}

FITTED = Weights(
    {name: {key: np.float32(value) for key, value in row.items()} for name, row in TABLE.items()}
)
