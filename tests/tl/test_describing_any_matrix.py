"""The tools that describe labels give one answer however the intensities are held."""

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import annospat as asp

MARKERS = asp.datasets.pancreas_markers()


def describe(adata, n_jobs):
    asp.tl.label_clusters(adata, "true_type", MARKERS, n_jobs=n_jobs)
    asp.tl.cell_states(adata, {"presenting": ["HLA-DR", "HLA-ABC"]}, n_jobs=n_jobs)
    return [
        asp.tl.diagnose(adata, markers=MARKERS, table="tests", n_jobs=n_jobs),
        asp.tl.explore_unknown(adata, key_added="group", n_jobs=n_jobs).markers,
        asp.tl.evaluate(adata, reference_key="true_type", subsample_size=200, n_jobs=n_jobs).types,
        adata.uns["cluster_type"]["scores"],
        pd.DataFrame(np.asarray(adata.obsm["cell_states"])),
    ]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    adata = asp.datasets.pancreas(18_000, 2)
    adata.obs["cell_type"] = adata.obs["true_type"].cat.rename_categories({"Alpha": "Unknown"})
    folder = tmp_path_factory.mktemp("cells")
    adata.write_h5ad(folder / "cells.h5ad")
    adata.write_zarr(folder / "cells.zarr")
    return folder, describe(adata, 1)


@pytest.mark.parametrize("held", ["sparse", "dask", "backed", "lazy", "view"])
def test_the_results_are_the_same(saved, held):
    folder, expected = saved
    adata = anndata.read_h5ad(folder / "cells.h5ad", backed="r" if held == "backed" else None)
    if held == "sparse":
        adata.X = sparse.csc_matrix(adata.X)
    elif held == "dask":
        adata.X = da.from_array(adata.X, (5000, 10))
    elif held == "lazy":
        adata = anndata.experimental.read_lazy(folder / "cells.zarr")
    elif held == "view":
        adata = adata[:]
    for ours, theirs in zip(describe(adata, 2), expected, strict=True):
        pd.testing.assert_frame_equal(ours, theirs, atol=1e-5)
