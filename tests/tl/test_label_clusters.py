import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu

import annospat as asp

MARKERS = asp.datasets.pancreas_markers()


def clustered(n_cells):
    adata = asp.datasets.pancreas(n_cells, 4)
    adata.obs["leiden"] = adata.obs["true_type"].cat.codes
    return adata


@pytest.mark.parametrize("n_cells", [10_000, 120_000])
def test_pure_clusters_get_their_types_names(n_cells):
    adata = clustered(n_cells)
    asp.tl.label_clusters(adata, "leiden", MARKERS)
    assert adata.obs["cluster_type"].equals(adata.obs["true_type"])
    means = adata.to_df()["INS"].groupby(adata.obs["true_type"] == "Beta").mean()
    scores = adata.uns["cluster_type"]["scores"].set_index(["cluster", "marker"])
    assert scores.loc[("2", "INS"), "log2_fc"] == pytest.approx(np.log2(means[True] / means[False]), abs=0.05)


def test_the_score_equals_scipys():
    adata = clustered(400)
    adata.X = adata.X.round()
    asp.tl.label_clusters(adata, "leiden", MARKERS)
    for cluster, scores in adata.uns["cluster_type"]["scores"].groupby("cluster"):
        own, rest = (adata.X[(adata.obs["leiden"] == int(cluster)) == side].astype(float) for side in (1, 0))
        p = mannwhitneyu(own, rest, method="asymptotic").pvalue
        np.testing.assert_allclose(scores["neg_log10_p"], -np.log10(p), atol=1e-8)
        shown = (own.mean(axis=0) > 0) & (rest.mean(axis=0) > 0)
        fold = own.mean(axis=0)[shown] / rest.mean(axis=0)[shown]
        np.testing.assert_allclose(scores["score"][shown], -np.log10(p[shown]) * np.log2(fold), atol=1e-6)


def test_subtypes_parents_and_clusters_that_fit_nothing(tmp_path):
    adata = clustered(10_000)
    adata.obs["leiden"] = adata.obs["leiden"].where(adata.obs["true_type"] != "NK")
    asp.tl.label_clusters(adata, "leiden", {"T/NK": {"markers": ["CD3"], "subtypes": {"Killer": ["CD8"]}}})
    adata.write_h5ad(tmp_path / "cells.h5ad")
    obs = anndata.read_h5ad(tmp_path / "cells.h5ad").obs
    names = dict(zip(obs["true_type"], obs["cluster_type"], strict=True))
    assert [names[name] for name in ("CD8 T", "CD4 T", "Acinar", "NK")] == [
        "Killer",
        "T/NK",
        "Unknown",
        "Unknown",
    ]


def test_bad_input_changes_nothing():
    adata = clustered(500)
    adata.obs["one"] = 1
    before = adata.obs.copy()
    with pytest.raises(ValueError, match="2 to 2,000 clusters"):
        asp.tl.label_clusters(adata, "one", MARKERS)
    with pytest.raises(ValueError, match="overwrite"):
        asp.tl.label_clusters(adata, "leiden", MARKERS, key_added="leiden")
    adata.X -= 1
    with pytest.raises(ValueError, match="layer="):
        asp.tl.label_clusters(adata, "leiden", MARKERS)
    pd.testing.assert_frame_equal(adata.obs, before)
