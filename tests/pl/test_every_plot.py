"""What holds for all plots: they are legible, names stay text, and bad input changes nothing."""

import io

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import annospat as asp

pl = asp.pl
PLOTS = {
    "spatial": lambda adata, a, b, **more: pl.spatial(adata, images=adata.obs["image"].iloc[0], **more),
    "marker_heatmap": lambda adata, a, b, **more: pl.marker_heatmap(adata, **more),
    "gates": lambda adata, a, b, **more: pl.gates(adata, adata.var_names[-1], cell_type=a, **more),
    "mark_crosscorr": lambda adata, a, b, **more: pl.mark_crosscorr(adata, a, b, groupby="condition", **more),
    "proximity": lambda adata, a, b, **more: pl.proximity(adata, "r_at_max", **more),
    "compare": lambda adata, a, b, **more: pl.compare(adata, a, b, **more),
    "composition": lambda adata, a, b, **more: pl.composition(adata, groupby="condition", **more),
    "confusion": lambda adata, a, b, **more: pl.confusion(adata, "condition", **more),
    "sankey": lambda adata, a, b, **more: pl.sankey(adata, "condition", **more),
    "heterogeneity": lambda adata, a, b, **more: pl.heterogeneity(
        adata, "condition", cell_type=a, marker=adata.var_names[-1], **more
    ),
}


@pytest.fixture(scope="module")
def reloaded(awkward, tmp_path_factory):
    """The cohort with awkward names and its colours, after `.h5ad` and then `.zarr`."""
    folder, adata = tmp_path_factory.mktemp("saved"), awkward.copy()
    pl.composition(adata)
    adata.write_h5ad(folder / "cells.h5ad")
    anndata.read_h5ad(folder / "cells.h5ad").write_zarr(folder / "cells.zarr")
    loaded = anndata.read_zarr(folder / "cells.zarr")
    assert list(loaded.uns["cell_type_colors"]) == list(adata.uns["cell_type_colors"])
    return loaded


@pytest.fixture(scope="module")
def crowded():
    """25 types with long names, in 120 images with integer names."""
    adata = asp.datasets.pancreas(36_000, 120, n_patients=24)
    names = np.array([f"CD45RO+ CD4+ tissue-resident memory T cell, kind {index}" for index in range(25)])
    adata.obs["cell_type"] = names[np.random.default_rng(0).integers(25, size=adata.n_obs)]
    adata.obs["image"] = adata.obs["image"].cat.codes.astype(int)
    adata.obs["condition"] = adata.obs["condition"].cat.rename_categories(
        "{} type 1 diabetes, on insulin".format
    )
    asp.tl.mark_crosscorr(adata, library_key="image", n_steps=9)
    asp.tl.compare(adata, "condition", sample_key="patient")
    asp.tl.heterogeneity(adata, library_key="image", min_cells=0)
    return adata, *names[:2]


@pytest.mark.parametrize("name", PLOTS)
def test_names_stay_text_after_saving(reloaded, legible, name):
    # A name read as a formula would stop the drawing: none of them is a valid one.
    assert any("$a_$" in text for text in legible(PLOTS[name](reloaded, "$a_$", "<b>x</b>")))


@pytest.mark.parametrize("name", sorted(PLOTS.keys() - {"gates"}))
def test_many_long_names_are_legible(crowded, legible, name):
    assert any("memory" in text for text in legible(PLOTS[name](*crowded)))


def test_many_panels_are_legible(crowded, cohort, legible):
    assert {"0", "29"} <= set(legible(pl.spatial(crowded[0], images=range(30))))
    assert len(legible(pl.gates(cohort))) > 100
    assert len(legible(pl.compare(crowded[0]))) > 50


@pytest.mark.parametrize("name", PLOTS)
def test_given_axes_are_used_without_pyplot(analysed, name):
    figure = Figure(figsize=(9, 6), layout="constrained")
    ax = figure.subplots()
    assert PLOTS[name](analysed[:], "CD8 T", "Beta", ax=ax) is ax
    assert ax.has_data()
    figure.savefig(io.BytesIO(), format="svg", bbox_inches="tight")
    assert figure.get_size_inches().tolist() == [9, 6]
    assert not plt.get_fignums()


@pytest.mark.parametrize(("show", "calls"), [(True, 1), (False, 0), (None, 0)])
def test_show(corners, monkeypatch, show, calls):
    shown = []
    monkeypatch.setattr(plt, "show", lambda: shown.append(1))
    pl.spatial(corners, show=show)
    assert len(shown) == calls


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda adata: pl.spatial(adata, "CD88"), "Did you mean 'CD8'"),
        (lambda adata: pl.spatial(adata, types="Betta"), "Did you mean 'Beta'"),
        (lambda adata: pl.spatial(adata, images=[]), "empty"),
        (lambda adata: pl.spatial(adata, ax=Figure().subplots()), "18 panels"),
        (lambda adata: pl.spatial(adata, "INS", vmin=2, vmax=1), "above vmax"),
        (lambda adata: pl.spatial(adata[:0]), "no cells"),
        (lambda adata: pl.marker_heatmap(adata, "cell_type_confidence"), "different values"),
        (lambda adata: pl.gates(adata, key="true_type"), "no annotation model"),
        (lambda adata: pl.mark_crosscorr(adata, "NK", "B", min_cells=500), "Lower min_cells"),
        (lambda adata: pl.mark_crosscorr(adata[5:], "Beta", "B"), "out of date"),
        (lambda adata: pl.proximity(adata, group="Onset"), "reference="),
        (lambda adata: pl.compare(adata, "Beta", "T8"), "not a type"),
        (lambda adata: pl.heterogeneity(adata, marker="INS"), "both"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing_behind(analysed, call, message):
    before = set(analysed.uns)
    with pytest.raises(ValueError, match=message):
        call(analysed)
    assert set(analysed.uns) == before
    assert not plt.get_fignums()


def test_real_tissue_is_legible(shared, legible):
    folder = shared / "data" / "damond_pancreas_imc"
    adata = asp.read(folder / "cells.csv.gz")
    asp.tl.annotate(adata, folder / "markers.yml")
    for axes in (pl.spatial(adata), pl.marker_heatmap(adata), pl.sankey(adata, "label")):
        assert any(text.startswith("Alpha") for text in legible(axes))
