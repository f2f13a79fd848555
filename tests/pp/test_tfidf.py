import dask.array as da
import numpy as np
import pytest
from scipy import sparse

import annospat as asp


@pytest.mark.parametrize("hold", [np.array, sparse.csc_matrix, lambda x: da.from_array(x, (7000, 10))])
def test_it_equals_the_papers_formula(hold):
    adata = asp.datasets.pancreas(20_000, 2)
    x = adata.to_df().astype(float)
    low, high = x.quantile(0.0001), x.quantile(0.9999)
    scaled = ((x - low) / (high - low)).clip(0, 1)
    abundance = scaled.groupby(adata.obs["true_type"], observed=True).mean().sum()
    adata.X = hold(adata.X)
    asp.pp.tfidf(adata, "true_type")
    np.testing.assert_allclose(adata.layers["tfidf"], scaled * np.log(abundance.sum() / abundance), atol=1e-4)


def test_a_flat_marker_is_zero_and_a_nan_is_refused():
    adata = asp.datasets.pancreas(500, 1)
    adata.X[:, 0] = 2
    scaled = asp.pp.tfidf(adata, "true_type", copy=True).layers["tfidf"]
    assert not scaled[:, 0].any()
    assert np.isfinite(scaled).all()
    adata.X[3, 1] = np.nan
    with pytest.raises(ValueError, match="'CPEP' in 1 of 500"):
        asp.pp.tfidf(adata, "true_type")
    assert "tfidf" not in adata.layers
