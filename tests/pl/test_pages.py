import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from matplotlib.colors import to_hex
from PIL import Image

import annospat as asp
from annospat._store.colors import read_colors

MARKUP = "main i, main u, main s, main hr, em, aside i, aside hr"


def headings(adata, path, **keywords):
    asp.pl.report(adata, path, **keywords)
    return [part.split("</h2>")[0] for part in path.read_text("utf-8").split("<h2>")[1:]]


def wait_for(page, n_shown):
    page.locator("#status").filter(has_text=f"{n_shown:,} of").wait_for()
    assert page.inner_text("#status").startswith(f"{n_shown:,} of")


def on_screen(page, x, y):
    """Return where the axes, as Bokeh has them, put a point."""
    where = """([x, y]) => {
        const view = Bokeh.index.get_one(plot), box = view.el.getBoundingClientRect();
        return [box.left + view.frame.x_scale.compute(x), box.top + view.frame.y_scale.compute(y)];
    }"""
    return tuple(page.evaluate(where, [x, y]))


def colors_at(page, *points):
    page.evaluate("async () => { for (let i = 0; i < 6; i++) await new Promise(requestAnimationFrame) }")
    screen = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    return [to_hex(np.divide(screen.getpixel(on_screen(page, *point)), 255)) for point in points]


def test_the_report_shows_the_results(cohort, visit, tmp_path):
    before = set(cohort.uns)
    asp.pl.report(cohort, tmp_path / "report.html")
    assert set(cohort.uns) == before
    page = visit(tmp_path / "report.html")
    counts = cohort.obs["cell_type"].value_counts()
    assert f"{counts['Beta']:,}" in page.locator("#types tr", has_text="Beta").inner_text()
    best = asp.get.comparison(cohort).nsmallest(1, "p").iloc[0]
    row = page.locator(".comparison tr").nth(1).inner_text()
    assert f"{best['a']} with {best['b']}\t{best['group']} vs {best['reference']}" in row
    assert f"{best['effect']:+.2f}" in row
    assert f"annospat {asp.__version__}" in page.inner_text("#methods")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_names_stay_text_in_both_pages(awkward, visit, tmp_path):
    for write, ready in ((asp.pl.report, "#methods"), (asp.pl.interactive, "#status:not(:empty)")):
        write(awkward, tmp_path / f"{write.__name__}.html")
        page = visit(tmp_path / f"{write.__name__}.html")
        page.wait_for_selector(ready)
        text = page.locator("body").inner_text()
        for name in ("<b>x</b>", "$a_$", "_</script><!--{{ 1 }}", "$<i>^$", "slide1/$_image_1$<hr>"):
            assert name in text
        assert page.locator(MARKUP).count() == 0


def test_the_report_takes_whatever_there_is(cohort, corners, tmp_path):
    path, always = (
        tmp_path / "report.html",
        {"What needs your attention", "What was read", "Cell types", "Methods"},
    )
    assert set(headings(corners, path)) - always == {"Markers by type", "Tissue maps"}
    del corners.obsm["spatial"]
    assert set(headings(corners[:, []], path)) == always
    asp.tl.composition(cohort, library_key="image")
    asp.tl.compare(cohort, "condition", sample_key="patient", statistic="share", key_added="shares")
    assert headings(cohort, path)[-4:-1] == [
        "Which types sit together",
        "Differences by condition: mean k",
        "Differences by condition: share of cells",
    ]


def test_the_report_finds_the_labels_behind_the_curves(corners, tmp_path):
    corners.obs = corners.obs.rename(columns={"cell_type": "theirs"})
    asp.tl.mark_crosscorr(corners, "theirs", library_key=None)
    assert "Which types sit together" in headings(corners, tmp_path / "report.html")


def test_the_report_takes_curves_of_numbers_without_labels(corners, tmp_path):
    del corners.obs["cell_type"]
    asp.tl.mark_crosscorr(corners, None, library_key=None, marks="M")
    assert "Which types sit together" in headings(corners, tmp_path / "report.html")


def test_the_report_names_a_result_that_is_out_of_date(cohort, tmp_path):
    assert "Which types sit together" not in headings(cohort[10:], tmp_path / "report.html")
    assert "is out of date" in (tmp_path / "report.html").read_text("utf-8")


def test_the_report_of_a_subset_leaves_out_the_dropped_group(cohort, tmp_path):
    with pytest.warns(asp.AnnospatWarning, match="only 12"):
        asp.pl.report(cohort[cohort.obs["condition"] != "Onset"], tmp_path / "report.html")
    results = (tmp_path / "report.html").read_text("utf-8").split("<h2>Methods")[0]
    assert "Long-duration vs Control" in results
    assert "Onset" not in results


def test_reports_are_the_same_from_several_threads(analysed, tmp_path):
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda name: asp.pl.report(analysed, tmp_path / name), "abc"))
    assert len({(tmp_path / name).read_bytes() for name in "abc"}) == 1


def test_the_report_needs_no_matplotlib(analysed, tmp_path):
    analysed.copy().write_h5ad(tmp_path / "cells.h5ad")
    code = (
        "import sys; sys.modules['matplotlib'] = None; import anndata, annospat;"
        "annospat.pl.report(anndata.read_h5ad('cells.h5ad'), 'report.html')"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert "Curves by group" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("write", [asp.pl.report, asp.pl.interactive])
def test_a_failed_page_leaves_the_earlier_file(corners, tmp_path, write):
    (tmp_path / "page.html").write_text("earlier")
    with pytest.raises(ValueError, match="not a column"):
        write(corners, tmp_path / "page.html", key="missing")
    assert (tmp_path / "page.html").read_text() == "earlier"


def test_cells_are_in_place_and_answer_to_hover_zoom_and_switches(corners, visit, tmp_path):
    asp.pl.interactive(corners, tmp_path / "cells.html")
    page, (a, b, c) = visit(tmp_path / "cells.html"), read_colors(corners, "cell_type").values()
    wait_for(page, 300)
    assert colors_at(page, (30, 30), (150, 30), (30, 150), (150, 150)) == [a, b, c, "#ffffff"]
    page.locator("#types input").nth(0).uncheck()
    wait_for(page, 200)
    assert colors_at(page, (30, 30), (150, 30)) == ["#f0f0f0", b]
    page.mouse.move(*on_screen(page, 150, 30), steps=2)
    page.locator("#tip").wait_for()
    name, *_, level = page.inner_text("#tip").split()
    assert (name, float(level)) == ("B", pytest.approx(150, abs=4))
    page.mouse.wheel(0, -400)
    page.wait_for_function("plot.x_range.start > 20")
    page.set_viewport_size({"width": 1000, "height": 700})
    assert colors_at(page, (150, 30), (145, 25)) == [b, "#ffffff"]
    assert page.evaluate("plot.x_range.start") > 20


def test_sliders_show_the_cells_between_their_limits(cohort, visit, tmp_path):
    asp.pl.interactive(cohort, tmp_path / "cells.html", markers=["INS", "CD45"])
    page = visit(tmp_path / "cells.html")
    wait_for(page, 1500)
    page.select_option("#image", "image_03")
    page.select_option("#add", "CD45")
    page.select_option("#color", "INS")
    limits = []
    for slider, step in ((0, "90"), (3, "60")):
        page.locator(".filter input").nth(slider).fill(step)
        limits.append(np.float32(page.locator(".filter output").nth(slider).inner_text()))
    cells = cohort[cohort.obs["image"] == "image_03"].to_df()
    expected = int(((cells["INS"] >= limits[0]) & (cells["CD45"] < limits[1])).sum())
    assert 0 < expected < 700
    wait_for(page, expected)


def test_a_notebook_shows_the_page_which_says_that_it_is_thinned(corners, visit, tmp_path):
    frame = asp.pl.interactive(corners[:, []], max_cells=120)._repr_html_()
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{frame}", "utf-8")
    page = visit(tmp_path / "notebook.html").frames[1]
    wait_for(page, 120)
    assert "120 of this image's 300 cells" in page.inner_text("#thinned")


def test_a_large_cohort_is_cut_to_whole_images_or_refused(analysed, monkeypatch):
    monkeypatch.setattr("annospat.pl._interactive._USUAL_BYTES", 200_000)
    monkeypatch.setattr("annospat.pl._interactive._MOST_BYTES", 400_000)
    with pytest.warns(asp.AnnospatWarning, match="first 3 of 18 images"):
        assert "holds 3 of 18 images" in asp.pl.interactive(analysed).html
    with pytest.raises(ValueError, match="fewer images="):
        asp.pl.interactive(analysed, images=analysed.obs["image"].unique())
