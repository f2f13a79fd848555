"""The parts that the default method's network is made of, and its fitted weights.

`advisor.py`, `mixture.py` and `profiles.py` change no array in place, and use only what NumPy and PyTorch
share, so that `benchmarks/tune.py` can differentiate them.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

WEIGHTS_FILE = Path(__file__).with_name("advisor.npz")


class Layers:
    """Linear layers by name. Each is an array of outputs x inputs, with the bias as one more column."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        self.arrays = arrays

    def __call__(self, name: str, *inputs: Any) -> Any:
        """Apply a layer to the inputs, joined along their last axis."""
        layer = self.arrays[name]
        return np.concatenate(inputs, axis=-1) @ layer[:, :-1].T + layer[:, -1]


@cache
def fitted_layers() -> Layers:
    """Return the weights that `benchmarks/tune.py` has fitted."""
    with np.load(WEIGHTS_FILE) as arrays:
        return Layers({name: array.astype(np.float32) for name, array in arrays.items()})


def sigmoid(x: Any) -> Any:
    """Return the logistic function, without overflow."""
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def relu(x: Any) -> Any:
    """Return `max(x, 0)`."""
    return x.clip(min=0)


def normalized(x: Any) -> Any:
    """Scale the last axis to a root mean square of about 1."""
    return x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + 0.01)


def softmax(scores: Any) -> Any:
    """Turn each column into probabilities."""
    # The floor keeps float32 clear of subnormal numbers, on which matrix products crawl.
    odds = np.exp((scores - np.amax(scores, axis=0)).clip(min=-30))
    return odds / odds.sum(axis=0)


def row_sums(x: Any) -> Any:
    """Return the sums of the rows, as a column."""
    return x.sum(axis=1, keepdims=True)
