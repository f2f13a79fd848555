from itertools import combinations

import anndata
import numpy as np
import pandas as pd
import pytest
from patterns import cells, scattered
from scipy import stats
from scipy.spatial.distance import cdist

import annospat as asp


@pytest.fixture
def adata():
    """Ten images, from sorted into clumps to fully mixed. The marker rises with the mixing in A alone."""
    rng = np.random.default_rng(0)
    clump, image = rng.integers(3, size=3000), np.arange(10).repeat(300)
    xy = scattered(3000, rng, (100, 100)) + np.array([[0, 0], [200, 0], [100, 170]])[clump]
    kind = np.where(rng.random(3000) < image / 9, rng.integers(3, size=3000), clump)
    types = np.where(rng.random(3000) < 0.05, "Unknown", np.array(list("ABC"))[kind])
    plain = cells(xy, np.where((image == 4) & (types == "C"), "B", types), image, patient=image // 2)
    x = rng.normal(size=(3000, 1)) + ((types == "A") * image)[:, None]
    return anndata.AnnData(x, plain.obs, pd.DataFrame(index=["Ki67"]), obsm=plain.obsm)


def test_the_score_follows_the_paper(adata):
    asp.tl.heterogeneity(adata, library_key="image", min_cells=300)
    xy = pd.DataFrame(adata.obsm["spatial"], adata.obs_names)
    where = dict(list(xy.groupby([adata.obs["image"], adata.obs["cell_type"]], observed=True)))
    table = pd.DataFrame(
        [
            [
                cdist(where[i, a], where[i, b]).mean() if (i, b) in where else np.nan
                for a, b in combinations("ABC", 2)
            ]
            for i in range(10)
        ]
    )
    table = (table - table.mean()) / table.std()
    table = table.fillna(table.median())
    expected = (table - table.mean()) @ np.linalg.eigh(table.cov())[1][:, -1]
    score = asp.get.heterogeneity(adata)["score"]
    np.testing.assert_allclose(score.abs(), expected.abs())
    assert stats.spearmanr(score, range(10)).statistic > 0.9


def test_a_large_type_is_sampled_closely(adata, monkeypatch):
    exact = asp.get.heterogeneity(asp.tl.heterogeneity(adata, library_key="image", min_cells=1, copy=True))
    monkeypatch.setattr("annospat._core.spatial.heterogeneity.MAX_CELLS", 70)
    asp.tl.heterogeneity(adata, library_key="image", min_cells=1)
    assert 0.95 < asp.get.heterogeneity(adata)["score"].corr(exact["score"]) < 1


@pytest.mark.parametrize("sample_key", ["image", "patient"])
def test_expression_is_regressed_on_the_score(adata, sample_key):
    asp.tl.heterogeneity(adata, library_key="image", min_cells=300)
    table = asp.get.heterogeneity_regression(adata, sample_key=sample_key).set_index("type")
    means = (
        adata.obs.assign(x=adata.X[:, 0])
        .query("cell_type == 'A'")
        .groupby("image", observed=True)["x"]
        .mean()
    )
    points = np.array([asp.get.heterogeneity(adata)["score"], means])
    expected = stats.linregress(*(points if sample_key == "image" else points.reshape(2, 5, 2).mean(axis=2)))
    assert table.loc["A", ["slope", "p"]].tolist() == pytest.approx(
        [expected.slope, expected.pvalue], rel=1e-4
    )
    assert list(table.index) == ["A", "B", "C"] and table.loc["B", "p"] > 0.05


def test_small_images_get_no_score(adata):
    with pytest.raises(ValueError, match="Lower min_cells"):
        asp.tl.heterogeneity(adata, library_key="image")
    adata = adata[1:].copy()
    with pytest.warns(asp.AnnospatWarning, match="NaN in '0'"):
        asp.tl.heterogeneity(adata, library_key="image", min_cells=300)
    assert asp.get.heterogeneity(adata)["score"].isna().tolist() == [True] + [False] * 9
