import numpy as np
import pytest

import annospat as asp


def lines_of(ax):
    return {line.get_label(): line.get_ydata() for line in ax.lines if not line.get_label().startswith("_")}


def patient_curves(adata, a, b):
    images = adata.obs[["image", "patient", "condition"]].drop_duplicates()
    enough = asp.get.summaries(adata, a, b).query("n_a >= 10 and n_b >= 10")["image"]
    curves = asp.get.curves(adata, a, b).merge(images[images["image"].isin(enough)], on="image")
    return curves.groupby(["condition", "patient", "r"], observed=True)["k"].mean()


def test_group_curves_average_patients_and_the_band_is_their_error(cohort):
    ax = asp.pl.mark_crosscorr(cohort, "CD8 T", "Beta", groupby="condition")
    by_group = patient_curves(cohort, "CD8 T", "Beta").groupby(["condition", "r"], observed=True)
    assert len(ax.collections) == 3
    for (name, mean), band in zip(lines_of(ax).items(), ax.collections, strict=True):
        np.testing.assert_allclose(mean[3:], by_group.mean()[name].iloc[3:], rtol=1e-5)
        outline = band.get_paths()[-1].vertices
        width = np.ptp(outline[outline[:, 0] == outline[:, 0].max(), 1])
        assert width == pytest.approx(2 * by_group.sem()[name].iloc[-1], rel=1e-4)


def test_without_patients_there_is_no_band(cohort, legible):
    del cohort.uns["compare"]
    ax = asp.pl.mark_crosscorr(cohort, "Acinar", "Beta", groupby="condition")
    assert not ax.collections
    assert "Onset (6 images)" in legible(ax)


def test_images_with_few_cells_are_counted(cohort, legible):
    few = int((asp.get.summaries(cohort, "B", "Acinar")["n_a"] < 8).sum())
    assert f"{few} images left out: too few cells" in legible(
        asp.pl.mark_crosscorr(cohort, "B", "Acinar", min_cells=8)
    )


def test_an_envelope_is_drawn_only_for_its_own_curves(cohort, legible):
    asp.tl.envelope(cohort, "Alpha", "Beta", n_perms=39)
    expected = asp.get.envelopes(cohort).query("image == 'image_02'")
    ax = asp.pl.mark_crosscorr(cohort, "Beta", "Alpha", images="image_02")
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(expected["upper"].max())
    assert "image_02\np = 0.025" in legible(ax)
    assert not asp.pl.mark_crosscorr(cohort, "Acinar", "Beta", images="image_02").collections
    asp.tl.mark_crosscorr(cohort, library_key="image", n_steps=33, r_max=200)
    with pytest.raises(ValueError, match=r"tl\.envelope"):
        asp.pl.mark_crosscorr(cohort, "Alpha", "Beta", envelope=True)


def test_proximity_is_the_median_over_images(cohort):
    types = ["Beta", "CD8 T", "Acinar"]
    shown = asp.pl.proximity(cohort, "neighbor_share", types=types).collections[0].get_array()
    usable = asp.get.summaries(cohort).query("n_a >= 10 and n_b >= 10")
    expected = usable.pivot_table("neighbor_share", "a", "b", "median", observed=True).loc[types, types]
    np.testing.assert_allclose(shown.reshape(3, 3), expected, rtol=1e-5)


def test_a_difference_has_its_sign_and_its_dots(cohort):
    types, rows = (
        ["Beta", "CD8 T"],
        asp.get.comparison(cohort).query("group == 'Onset' and reference == 'Control'"),
    )
    effect = rows.query("a == 'Beta' and b == 'CD8 T'")["effect"].item()
    for sign, (group, reference) in ((1, ("Onset", "Control")), (-1, ("Control", "Onset"))):
        ax = asp.pl.proximity(cohort, group=group, reference=reference, types=types)
        assert ax.collections[0].get_array().ravel()[[1, 2]].tolist() == [sign * effect] * 2
    ax = asp.pl.proximity(cohort, group="Onset", reference="Control")
    names = [text.get_text() for text in ax.get_xticklabels()]
    dots = {
        frozenset((names[int(x)], names[int(y)]))
        for each in ax.collections[1:]
        for x, y in each.get_offsets()
    }
    assert dots == set(map(frozenset, rows.query("p_adj <= 0.05")[["a", "b"]].to_numpy()))
    assert frozenset(types) in dots


def test_compare_has_a_point_per_patient_and_the_adjusted_p(cohort, legible):
    ax = asp.pl.compare(cohort, "CD8 T", "Beta")
    values = asp.get.comparison_values(cohort, "CD8 T", "Beta").dropna()
    for label, points in zip(ax.get_xticklabels(), ax.collections, strict=True):
        own = values.loc[values["group"] == label.get_text().split()[0], "value"]
        np.testing.assert_allclose(points.get_offsets()[:, 1], own)
    shown = sorted(float(text.split("= ")[1]) for text in legible(ax) if text.startswith("adj. p"))
    np.testing.assert_allclose(shown, sorted(asp.get.comparison(cohort, "CD8 T", "Beta")["p_adj"]), rtol=0.05)


@pytest.mark.parametrize("statistic", ["share", "heterogeneity", "distance"])
def test_compare_draws_other_statistics_most_different_first(cohort, legible, statistic):
    asp.tl.composition(cohort, library_key="image")
    if statistic == "distance":
        asp.tl.interactions(cohort, library_key="image")
    asp.tl.compare(cohort, "condition", sample_key="patient", statistic=statistic)
    ax = asp.pl.compare(cohort, n_top=1)
    best = asp.get.comparison(cohort).nsmallest(1, "p").iloc[0]
    legible(ax)
    assert ax.get_title().replace("\n", " ") == " with ".join(filter(None, [best["a"], best["b"]]))


def test_heterogeneity_ranks_images_and_draws_the_regression(cohort):
    scores = asp.get.heterogeneity(cohort).sort_values("score")
    ax = asp.pl.heterogeneity(cohort, "condition")
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], scores["score"])
    assert [text.get_text() for text in ax.get_xticklabels()] == list(scores["image"])
    x, y = (
        asp.pl.heterogeneity(cohort, cell_type="Beta", marker="INS", sample_key="patient").lines[0].get_data()
    )
    fit = asp.get.heterogeneity_regression(cohort, sample_key="patient").query(
        "type == 'Beta' and marker == 'INS'"
    )
    assert np.diff(y) / np.diff(x) == pytest.approx(fit["slope"].item(), rel=1e-4)


def test_after_a_subset_plots_use_the_images_that_remain(cohort, legible):
    rest = cohort[cohort.obs["condition"] != "Onset"]
    whole, part = (
        asp.pl.mark_crosscorr(each, "CD8 T", "Beta", groupby="condition") for each in (cohort, rest)
    )
    assert list(lines_of(part)) == ["Control", "Long-duration"]
    np.testing.assert_array_equal(lines_of(part)["Control"], lines_of(whole)["Control"])
    assert len(asp.pl.heterogeneity(rest).patches) == 12
    with pytest.warns(asp.AnnospatWarning, match="only 12"):
        texts = legible(asp.pl.compare(rest, "CD8 T", "Beta"))
    assert not any("Onset" in text for text in texts)
    assert sum(text.startswith("adj. p") for text in texts) == 1


def test_no_p_is_shown_for_a_group_that_lost_images(cohort):
    with pytest.warns(asp.AnnospatWarning), pytest.raises(ValueError, match="'Control' that were dropped"):
        asp.pl.compare(cohort[cohort.obs["image"] != "image_01"], "CD8 T", "Beta")
