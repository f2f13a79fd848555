"""Scores of cell states."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._store.descriptions import read_states

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData


def states(adata: AnnData, key: str = "cell_states") -> pd.DataFrame:
    """Return the scores that `tl.cell_states` stored.

    Parameters
    ----------
    adata
        Scored cells.
    key
        The `key_added` of the scores.

    Returns
    -------
    Cells by states, from 0 to 1.

    Examples
    --------
    >>> adata = asp.datasets.pancreas(2000)
    >>> asp.tl.cell_states(adata, {"proliferation": ["Ki67"], "presenting": ["HLA-DR", "HLA-ABC"]})
    >>> by_type = asp.get.states(adata).groupby(adata.obs["true_type"], observed=True).mean()
    """
    return read_states(adata, key)
