import numpy as np
import pandas as pd
import pytest

import annospat as asp

MARKERS = asp.datasets.pancreas_markers()


@pytest.fixture(scope="module")
def cohort():
    return asp.datasets.pancreas(8000, 4, without="NK")


@pytest.fixture
def adata(cohort):
    return cohort.copy()


def accuracy(adata):
    return np.mean(adata.obs["cell_type"].to_numpy(object) == adata.obs["true_type"].to_numpy(object))


@pytest.mark.parametrize("classifier", ["elm", "centroid"])
@pytest.mark.parametrize(("method", "least"), [("kmeans", 0.75), ("astir", 0.85)])
def test_a_method_labels_the_tissue_and_its_model_repeats_it(
    cohort, adata, tmp_path, method, least, classifier
):
    keys = {"library_key": "image", "condition_key": "condition"} if method == "kmeans" else {}
    asp.tl.annotate(adata, MARKERS, method=method, classifier=classifier, **keys)
    assert accuracy(adata) > least
    asp.write_model(adata, tmp_path / "model.h5ad")
    again = asp.tl.predict(cohort, tmp_path / "model.h5ad", copy=True)
    pd.testing.assert_series_equal(again.obs["cell_type"], adata.obs["cell_type"])


def test_kmeans_works_on_one_image_and_reports_an_absent_type(adata):
    adata.obs["image"] = "only"
    asp.tl.annotate(adata, MARKERS, method="kmeans", library_key="image", q_high=99.5)
    types = asp.get.types(adata).set_index("type")
    assert list(types.index[~types["found"]]) == ["NK"]
    assert "does not show" in types.loc["NK", "note"]


def test_q_high_sets_each_types_seeds_in_half_of_the_images(adata):
    markers = {name: MARKERS[name] for name in ("Acinar", "Beta")}
    for q_high in ({"Acinar": 90}, [90, 99]):
        asp.tl.annotate(adata, markers, method="kmeans", library_key="image", q_high=q_high, n_units=50)
        # The top cell of the 4,000 lies past q_max.
        assert asp.get.types(adata)["seeds"].tolist() == [399, 39]


def test_astir_adjusts_for_covariates_also_in_predict(adata):
    adata.obs["run"] = pd.Categorical(np.where(np.arange(adata.n_obs) % 2, "dim", "bright"))
    adata.X = np.arcsinh(adata.X / 5) * np.where(adata.obs["run"] == "dim", 0.5, 1).astype("float32")[:, None]
    plain = asp.tl.annotate(adata, MARKERS, method="astir", transform="none", copy=True)
    asp.tl.annotate(adata, MARKERS, method="astir", transform="none", covariates=["run"])
    assert accuracy(adata) > max(0.85, accuracy(plain) + 0.1)
    assert accuracy(asp.tl.predict(adata[adata.obs["run"] == "dim"].copy(), adata, copy=True)) > 0.85


def test_astir_says_that_it_cannot_use_a_negative_marker(adata):
    markers = {"Beta": ["INS"], "T": ["CD3"], "Helper": ["CD3", "CD8-"]}
    with pytest.warns(asp.AnnospatWarning, match="can't tell 'T' and 'Helper' apart"):
        asp.tl.annotate(adata, markers, method="astir", n_units=50)


def test_astir_reads_its_own_example(shared):
    folder = shared / "data" / "astir_basel_unlabelled"
    adata = asp.read(folder / "cells.csv.gz")
    asp.tl.annotate(adata, folder / "markers.yml", method="astir", transform="none")
    means = adata.to_df().groupby(adata.obs["cell_type"], observed=True).mean()
    assert means["CD68"].idxmax() == "macrophage"
    assert means["Cytokeratin 8/18"].idxmax() == "epithelial(luminal)"


@pytest.mark.parametrize("method", ["kmeans", "astir"])
def test_scaled_data_is_refused(adata, method):
    adata.X -= adata.X.mean(axis=0)
    with pytest.raises(ValueError, match="0 or more"):
        asp.tl.annotate(adata, MARKERS, method=method)
    assert "cell_type" not in adata.obs


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"q_high": [99, 99]}, "2 values for 16 types"),
        ({"q_high": {"beta": 99}}, "Did you mean 'Beta'"),
        ({"q_high": 0.99}, "must rise"),
        ({"q_max": 101}, "must rise"),
        ({"max_iter": 0}, "1 or more"),
    ],
)
def test_bad_settings_are_refused(adata, keywords, message):
    with pytest.raises(ValueError, match=message):
        asp.tl.annotate(adata, MARKERS, method="kmeans", **keywords)
