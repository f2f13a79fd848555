"""Speed and memory of the curves, beside spatstat and squidpy.

    python -m benchmarks.curves [--spatstat-cells N]

spatstat takes minutes on the 8,000 cells of the target, and gets 3 types where the others get 16.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy.spatial import KDTree

import annospat as asp
from annospat._core.parallel import count_threads
from annospat._store.curves import read_curves

SPATSTAT = """
suppressMessages(library(spatstat.explore))
cells <- read.csv(commandArgs(TRUE)[1])
pattern <- ppp(cells$x, cells$y, range(cells$x), range(cells$y), marks = factor(cells$type))
cat(system.time(markcrosscorr(pattern, correction = "isotropic"))[["elapsed"]])
"""


def seconds(call, repeats=5):
    """The least wall time of several calls, after one that warms up."""
    call()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def tissue(n_cells, n_images=1):
    adata = asp.datasets.pancreas(n_cells, n_images)
    return anndata.AnnData(obs=adata.obs.rename(columns={"true_type": "cell_type"}), obsm=adata.obsm)


def curves_time(adata, n_jobs, repeats=3, **keywords):
    return seconds(
        lambda: asp.tl.mark_crosscorr(adata, library_key="image", n_jobs=n_jobs, **keywords), repeats
    )


def ordered_pairs(adata):
    """Estimate the pairs within the stored `r_max` of one image, from the neighbours of 2,000 cells."""
    xy = adata.obsm["spatial"]
    sample = np.random.default_rng(0).choice(xy, 2000, replace=False)
    found = KDTree(xy).query_ball_point(sample, read_curves(adata).grid.r_max, return_length=True)
    return (found.mean() - 1) * len(xy)


def against_spatstat(n_cells):
    what = f"{n_cells:,} cells against spatstat"
    if not n_cells or not shutil.which("Rscript"):
        return [(what, "≥ 10,000x", "skipped")]
    adata = tissue(n_cells)
    with tempfile.TemporaryDirectory() as folder:
        table = pd.DataFrame(adata.obsm["spatial"], columns=["x", "y"])
        table.assign(type=np.minimum(adata.obs["cell_type"].array.codes, 2)).to_csv(
            Path(folder) / "cells.csv"
        )
        (Path(folder) / "time.R").write_text(SPATSTAT)
        done = subprocess.run(["Rscript", "time.R", "cells.csv"], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        return [(what, "≥ 10,000x", "skipped: R could not run spatstat")]
    theirs, ours = float(done.stdout), curves_time(adata, 1, 30)
    return [
        (f"{what}, one thread", "≥ 10,000x", f"{theirs / ours:,.0f}x ({ours * 1e3:.1f} ms, {theirs:.1f} s)")
    ]


def against_squidpy():
    adata, peer = tissue(8000), None
    try:
        import squidpy as peer
    except ImportError as error:
        missing = f"squidpy skipped: {error}"
    for threads in sorted({1, min(2, count_threads(None))}):
        ours = curves_time(adata, threads, 50)
        found = f"{ours * 1e3:.1f} ms, {ours / ordered_pairs(adata) * 1e9:.2f} ns an ordered pair"
        if peer:
            import numba

            numba.set_num_threads(threads)
            theirs = seconds(lambda: peer.gr.co_occurrence(adata, "cell_type"), 3)
        found = f"{theirs / ours:,.0f}x ({found}; {theirs:.2f} s)" if peer else f"{found}; {missing}"
        yield f"8,000 cells against squidpy's co_occurrence, threads: {threads}", "≥ 150x", found


def scaling():
    tenth, huge = tissue(100_000), tissue(1_000_000)
    small, one, two = curves_time(tenth, 1), curves_time(huge, 1), curves_time(huge, 2)
    pairs = ordered_pairs(huge)
    yield (
        "One image of 1,000,000 cells, one thread",
        "",
        f"{one:.2f} s, {one / pairs * 1e9:.2f} ns an ordered pair",
    )
    yield "The same, two threads against one", "≥ 1.7x", f"{one / two:.2f}x"
    yield "The same against 100,000 cells", "≤ 11x the time", f"{one / small:.1f}x"
    tracemalloc.start()
    asp.tl.mark_crosscorr(huge, library_key="image", n_jobs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield "The same, peak of allocations above the input", "≤ 300 MB", f"{peak / 1e6:.0f} MB"
    wider = curves_time(huge, 1, 1, r_max=2 * read_curves(huge).grid.r_max)
    yield (
        f"The same with {ordered_pairs(huge) / pairs:.1f}x the pairs",
        "linear",
        f"{wider / one:.1f}x the time",
    )
    for n_images in (400, 2000):
        cohort = tissue(1_000_000, n_images)
        one, two = curves_time(cohort, 1), curves_time(cohort, 2)
        yield (
            f"1,000,000 cells in {n_images:,} images",
            "≥ 1.7x on two threads",
            f"{one:.2f} s on one; {one / two:.2f}x",
        )


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--spatstat-cells", type=int, default=8000, help="0 skips spatstat")
    options = parser.parse_args(arguments)
    print("| What | Target | Measured |\n|---|---|---|")
    sections = (lambda: against_spatstat(options.spatstat_cells), against_squidpy, scaling)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", asp.AnnospatWarning)
        for section in sections:
            for row in section():
                print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
