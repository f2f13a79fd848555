import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

import annospat as asp


@pytest.fixture(scope="module")
def cohort():
    return asp.datasets.pancreas()


def t_cells_near_islets(adata):
    """Per patient, the share of T cells within 30 µm of a beta or alpha cell."""
    rows = []
    for _, obs in adata.obs.assign(row=np.arange(adata.n_obs)).groupby("image", observed=True):
        xy = adata.obsm["spatial"][obs["row"]]
        islet = KDTree(xy[obs["true_type"].isin(["Beta", "Alpha"])])
        near = islet.query(xy[obs["true_type"].isin(["CD8 T", "CD4 T"])])[0] < 30
        rows.append((obs["condition"].iloc[0], obs["patient"].iloc[0], near.mean()))
    return pd.DataFrame(rows).groupby([0, 1])[2].mean()


def test_the_cohort_is_as_described(cohort):
    assert cohort.shape == (72_000, 33)
    assert cohort.X.dtype == np.float32
    assert cohort.X.min() == 0
    assert cohort.obs.nunique().to_dict() == {"image": 24, "patient": 12, "condition": 3, "true_type": 16}
    shares = cohort.obs["true_type"].value_counts(normalize=True)
    assert shares["Acinar"] == pytest.approx(0.4, abs=0.01)
    assert shares["NK"] == pytest.approx(0.001, abs=0.0004)


def test_each_type_shows_its_listed_markers(cohort):
    means = cohort.to_df().groupby(cohort.obs["true_type"], observed=True).mean()
    relative = means / means.max()
    for name, markers in asp.datasets.pancreas_markers().items():
        for marker in markers:
            assert (relative.loc[name, marker.removesuffix("-")] > 0.5) != marker.endswith("-")


def test_neighbours_spill_over(cohort):
    image = cohort[cohort.obs["image"] == "image_01"]
    types, xy = image.obs["true_type"], image.obsm["spatial"]
    distance = KDTree(xy[types == "Endothelial"]).query(xy[types == "Acinar"])[0]
    cd31 = image[types == "Acinar"].to_df()["CD31"]
    assert cd31[distance < 11].mean() > 1.5 * cd31[distance > 17].mean()


def test_t_cells_gather_at_onset_without_growing_in_number(cohort):
    near = t_cells_near_islets(cohort)
    assert near["Onset"].min() > near["Control"].max() + 0.15
    shares = (cohort.obs["true_type"] == "CD8 T").groupby(cohort.obs["condition"], observed=True).mean()
    np.testing.assert_allclose(shares, 0.02, atol=0.004)


def test_without_the_effect_the_stages_are_alike():
    near = t_cells_near_islets(asp.datasets.pancreas(effect=0))
    assert near["Onset"].mean() == pytest.approx(near["Control"].mean(), abs=0.1)


@given(st.integers(1, 3000), st.integers(1, 40), st.integers(0, 100))
def test_any_size_has_exactly_its_cells_and_none_overlap(extra, n_images, seed):
    adata = asp.datasets.pancreas(n_images + extra, n_images, seed)
    assert (adata.n_obs, adata.obs["image"].nunique()) == (n_images + extra, n_images)
    assert np.isfinite(adata.X).all()
    assert adata.obsm["spatial"].min() >= 0
    apart = np.column_stack([adata.obsm["spatial"], 100.0 * adata.obs["image"].cat.codes])
    assert not KDTree(apart).query_pairs(3)


def test_a_seed_gives_one_cohort_for_any_thread_count():
    one, three = (asp.datasets.pancreas(20_000, 2, 5, n_jobs=n_jobs) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one.X, three.X)
    assert not np.array_equal(one.X, asp.datasets.pancreas(20_000, 2, 6).X)


def test_types_can_be_left_out():
    adata = asp.datasets.pancreas(20_000, 2, without=["NK", "Beta"])
    assert set(asp.datasets.pancreas_markers()) - set(adata.obs["true_type"].cat.categories) == {"NK", "Beta"}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"n_cells": 1e4}, "whole number"),
        ({"n_cells": 5}, "Lower n_images"),
        ({"n_patients": 25}, "Lower n_patients"),
        ({"effect": -1}, "0 or more"),
        ({"without": "nk"}, "Did you mean 'NK'"),
        ({"without": asp.datasets.pancreas_markers()}, "every type"),
    ],
)
def test_bad_input_is_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        asp.datasets.pancreas(**keywords)
