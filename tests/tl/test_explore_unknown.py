import numpy as np
import pandas as pd
import pytest

import annospat as asp


def hidden(names, n_cells=10_000):
    adata = asp.datasets.pancreas(n_cells, 4)
    truth = adata.obs["true_type"].astype(object)
    adata.obs["cell_type"] = truth.mask(truth.isin(names), "Unknown")
    return adata


def test_each_hidden_type_becomes_a_group():
    adata = hidden(["Smooth muscle", "Gamma", "Delta"])
    result = asp.tl.explore_unknown(adata, key_added="group")
    assert result.groups["group"].tolist()[:3] == ["SMA", "SST", "PPY"]
    assert result.groups["cells"].sum() == (adata.obs["cell_type"] == "Unknown").sum()
    expected = (
        adata.obs["true_type"].astype(object).map({"Smooth muscle": "SMA", "Delta": "SST", "Gamma": "PPY"})
    )
    assert adata.obs["group"].isna().equals(expected.isna())
    assert (adata.obs["group"].astype(object) == expected)[expected.notna()].mean() > 0.95
    assert "SST, " in repr(result)


def test_cells_without_a_marker_form_no_population():
    adata = hidden(["Acinar"])
    adata.X[adata.obs["cell_type"] == "Unknown"] *= 0.05
    assert asp.tl.explore_unknown(adata).groups["group"].tolist() == ["indistinct"]


def test_against_one_type_shared_markers_drop_out():
    adata = hidden(["CD4 T"])
    rest, cd8 = (
        asp.tl.explore_unknown(adata, reference=name)
        .markers.query("group == 'all Unknown'")
        .set_index("marker")
        for name in (None, "CD8 T")
    )
    assert rest["effect"]["CD3"] > 2 > 0.5 > abs(cd8["effect"]["CD3"])
    assert (cd8.index[0], cd8.index[-1]) == ("CD4", "CD8")
    means = adata.to_df().groupby(adata.obs["cell_type"]).mean()
    np.testing.assert_allclose(
        cd8[["mean", "mean_reference"]], means.T.loc[cd8.index, ["Unknown", "CD8 T"]], 1e-4
    )


def test_it_points_to_the_marker_of_a_type_taken_off_the_list(shared):
    import anndata

    folder = shared / "data" / "risom_dcis_mibi"
    table = pd.read_csv(folder / "cells.csv.gz", low_memory=False).rename(index=str)
    adata = anndata.AnnData(table.iloc[:, table.columns.get_loc("label") + 1 :].astype("float32"))
    markers = asp.read_markers(folder / "markers.yml").to_dict()
    del markers["Mast"]
    asp.tl.annotate(adata, markers)
    first = asp.tl.explore_unknown(adata).groups.iloc[0]
    assert first["group"] == "Tryptase"
    assert first["unlisted"].startswith("Tryptase")


def test_no_unknown_cells_or_just_one():
    adata = hidden([], 500)
    assert repr(asp.tl.explore_unknown(adata)) == "No cell is Unknown."
    adata.obs.loc["7", "cell_type"] = "Unknown"
    assert asp.tl.explore_unknown(adata).groups["cells"].tolist() == [1]


def test_bad_input_is_refused():
    adata = hidden(["Beta"], 500)
    with pytest.raises(ValueError, match="Did you mean 'Acinar'"):
        asp.tl.explore_unknown(adata, reference="acinar")
    with pytest.raises(ValueError, match="overwrite"):
        asp.tl.explore_unknown(adata, key_added="cell_type")
    adata.obs["cell_type"] = "Unknown"
    with pytest.raises(ValueError, match="Every cell"):
        asp.tl.explore_unknown(adata)
