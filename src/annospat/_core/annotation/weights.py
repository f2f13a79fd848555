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
    "gate": {"base": 1.5, "valley": 1.5, "typical": 1.0, "noise": 0.65, "overlap": 0.7},
    "noise_floor": {"base": 2.8},
    "noise_trust": {"base": 0.7, "predictable": -2.0},
    "leniency": {"base": 2.8},
    "stray_start": {"base": 1.0},
    "stray": {"base": 0.2, "common": 0.2, "shared": 0.3},
    "negative": {"base": 2.0, "length": -1.2},
    "signature": {"base": 0.0, "shared": -2.3, "rate": 1.0},
    "each": {"base": 0.1, "common": -0.6, "rate": 0.9, "lift": -0.75, "length": -1.2, "shared": 1.4},
    "any": {"base": 0.1},
    "brightness": {"base": 1.1, "denoised": -0.5},
    "type": {"base": 1.0, "alone": 0.5, "length": -0.4, "lift": 0.8, "predictable": 0.45, "seeds": -0.5},
    "unknown": {"base": -2.5, "denoised": -0.3},
    "unknown_stray": {"base": -1.2},
    "unlisted": {"base": -1.0, "claimed": -1.3, "common": -0.75, "typical": 0.7},
    "unlisted_miss": {"base": 1.15},
    "unlisted_stray": {"base": -0.2},
    "unlisted_fit": {"base": 2.0},
    "absent": {
        "base": -2.3,
        "alone": -0.2,
        "lift": -0.1,
        "typical": 0.7,
        "depth": -0.75,
        "kept": -0.65,
        "owned": -0.8,
        "denoised": -0.65,
        "noise": -0.4,
    },
    "absent_cost": {"base": -0.9},
    "drift": {"base": 0.4, "length": 0.9},
    "ridge": {"base": 0.55, "denoised": -1.6},
    "profile": {"base": 1.4, "denoised": -0.7},
    "abundance": {"base": 3.75},
    "adoption": {"base": -1.3, "rule": 1.0, "size": 1.6, "length": 0.75, "signature": 0.3},
    "sharpness": {"base": -1.25},
}

FITTED = Weights(
    {name: {key: np.float32(value) for key, value in row.items()} for name, row in TABLE.items()}
)
