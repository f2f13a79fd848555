import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import annospat as asp
from annospat._core.annotation.transform import fit_transform

MARKERS = asp.datasets.pancreas_markers()


@pytest.fixture(scope="module")
def cohort():
    adata = asp.datasets.pancreas(16_000, 8)
    adata.obs["cell_type"] = adata.obs["true_type"].astype(object)
    return adata


@pytest.fixture
def adata(cohort):
    return cohort.copy()


def found(adata, markers=MARKERS):
    table = asp.tl.diagnose(adata, markers=markers, library_key="image")
    return list(table[["severity", "check", "subject"]].itertuples(index=False, name=None))


def relabel(adata, chosen, name):
    adata.obs.loc[np.asarray(chosen), "cell_type"] = name


def test_right_labels_give_no_findings(adata):
    table = asp.tl.diagnose(adata, markers=MARKERS, library_key="image")
    assert table.empty
    assert list(table) == ["severity", "check", "subject", "cells", "message"]


def test_a_flat_channel_comes_before_its_consequences(adata):
    adata.X[:, adata.var_names.isin(["CD20", "Ki67"])] = 0
    adata.X[:3, adata.var_names == "CD20"] = 1
    assert found(adata) == [
        ("problem", "flat channel", "CD20"),
        ("warning", "marker not raised", "B"),
        ("note", "flat channel", "Ki67"),
    ]


def test_a_rescaled_copy_of_a_channel_is_found(adata):
    adata.X[:, adata.var_names == "PPY"] = 2 * adata.X[:, adata.var_names == "SST"]
    assert found(adata)[0] == ("problem", "duplicated channel", "PPY")


def test_astirs_example_has_a_copied_channel(shared):
    folder = shared / "data" / "astir_basel_unlabelled"
    adata = asp.read(folder / "cells.csv.gz")
    asp.tl.annotate(adata, folder / "markers.yml", method="astir", transform="none", classifier="centroid")
    assert "Cleaved Caspase3" in set(asp.tl.diagnose(adata).query("check == 'duplicated channel'")["subject"])


def test_a_type_without_cells_and_an_invented_one(adata):
    relabel(adata, adata.obs["cell_type"].isin(["NK", "Gamma"]), "Unknown")
    relabel(adata, (adata.obs["cell_type"] == "Acinar") & (np.arange(adata.n_obs) % 50 == 0), "Gamma")
    assert found(adata) == [("problem", "marker not raised", "Gamma"), ("warning", "not found", "NK")]


def test_a_negative_marker_that_is_raised(adata):
    assert found(adata, MARKERS | {"Alpha": ["GCG", "SYP-"]}) == [
        ("warning", "negative marker raised", "Alpha")
    ]


def test_two_names_for_one_population(adata):
    relabel(adata, (adata.obs["cell_type"] == "Beta") & (np.arange(adata.n_obs) % 3 == 0), "Beta 2")
    table = asp.tl.diagnose(adata, markers=MARKERS | {"Beta 2": ["INS", "PDX1"]})
    assert table["check"].tolist() == ["not separated"]
    assert table["message"][0].startswith("'Beta 2' is hard to tell from 'Beta'")


def test_a_pair_that_the_model_is_torn_between():
    adata = asp.datasets.pancreas(4000, 2)
    asp.tl.annotate(
        adata, {name: MARKERS[name] for name in ("Acinar", "Ductal")}, method="astir", n_units=100
    )
    assert "not separated" not in set(asp.tl.diagnose(adata)["check"])

    # Deal both types' cells by a noisy reading of one marker, as a model that cannot do better would.
    named = adata.obs["true_type"].isin(["Acinar", "Ductal"])
    ranks = adata.to_df()["KRT19"][named].rank(pct=True) + np.random.default_rng(0).normal(
        0, 0.2, named.sum()
    )
    adata = adata[named].copy()
    adata.obs["cell_type"] = np.where(ranks > 0.6, "Ductal", "Acinar")
    ductal = np.where(ranks > 0.6, 0.6, 0.4)
    adata.obsm["cell_type_probability"] = np.column_stack([1 - ductal, ductal, 0 * ductal])
    [message] = asp.tl.diagnose(adata).query("check == 'not separated'")["message"]
    assert "'Ductal' is hard to tell from 'Acinar'" in message
    assert "fit the second as well" in message


def test_a_parent_counts_its_subtypes_cells(adata):
    markers = {name: listed for name, listed in MARKERS.items() if " T" not in name}
    markers["T"] = {"markers": ["CD45", "CD3"], "subtypes": {"CD8 T": ["CD8"], "CD4 T": ["CD4", "CD8-"]}}
    assert found(adata, markers) == []
    tests = asp.tl.diagnose(adata, markers=markers, table="tests").set_index(["type", "marker"])
    assert tests.loc[("T", "CD3"), "cells"] == adata.obs["true_type"].isin(["CD8 T", "CD4 T"]).sum()


def test_an_image_full_of_unknown_cells_stands_out(adata):
    chance = np.where(adata.obs["image"] == "image_3", 0.5, 0.05)
    relabel(adata, np.random.default_rng(0).random(adata.n_obs) < chance, "Unknown")
    assert found(adata) == [("warning", "odd image", "image_3")]


def test_unknown_cells_everywhere_are_one_finding(adata):
    relabel(adata, adata.obs["cell_type"] == "Acinar", None)
    assert found(adata) == [("warning", "many unknown", "Unknown"), ("warning", "not found", "Acinar")]


def test_the_tests_equal_scipys(adata):
    adata = adata[:3000].copy()
    tests = asp.tl.diagnose(adata, markers=MARKERS, table="tests").set_index(["type", "marker"])
    features = pd.DataFrame(fit_transform(adata.X, "robust")(adata.X), adata.obs_names, adata.var_names)
    labels = adata.obs["cell_type"]
    for name, marker, others in [("CD8 T", "CD3", ["CD4 T"]), ("Nerve", "Ki67", []), ("B", "CD20", [])]:
        own, rest = (
            features[marker][side].astype(float) for side in (labels == name, ~labels.isin([name, *others]))
        )
        expected = stats.ttest_ind(own, rest, equal_var=False, alternative="greater")
        effect = (own.mean() - rest.mean()) / np.sqrt((own.var() + rest.var()) / 2)
        mean = adata.to_df()[marker][labels == name].mean()
        row = tests.loc[(name, marker), ["t", "p", "effect", "mean"]].astype(float)
        np.testing.assert_allclose(row, [expected.statistic, expected.pvalue, effect, mean], rtol=1e-5)
    assert not tests.query("cells >= 10")["flagged"].any()


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_an_annotation_is_diagnosed_alike_after_saving(tmp_path, suffix):
    adata = asp.datasets.pancreas(4000, 2, without="NK")
    adata.layers["raw"], adata.X = sparse.csr_matrix(adata.X), None
    asp.tl.annotate(adata, MARKERS, method="kmeans", layer="raw", library_key="image", classifier="centroid")
    before = asp.tl.diagnose(adata)
    assert before["message"].str.startswith("No cell was called 'NK': ").any()
    getattr(adata, f"write_{suffix}")(tmp_path / "cells")
    loaded = getattr(anndata, f"read_{suffix}")(tmp_path / "cells")
    pd.testing.assert_frame_equal(asp.tl.diagnose(loaded[:, ::-1]), before)


def test_foreign_labels_need_a_list_with_their_names(adata):
    with pytest.raises(ValueError, match="markers="):
        asp.tl.diagnose(adata)
    with pytest.raises(ValueError, match="same names"):
        asp.tl.diagnose(adata, "patient", markers=MARKERS)
