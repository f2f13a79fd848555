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
    "gate": {"base": 1.5, "noise": 0.6, "overlap": 0.7, "turn": 1.0},
    "valley": {"base": 0.5},
    "noise_floor": {"base": 2.75},
    "noise_trust": {"base": 1.02, "predictable": -1.46, "overlap": 0.3, "tail": 0.0},
    "leniency": {"base": 2.2},
    "stray_start": {"base": 0.3},
    "stray": {"base": 0.82, "common": -0.5, "shared": 0.09},
    "negative": {"base": 1.99, "length": -1.02},
    "signature": {"base": 0.0, "shared": -2.08, "rate": 0.78},
    "each": {
        "base": 0.09,
        "common": -0.7,
        "rate": 0.81,
        "lift": -0.68,
        "length": -1.33,
        "shared": 1.65,
        "essential": 0.0,
    },
    "any": {"base": 1.05},
    "brightness": {"base": 0.76, "denoised": -0.26},
    "type": {
        "base": 1.25,
        "alone": -0.4,
        "length": -0.5,
        "lift": 1.2,
        "predictable": 0.52,
        "seeds": -0.83,
        "full": 0.0,
    },
    "unknown": {"base": -3.5, "denoised": -1.29},
    "unknown_stray": {"base": -1.96},
    "unlisted": {"base": -0.32, "claimed": -0.29, "common": -1.07, "typical": 0.16},
    "unlisted_miss": {"base": 1.43},
    "unlisted_stray": {"base": -0.03},
    "unlisted_fit": {"base": 2.05},
    "absent": {
        "base": -1.88,
        "alone": -0.37,
        "lift": 0.3,
        "typical": 0.53,
        "depth": -0.43,
        "kept": -0.24,
        "owned": -0.55,
        "denoised": -0.43,
        "noise": -0.22,
        "fitting": -0.04,
        "length": -0.21,
        "size": -0.64,
        "full": -0.2,
    },
    "drift": {"base": 0.44, "length": 0.04},
    "ridge": {"base": 0.77, "denoised": -1.15},
    "profile": {"base": 1.42, "denoised": -0.72},
    "abundance": {"base": 5.43},
    "adoption": {"base": -1.5, "rule": 1.33, "size": 1.83, "length": 0.74, "signature": -0.13},
    "sharpness": {"base": -1.47},
    "trust": {
        "base": 2.97,
        "alone": 0.19,
        "lift": 0.03,
        "depth": 0.13,
        "kept": 0.24,
        "fitting": 0.03,
        "owned": 0.85,
        "length": 0.47,
        "denoised": 0.3,
        "full": 0.0,
    },
    "unknown_trust": {"base": 3.22},
    "plain": {"base": -1.0, "full": 2.0, "denoised": -1.5},
}

FITTED = Weights(
    {name: {key: np.float32(value) for key, value in row.items()} for name, row in TABLE.items()}
)
