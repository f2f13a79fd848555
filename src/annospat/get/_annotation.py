"""Annotation results."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._store import annotation as store

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData


def probabilities(adata: AnnData, key: str = "cell_type") -> pd.DataFrame:
    """Return each cell's probability of each type.

    Parameters
    ----------
    adata
        Annotated cells.
    key
        The `key_added` of the annotation.

    Returns
    -------
    Cells by the listed types, then `Unknown`. Rows sum to 1, so a parent's column holds only the
    probability of being that parent and none of its subtypes.

    Examples
    --------
    >>> adata = asp.datasets.pancreas(2000)
    >>> asp.tl.annotate(adata, asp.datasets.pancreas_markers())
    >>> asp.get.probabilities(adata).shape
    (2000, 17)
    """
    return store.read_probabilities(adata, key)


def types(adata: AnnData, key: str = "cell_type") -> pd.DataFrame:
    """Return what became of each listed type.

    Parameters
    ----------
    adata
        Annotated cells.
    key
        The `key_added` of the annotation.

    Returns
    -------
    A row per type: `type`, `parent`, `seeds` (the cells that the method started from), `cells` (at the
    time of labelling), `found`, `status` (`found`, `doubtful` or `not found`) and a `note` that says why.

    Examples
    --------
    >>> adata = asp.datasets.pancreas(2000)
    >>> asp.tl.annotate(adata, asp.datasets.pancreas_markers())
    >>> absent = asp.get.types(adata).query("not found")
    """
    return store.read_table(adata, key)
