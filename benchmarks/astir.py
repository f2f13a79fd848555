"""Our Astir against the astir package, on the same prepared matrices and one thread each.

The package needs about three minutes. `--cache FOLDER` keeps its results for the next run.
"""

import argparse
import os
import time
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import yaml

import annospat as asp

from . import peers

THRESHOLD = 0.7
SPEED_SET = "risom_dcis_mibi"


def load(folder):
    """Return the prepared matrix, the positive markers and the authors' labels."""
    table = pd.read_csv(folder / "cells.csv.gz", low_memory=False).rename(index=str)
    x = table.iloc[:, table.columns.get_loc("label") + 1 :].astype("float32")
    markers, renames = (yaml.safe_load((folder / name).read_text()) for name in ("markers.yml", "truth.yml"))
    return peers.prepare(x), markers, table["label"].fillna("").map(renames).to_numpy(object)


def macro_f1(truth, called):
    cells = anndata.AnnData(obs=pd.DataFrame({"truth": truth, "cell_type": called}).rename(index=str))
    return asp.tl.evaluate(cells, reference_key="truth", min_cells=20, n_subsamples=0).summary["macro_f1"]


def cached(folder, name, runner, *arguments):
    """Return the package's scores and its seconds, from `folder` if they are there."""
    path = folder and folder / f"{name}.npz"
    if path and path.exists():
        saved = np.load(path)
        return pd.DataFrame(saved["scores"], columns=saved["names"]), float(saved["seconds"])
    run = runner(*arguments, threads=1)
    if path:
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(path, scores=run.scores, names=list(run.scores), seconds=run.fit_cpu_seconds)
    return run.scores, run.fit_cpu_seconds


def compare_types(folder, cache):
    y, markers, truth = load(folder)
    scores, seconds = cached(cache, folder.name, peers.astir, y, markers)
    likeliest = scores.idxmax(axis=1).replace("Other", "Unknown")
    sure = likeliest.where(scores.max(axis=1) >= THRESHOLD, "Unknown")
    adata = anndata.AnnData(y)
    start = time.process_time()
    asp.tl.annotate(adata, peers.positives(markers), method="astir", transform="none", n_jobs=1)
    our_seconds = time.process_time() - start
    theirs = [macro_f1(truth, labels.to_numpy()) for labels in (sure, likeliest)]
    return macro_f1(truth, adata.obs["cell_type"].to_numpy()), *theirs, our_seconds, seconds


def compare_states(folder, cache):
    y = pd.read_csv(folder / "cells.csv.gz").drop(columns="image").rename(index=str)
    states = yaml.safe_load((folder / "markers.yml").read_text())["cell_states"]
    theirs, _ = cached(cache, folder.name, peers.astir_states, y, states)
    adata = anndata.AnnData(y)
    asp.tl.cell_states(adata, states, transform="none")
    ours = pd.DataFrame(adata.obsm["cell_states"], columns=list(states))
    print(
        "\n| State | Correlation with the package | Variance explained: ours | package |\n|---|---|---|---|"
    )
    for name, markers in states.items():
        own = y[markers].reset_index(drop=True)
        explained = [np.average(own.corrwith(side[name]) ** 2, weights=own.var()) for side in (ours, theirs)]
        print(f"| {name} | {ours[name].corr(theirs[name]):.3f} | {explained[0]:.3f} | {explained[1]:.3f} |")


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path)
    cache = parser.parse_args(arguments).cache
    if not os.environ.get("ANNOSPAT_TEST_DATA") or not (peers.program("astir") or cache):
        print("Astir: skipped. Set ANNOSPAT_TEST_DATA and ANNOSPAT_PEER_TORCH.")
        return
    data = Path(os.environ["ANNOSPAT_TEST_DATA"], "data")
    rows = {path.parent.name: compare_types(path.parent, cache) for path in sorted(data.glob("*/truth.yml"))}
    table = pd.DataFrame(rows, index=["ours", "package", "likeliest", "our_seconds", "seconds"]).T
    table.loc["mean"] = table.mean()

    print("| Set | Macro F1: ours | package | package, no threshold | CPU s: ours | package |")
    print("|---|---|---|---|---|---|")
    for name, (ours, package, likeliest, our_seconds, seconds) in table.iterrows():
        print(
            f"| {name} | {ours:.3f} | {package:.3f} | {likeliest:.3f} | {our_seconds:.2f} | {seconds:.0f} |"
        )
    lead = table["ours"] - table["package"]
    speed = table.loc[SPEED_SET, "seconds"] / table.loc[SPEED_SET, "our_seconds"]
    print("\n| What | Target | Measured |\n|---|---|---|")
    print(f"| Macro F1 over the package's, worst set | ≥ -0.02 | {lead.drop('mean').min():+.3f} |")
    print(f"| Macro F1 over the package's, mean | > 0 | {lead['mean']:+.3f} |")
    print(f"| Speed on {SPEED_SET} | ≥ 50x | {speed:.0f}x |")
    compare_states(data / "astir_basel_unlabelled", cache)


if __name__ == "__main__":
    main(None)
