"""Label new cells with a stored model."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from .._store import annotation as store
from .._store.covariates import design_matrix
from .._store.intensities import Intensities
from ..io.models import read_model_file
from ._labelling import label_cells

if TYPE_CHECKING:
    from anndata import AnnData
    from distributed import Client


def predict(
    adata: AnnData,
    reference: AnnData | str | os.PathLike[str],
    *,
    layer: str | None = None,
    batch_key: str | None = None,
    min_confidence: float | None = None,
    reference_key: str | None = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
    client: Client | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Label new cells with a stored model."""
    if isinstance(reference, str | os.PathLike):
        reference = read_model_file(reference)
    key = reference_key or "cell_type"
    model = store.read_model(reference, key)
    cells = Intensities.of(adata, layer, n_jobs=n_jobs, client=client)
    labels = label_cells(cells, model, None, design_matrix(adata, model.covariates))
    adata = adata.copy() if copy else adata
    store.write_annotation(adata, key_added or key, model, labels, store.read_params(reference, key))
    return adata if copy else None
