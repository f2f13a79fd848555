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
    "gate": {"base": 1.6, "noise": 0.64, "overlap": -0.05, "turn": 3.11},
    "valley": {"base": -0.52, "noise": 1.3},
    "noise_floor": {"base": 3.2},
    "noise_trust": {"base": 1.57, "predictable": -0.85, "overlap": 0.91, "tail": 0.56},
    "leniency": {"base": 2.72},
    "veto_start": {"base": 0.2},
    "stray_start": {"base": 0.5},
    "stray": {"base": 0.48, "common": -0.33, "shared": 0.55},
    "negative": {"base": 1.97, "length": -0.98},
    "signature": {"base": 0.0, "shared": -1.85, "rate": 1.23},
    "each": {
        "base": 0.43,
        "common": -0.4,
        "rate": 1.21,
        "lift": -0.85,
        "length": -1.32,
        "shared": 1.22,
        "essential": -0.18,
    },
    "any": {"base": 1.22},
    "brightness": {"base": 0.91, "denoised": -0.65},
    "type": {
        "base": 1.34,
        "alone": -0.15,
        "length": -0.87,
        "lift": 0.55,
        "predictable": 0.43,
        "seeds": -0.62,
    },
    "unknown": {"base": -3.94, "denoised": -0.96},
    "unknown_stray": {"base": -2.74},
    "unlisted": {"base": 0.2, "claimed": -0.38, "common": -1.09, "typical": 0.08},
    "unlisted_miss": {"base": 0.35},
    "unlisted_stray": {"base": 0.29},
    "unlisted_fit": {"base": 3.57},
    "absent": {
        "base": -0.24,
        "owned": 0.17,
        "kept": -0.7,
        "brightest": -0.39,
        "size": -0.22,
        "shared": -0.82,
        "lift": -0.23,
    },
    "drift": {"base": 2.34, "length": 0.15},
    "ridge": {"base": 0.9, "denoised": -1.1},
    "profile": {"base": 1.46, "denoised": -0.69},
    "abundance": {"base": 5.74},
    "adoption": {"base": -1.54, "rule": 1.11, "size": 1.84, "length": 0.82, "fit": 1.22},
    "sharpness": {"base": -1.52},
    "trust": {"base": 3.09, "alone": 0.18, "kept": 0.17, "owned": 0.79, "length": 0.4, "denoised": 0.35},
    "unknown_hold": {"base": 0.11},
}

FITTED = Weights(
    {name: {key: np.float32(value) for key, value in row.items()} for name, row in TABLE.items()}
)
