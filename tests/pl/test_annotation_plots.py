import numpy as np
import pandas as pd
import pytest

import annospat as asp
from annospat._store.annotation import read_model


def table_of(ax):
    rows, columns = ([text.get_text() for text in axis.get_ticklabels()] for axis in (ax.yaxis, ax.xaxis))
    return pd.DataFrame(ax.collections[0].get_array().reshape(len(rows), -1), rows, columns)


def test_z_scores_have_mean_0_over_cells_and_follow_the_means(cohort):
    shown = table_of(asp.pl.marker_heatmap(cohort))
    counts = cohort.obs["cell_type"].value_counts()[shown.index]
    np.testing.assert_allclose(counts @ shown / counts.sum(), 0, atol=1e-6)
    assert shown["GCG"].idxmax() == "Alpha"
    assert (counts @ shown**2 / counts.sum()).between(0, 1).all()


def test_two_values_give_the_z_scores_worked_by_hand(corners):
    corners.X = (corners.obs[["cell_type"]] == "A").to_numpy(np.float32) * 7
    np.testing.assert_allclose(table_of(asp.pl.marker_heatmap(corners))["M"], [1.41, -0.71, -0.71], atol=0.01)


def test_tfidf_by_patient_is_the_layers_mean(cohort):
    shown = table_of(asp.pl.marker_heatmap(cohort, "patient", scale="tfidf", types="Beta"))
    assert "tfidf" not in cohort.layers
    asp.pp.tfidf(cohort)
    beta = cohort[cohort.obs["cell_type"] == "Beta"]
    means = beta.to_df("tfidf").groupby(beta.obs["patient"], observed=True).mean()
    np.testing.assert_allclose(shown, means.loc[shown.index, shown.columns], rtol=1e-4)


def test_the_listed_markers_are_outlined(cohort):
    ax = asp.pl.marker_heatmap(cohort)
    shown = table_of(ax)
    middles = [path.vertices[:4].mean(axis=0).round().astype(int) for path in ax.collections[1].get_paths()]
    listed = asp.datasets.pancreas_markers()
    expected = {
        (name, marker.rstrip("-")) for name in listed if name in shown.index for marker in listed[name]
    }
    assert {(shown.index[y], shown.columns[x]) for x, y in middles} == expected


def test_gates_mark_the_models_levels_and_a_cell(cohort):
    model = read_model(cohort, "cell_type")
    ax = asp.pl.gates(cohort, "INS", cell=cohort.obs_names[7])
    *levels, cell = (line.get_xdata()[0] for line in ax.lines)
    np.testing.assert_allclose(levels, model.levels[:, model.rules.markers.index("INS")])
    assert cell == cohort[7, "INS"].X.item()
    rest, own = (patch.get_data() for patch in ax.patches)
    assert rest.edges[rest.values.argmax()] < levels[1] < own.edges[own.values.argmax()]


def test_gates_show_intensities_after_batch_correction():
    adata = asp.datasets.pancreas(6000, 2)
    adata.X[(adata.obs["image"] == "image_2").to_numpy()] *= 20
    asp.tl.annotate(adata, asp.datasets.pancreas_markers(), batch_key="image")
    peaks = []
    for image in ("image_1", "image_2"):
        own = asp.pl.gates(adata[adata.obs["image"] == image], "AMY2A").patches[1].get_data()
        peaks.append(own.edges[own.values.argmax()])
    assert peaks[0] == pytest.approx(peaks[1], rel=0.5)


def test_a_method_without_levels_gets_histograms(legible):
    adata = asp.datasets.pancreas(4000, 2)
    asp.tl.annotate(adata, asp.datasets.pancreas_markers(), method="kmeans")
    texts = legible(asp.pl.gates(adata, cell_type="Beta"))
    assert "INS (+)" in texts
    assert "gate" not in texts


@pytest.mark.parametrize(("normalize", "by"), [("reference", "index"), ("labels", "columns"), (None, False)])
def test_confusion_is_the_cross_table(cohort, normalize, by):
    cohort.obs.loc[cohort.obs_names[:500], "true_type"] = np.nan
    shown = table_of(asp.pl.confusion(cohort, "true_type", normalize=normalize))
    expected = pd.crosstab(cohort.obs["true_type"], cohort.obs["cell_type"], normalize=by) * (
        100 if by else 1
    )
    np.testing.assert_allclose(shown, expected.loc[shown.index, shown.columns])


def test_sankey_bands_are_as_wide_as_their_cells(corners):
    corners.obs["before"] = np.where(corners.obsm["spatial"][:, 1] < 30, "top", "rest")
    bands = [path.vertices for path in asp.pl.sankey(corners, "before").collections[0].get_paths()]
    for end in (0, 1):
        spans = np.array(
            sorted((ys.min(), ys.max()) for band in bands for ys in [band[band[:, 0] == end, 1]])
        )
        widths = np.sort(spans[:, 1] - spans[:, 0])
        np.testing.assert_allclose(300 * widths / widths.sum(), [30, 30, 70, 70, 100])
        assert (spans[1:, 0] >= spans[:-1, 1] - 1e-12).all()


def test_composition_is_the_cross_table(cohort):
    types = ["Beta", "Alpha", "Delta"]
    ax = asp.pl.composition(cohort, "patient", groupby="condition", types=types)
    obs = cohort.obs[cohort.obs["cell_type"].isin(types)]
    expected = 100 * pd.crosstab(obs["patient"], obs["cell_type"], normalize="index")
    patients = [text.get_text() for text in ax.get_xticklabels()]
    assert len(ax.collections) == 3
    for bars in ax.collections:
        heights = [np.ptp(path.vertices[:, 1]) for path in bars.get_paths()]
        np.testing.assert_allclose(heights, expected.loc[patients, bars.get_label()])
