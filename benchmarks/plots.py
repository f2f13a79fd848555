"""The tissue map beside scanpy's, the report beside the analysis, and the interactive page's frame rate.

The map and the report are the best of a few runs. The interactive page needs Playwright and Chromium.
"""

import argparse
import importlib.util
import io
import shutil
import tempfile
import time
from pathlib import Path

import matplotlib.pyplot as plt

import annospat as asp

MAP_CELLS = 1_000_000
REPORT_CELLS = 1_170_001
PAGE_CELLS = 200_000

# Milliseconds a frame, while something changes in every frame.
FRAMES = """async (sliding) => {
    const slider = document.querySelector(".filter input"), { x_range } = plot, start = performance.now();
    for (let i = 0; i < 60; i++) {
        if (sliding) (slider.value = i), slider.oninput();
        else x_range.setv({ start: x_range.start + 1, end: x_range.end + 1 });
        await new Promise(requestAnimationFrame);
    }
    return (performance.now() - start) / 60;
}"""


def best(job, clock, repeats=3):
    times = []
    for _ in range(repeats):
        start = clock()
        job()
        times.append(clock() - start)
    return min(times)


def saved(ax, kind):
    """Save a figure as scanpy does by default, and return its size."""
    file = io.BytesIO()
    ax.figure.savefig(file, format=kind, dpi=150)
    plt.close(ax.figure)
    return file.tell()


def map_rows(clock):
    adata = asp.datasets.pancreas(MAP_CELLS, 1)
    ours = best(lambda: saved(asp.pl.spatial(adata, "true_type"), "png"), clock)
    measured = f"{ours:.2f} s; scanpy is not installed"
    if importlib.util.find_spec("scanpy"):
        from scanpy.pl import embedding

        theirs = best(
            lambda: saved(embedding(adata, "spatial", color="true_type", show=False), "png"), clock, 2
        )
        measured = f"{ours:.2f} s against {theirs:.1f} s: {theirs / ours:.0f}x"
    yield f"`pl.spatial`, {MAP_CELLS:,} cells to PNG", "2x faster than `scanpy.pl.embedding`", measured
    yield "Its PDF", "under 5 MB", f"{saved(asp.pl.spatial(adata, 'true_type'), 'pdf') / 1e6:.1f} MB"


def report_rows(clock, folder):
    adata, path = asp.datasets.pancreas(REPORT_CELLS, 150), folder / "report.html"

    def analyse():
        asp.tl.annotate(adata, asp.datasets.pancreas_markers(), library_key="image")
        asp.tl.mark_crosscorr(adata, library_key="image")
        asp.tl.compare(adata, "condition", sample_key="patient")

    analysis = best(analyse, clock, 2)
    first = best(lambda: asp.pl.report(adata, path), clock, 1)
    measured = f"{first:.2f} s for the first call, against {analysis:.1f} s warm"
    yield f"`pl.report`, {REPORT_CELLS:,} cells", "less time than the analysis", measured
    yield "Its file", "under 15 MB", f"{path.stat().st_size / 1e6:.1f} MB"


def page_rows(folder):
    program = shutil.which("chromium")
    if program is None or not importlib.util.find_spec("playwright"):
        return
    from playwright.sync_api import sync_playwright

    path = folder / "cells.html"
    asp.pl.interactive(asp.datasets.pancreas(PAGE_CELLS, 1), path, key="true_type")
    flags = [
        "--disable-gpu",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=program, args=flags).new_page()
        page.goto(path.as_uri())
        page.wait_for_selector("#status:not(:empty)")
        panning, sliding = (1000 / page.evaluate(FRAMES, sliding) for sliding in (False, True))
    measured = (
        f"{panning:.0f} frames a second panning, {sliding:.0f} sliding; {path.stat().st_size / 1e6:.0f} MB"
    )
    yield f"`pl.interactive`, {PAGE_CELLS:,} cells, no graphics card", "smooth", measured


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="measure CPU time, for a busy machine")
    clock = time.process_time if parser.parse_args().cpu else time.perf_counter
    plt.switch_backend("agg")
    print("| What | Target | Measured |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for rows in (report_rows(clock, Path(folder)), map_rows(clock), page_rows(Path(folder))):
            for row in rows:
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
