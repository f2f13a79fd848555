import shutil

import anndata
import numpy as np
import pandas as pd
import pytest
from patterns import cohort
from scipy import stats

import annospat as asp
from annospat._store.columns import column


@pytest.fixture
def adata():
    adata = cohort({"Control": 5, "Onset": 5}, shares={"Onset": 0.2})
    adata.obs["dividing"] = adata.obsm.pop("spatial")[:, 0] < 90
    return adata


def test_counts_and_shares_match_a_crosstab(adata):
    asp.tl.composition(
        adata, library_key="image", groups={"CD": ["C", "D"]}, within=["A", "CD"], subset="dividing"
    )
    kept = adata.obs.query("dividing and cell_type != 'B'").astype(str)
    for sample_key, index in [(None, "image"), ("patient", "sample")]:
        table = asp.get.composition(adata, sample_key=sample_key)
        expected = pd.crosstab(kept[sample_key or "image"], kept["cell_type"])
        counts, shares = (
            table.pivot(index=index, columns="type", values=name) for name in ("count", "share")
        )
        np.testing.assert_array_equal(counts, expected.assign(CD=expected["C"] + expected["D"]))
        np.testing.assert_allclose(shares["C"], expected["C"] / expected.sum(axis=1))


@pytest.mark.parametrize("test", ["linear", "rank", "t", "chi2"])
def test_a_change_in_share_is_found(adata, test):
    asp.tl.composition(adata, library_key="image")
    asp.tl.compare(adata, "condition", sample_key="patient", statistic="share", test=test, pairs=["C", "D"])
    row = asp.get.comparison(adata, "C").iloc[0]
    assert row["p_adj"] < 0.02 and row["effect"] > 0 and row["mean_group"] == pytest.approx(0.2, abs=0.02)


def test_the_tests_of_the_paper(adata):
    asp.tl.composition(adata, library_key="image")
    keywords = {"sample_key": "image", "p_adjust": "bonferroni"}
    asp.tl.compare(adata, "condition", statistic="count", test="t", **keywords)
    counts = pd.crosstab([adata.obs["condition"], adata.obs["image"]], adata.obs["cell_type"])["C"]
    expected = stats.ttest_ind(counts["Onset"], counts["Control"]).pvalue
    assert asp.get.comparison(adata, "C")["p_adj"].item() == pytest.approx(4 * expected)
    with pytest.warns(asp.AnnospatWarning, match="treats cells as independent"):
        asp.tl.compare(adata, "condition", statistic="share", test="chi2", n_perms=0, **keywords)
    expected = stats.chi2_contingency(
        pd.crosstab(adata.obs["condition"], adata.obs["cell_type"] == "D"), False
    )
    assert asp.get.comparison(adata, "D")["p"].item() == pytest.approx(expected.pvalue)


def test_an_image_without_such_cells_has_no_share(adata):
    asp.tl.composition(adata, library_key="image", subset=adata.obs["image"] != "Onset0_0")
    table = asp.get.composition(adata)
    assert (table["share"].isna() == (table["image"] == "Onset0_0")).all()
    asp.tl.compare(adata, "condition", sample_key="patient", statistic="share")
    assert (asp.get.comparison(adata)["left_out_group"] == 1).all()


@pytest.mark.parametrize(
    "subset", ["patient", [True], np.ones(8000), np.zeros(8000, bool), pd.Series(np.ones(8000, bool))]
)
def test_a_bad_subset_is_refused(adata, subset):
    with pytest.raises(ValueError, match="subset"):
        asp.tl.composition(adata, library_key="image", subset=subset)
    assert not adata.uns


def test_dropping_cells_without_a_label_makes_the_counts_out_of_date(adata):
    adata.obs["cell_type"] = adata.obs["cell_type"].where(adata.obs["cell_type"] != "A")
    asp.tl.composition(adata, library_key="image")
    with pytest.raises(ValueError, match="out of date"):
        asp.get.composition(adata[adata.obs["cell_type"].notna()])


def test_labels_that_read_alike_are_one_type(adata):
    adata.obs["cluster"] = np.resize(np.array([1, "1", "T"], object), adata.n_obs)
    asp.tl.composition(adata, "cluster", library_key=None)
    table = asp.get.composition(adata).set_index("type")
    assert table["count"].to_dict() == adata.obs["cluster"].astype(str).value_counts().to_dict()


def test_backed_cells_can_be_copied(adata, tmp_path):
    anndata.AnnData(np.ones((adata.n_obs, 1)), adata.obs).write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    copied = asp.tl.composition(backed, library_key="image", copy=True)
    assert asp.get.composition(copied)["count"].sum() == adata.n_obs and "composition" not in backed.uns


def test_a_lazy_column_is_read_without_the_names_of_the_cells(adata, tmp_path):
    pytest.importorskip("xarray")
    adata.write_zarr(tmp_path / "cells.zarr")
    lazy = anndata.experimental.read_lazy(tmp_path / "cells.zarr", load_annotation_index=False)
    shutil.rmtree(tmp_path / "cells.zarr" / "obs" / "_index")
    for cells in (adata, lazy):
        asp.tl.composition(cells, library_key="image", subset="dividing")
    pd.testing.assert_frame_equal(asp.get.composition(lazy), asp.get.composition(adata))
    assert isinstance(column(lazy, "image").index, pd.RangeIndex)
