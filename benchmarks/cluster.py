"""From a Zarr store to labels and curves on a Dask cluster, with the memory of the client and the workers.

    python -m benchmarks.cluster [--cells N] [--workers N] [--store PATH]

The store takes 130 bytes a cell. It is simulated into a scratch folder, or into `--store` and kept there.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import zarr
from distributed import Client, LocalCluster

import annospat as asp

CHUNK_ROWS = 125_000
PART_CELLS = 8 * CHUNK_ROWS
IMAGES_PER_PART = 10
WORKER_GB = 2
CLIENT_GB = 4


def simulate(path, n_cells):
    """Write a store of images of 100,000 cells, without holding its intensities."""
    warnings.filterwarnings("ignore", ".*[Zz]arr")
    group = zarr.open_group(path, mode="w")
    panel = asp.datasets.pancreas(100, 1).var
    shape, chunks = (n_cells, len(panel)), (CHUNK_ROWS, len(panel))
    x = group.create_array("X", shape=shape, chunks=chunks, dtype="float32")
    x.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
    xy, image, truth = np.empty((n_cells, 2)), np.empty(n_cells, np.int32), np.empty(n_cells, np.int8)
    for index, start in enumerate(range(0, n_cells, PART_CELLS)):
        part = asp.datasets.pancreas(min(PART_CELLS, n_cells - start), IMAGES_PER_PART, index)
        rows = slice(start, start + part.n_obs)
        x[rows], xy[rows] = part.X, part.obsm["spatial"]
        image[rows] = index * IMAGES_PER_PART + part.obs["image"].cat.codes.astype(np.int32)
        truth[rows] = pd.Categorical(part.obs["true_type"], list(asp.datasets.pancreas_markers())).codes
    obs = {
        "image": pd.Categorical.from_codes(image, [f"image {code}" for code in range(image[-1] + 1)]),
        "true_type": pd.Categorical.from_codes(truth, list(asp.datasets.pancreas_markers())),
    }
    elements = {
        "obs": pd.DataFrame(obs, np.arange(n_cells).astype(str)),
        "var": panel,
        "obsm": {"spatial": xy},
    }
    for name, element in elements.items():
        anndata.io.write_elem(group, name, element)
    group.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
    zarr.consolidate_metadata(path)


def peak_gb():
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    )


def share_right(obs):
    found, truth = obs["cell_type"].cat, obs["true_type"].cat
    return np.mean(truth.categories.get_indexer(found.categories).astype(np.int8)[found.codes] == truth.codes)


def measure(store, n_workers, scratch):
    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    settings = {"threads_per_worker": 1, "memory_limit": f"{WORKER_GB}GB", "dashboard_address": None}
    with (
        LocalCluster(n_workers=n_workers, **loopback, **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        workers, rows, start = set(client.nthreads()), [], time.perf_counter()

        def done(step):
            nonlocal start
            rows.append((step, "", f"{time.perf_counter() - start:.1f} s, client's peak {peak_gb():.2f} GB"))
            start = time.perf_counter()

        adata = asp.read(store, lazy=True)
        done("Open the store")
        asp.tl.annotate(adata, asp.datasets.pancreas_markers(), client=client)
        done("`tl.annotate`")
        np.save(scratch / "probabilities.npy", adata.obsm.pop("cell_type_probability"))
        done("Move the probabilities to disk")
        asp.tl.mark_crosscorr(adata, library_key="image", client=client)
        done("`tl.mark_crosscorr`")
        return [
            ("Cells, images", "", f"{adata.n_obs:,}, {adata.obs['image'].nunique():,}"),
            *rows,
            ("Client's peak, with the scheduler", f"≤ {CLIENT_GB} GB", f"{peak_gb():.2f} GB"),
            ("Largest peak of a worker", f"≤ {WORKER_GB} GB", f"{max(client.run(peak_gb).values()):.2f} GB"),
            ("Workers lost", "0", len(workers - set(client.nthreads()))),
            ("Cells with the simulated type", "", f"{share_right(adata.obs):.1%}"),
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cells", type=int, default=30_000_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--store", type=Path, help="used as it is, if it exists")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        store = arguments.store or Path(scratch, "cells.zarr")
        if not store.exists():
            # In a process of its own, so that its memory doesn't count as the client's.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                pool.submit(simulate, store, arguments.cells).result()
        rows = measure(store, arguments.workers, Path(scratch))
    print("| What | Target | Measured |\n|---|---|---|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|")


if __name__ == "__main__":
    main()
