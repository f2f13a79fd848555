import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import annospat as asp
from annospat._core.annotation import states


def planted(n=3000):
    rng = np.random.default_rng(0)
    activity = rng.normal(size=(n, 2))
    x = 10 + activity @ [[2, 1, -1, 0, 0], [0, 0, 0, 1, 1]] + rng.normal(0, 0.3, (n, 5))
    return anndata.AnnData(
        pd.DataFrame(x, columns=["a", "b", "c", "CK8/18", "e"]).rename(index=str)
    ), activity


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_planted_states_are_recovered_and_saved(tmp_path, suffix):
    adata, activity = planted()
    asp.tl.cell_states(adata, {"G2/M": ["a", "b", "c"], "other": ["CK8/18", "e"]}, transform="none")
    getattr(adata, f"write_{suffix}")(tmp_path / "cells")
    adata = getattr(anndata, f"read_{suffix}")(tmp_path / "cells")
    scores, entry = adata.obsm["cell_states"], adata.uns["cell_states"]
    assert list(entry["states"]) == ["G2/M", "other"]
    assert (scores.min(axis=0).tolist(), scores.max(axis=0).tolist()) == ([0, 0], [1, 1])
    assert min(np.corrcoef(scores[:, s], activity[:, s])[0, 1] for s in (0, 1)) > 0.97
    np.testing.assert_allclose(entry["loadings"]["loading"], np.sqrt([0.8, 0.2, 0, 0.5, 0.5]), atol=0.02)


@given(st.integers(0, 1000))
def test_no_non_negative_direction_varies_more(seed):
    rng = np.random.default_rng(seed)
    covariance = np.cov(rng.normal(size=(4, 6)))
    tried = np.abs(rng.normal(size=(5000, 4))) * (rng.random((5000, 4)) < 0.7) + 1e-12
    best = states.loadings(covariance)
    assert best.min() >= 0
    assert (
        best @ covariance @ best >= (((tried @ covariance) * tried).sum(1) / (tried**2).sum(1)).max() - 1e-6
    )


def test_it_reads_astirs_file(shared):
    folder = shared / "data" / "astir_basel_unlabelled"
    adata = asp.read(folder / "cells.csv.gz")
    asp.tl.cell_states(adata, folder / "markers.yml", transform="none")
    assert adata.uns["cell_states"]["states"][3] == "apoptosis"
    assert np.corrcoef(adata.obsm["cell_states"][:, 3], adata.to_df()["cleaved PARP"])[0, 1] > 0.999


def test_a_flat_state_scores_zero_and_bad_input_is_refused():
    adata, _ = planted(50)
    adata.X = adata.X.copy()
    adata.X[:, 0] = 3
    with pytest.warns(asp.AnnospatWarning, match="'flat' don't vary"):
        assert not asp.tl.cell_states(adata, {"flat": ["a"]}, copy=True).obsm["cell_states"].any()
    with pytest.raises(ValueError, match="Ki67"):
        asp.tl.cell_states(adata, {"dividing": ["Ki67"]})
    adata.X[1, 1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        asp.tl.cell_states(adata, {"state": ["b"]})
    assert not adata.obsm
