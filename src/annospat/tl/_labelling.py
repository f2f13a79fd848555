"""Label every cell with a fitted model: the step that `annotate` and `predict` share."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from .._core.annotation.transform import negative_error
from .._store.annotation import Labels

if TYPE_CHECKING:
    from .._core.annotation.model import Model
    from .._store.intensities import Intensities


def _label_block(
    model: Model, given: tuple[str, ...], block: np.ndarray, *per_cell: np.ndarray
) -> tuple[np.ndarray, ...] | None:
    least = block.min()
    if not (np.isfinite(least) and np.isfinite(block.max())):
        return None
    if least < 0 and model.transform.needs_nonnegative:
        raise negative_error(block, model.rules.markers, "The log transform")
    return model.label(block, **dict(zip(given, per_cell, strict=True)))


def label_cells(
    cells: Intensities, model: Model, batch: np.ndarray | None, design: np.ndarray | None
) -> Labels:
    """Label block by block. `batch` indexes `model.batches`."""
    per_cell = {name: values for name, values in (("batch", batch), ("design", design)) if values is not None}
    outputs = (
        np.empty((cells.n_cells, len(model.rules.types) + 1), np.float32),
        np.empty(cells.n_cells, np.int16),
        np.empty(cells.n_cells, np.float32),
        np.empty(cells.n_cells, np.int8),
    )
    label = partial(_label_block, model, tuple(per_cell))
    for rows, parts in cells.map(label, *per_cell.values(), description="Labelling cells"):
        if parts is None:
            raise cells.not_finite()
        for output, part in zip(outputs, parts, strict=True):
            output[rows] = part
    return Labels(*outputs)
