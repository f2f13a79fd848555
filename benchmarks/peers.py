"""Run the published AnnoSpat, Astir and Scyan, each in its own environment.

ANNOSPAT_PEER_PUBLISHED names the folder of an environment that has AnnoSpat 1.0.0, and ANNOSPAT_PEER_TORCH
one that has astir and scyan. Every runner takes a table of cells x markers and a flat marker list, in
which names are the table's own and a trailing "-" marks a negative.
"""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

_PROGRAMS = {
    "published": ("ANNOSPAT_PEER_PUBLISHED", "AnnoSpat"),
    "astir": ("ANNOSPAT_PEER_TORCH", "python"),
    "scyan": ("ANNOSPAT_PEER_TORCH", "python"),
}

# Linux counts a parent's memory in its child's peak, so a small process starts the one that is measured.
_METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


@dataclass(frozen=True)
class Run:
    """What a peer gave and what it cost.

    `seconds` and `peak_mb` are the whole process's. Astir and Scyan also give `fit_seconds` and
    `fit_cpu_seconds`, without imports and files, and Astir its probabilities or states as `scores`.
    """

    labels: np.ndarray | None
    seconds: float
    peak_mb: float
    fit_seconds: float | None = None
    fit_cpu_seconds: float | None = None
    scores: pd.DataFrame | None = None


def program(peer):
    """Return the path that starts "published", "astir" or "scyan", or None if it isn't installed."""
    variable, name = _PROGRAMS[peer]
    folder = os.environ.get(variable)
    path = Path(folder or "", "bin", name)
    return path.absolute() if folder and path.exists() else None


def measure(command, *, threads=None, cwd=None):
    """Run a command, and return its wall time in seconds and its peak memory in MB."""
    pools = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    environment = os.environ | dict.fromkeys(pools if threads else (), str(threads))
    done = subprocess.run(
        [sys.executable, "-c", _METER, *map(str, command)],
        capture_output=True,
        text=True,
        env=environment,
        cwd=cwd,
    )
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak / 1e6 * (1 if sys.platform == "darwin" else 1024)


def _installed(peer):
    if (path := program(peer)) is None:
        raise FileNotFoundError(f"Set {_PROGRAMS[peer][0]} to the folder of the environment that has {peer}.")
    return path


def prepare(x):
    """Return `x` as Astir and Scyan get it: raw values after arcsinh, negative values shifted to 0.

    The cofactor is the usual one: 5 for ion counts, and 150 for fluorescence, which runs to thousands.
    """
    lowest, highest = x.to_numpy().min(), x.to_numpy().max()
    if lowest >= 0 and highest > 20:
        x = np.arcsinh(x / (150 if highest > 5_000 else 5))
    return x - x.min().clip(upper=0)


def positives(markers):
    """Return the list without its negative markers, which Astir can't take."""
    kept = {name: [m for m in listed if not m.endswith("-")] for name, listed in markers.items()}
    return {name: listed for name, listed in kept.items() if listed}


def published(x, markers, *, images=None, q_high=99.5, threads=None):
    """Label raw intensities with the published AnnoSpat, from CSV to CSV.

    It needs two images; with fewer, the cells are dealt into two. Negative values are shifted to 0.
    """
    start = _installed("published")
    if images is None or len(set(images)) < 2:
        images = np.arange(len(x)) % 2
    table = (x - x.min().clip(upper=0)).reset_index(drop=True)
    table["ROI"] = pd.factorize(np.asarray(images))[0]
    signature = pd.DataFrame({name: pd.Series(listed) for name, listed in markers.items()})
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "out").mkdir()
        table.to_csv(folder / "cells.csv", float_format="%.6g")
        signature.to_csv(folder / "signature.csv")
        command = [start, "generateLabels", "-i", "cells.csv", "-m", "signature.csv", "-o", "out"]
        command += ["-f", x.columns[0], "-l", x.columns[-1], "-r", "ROI", "-t", "[99.9,99.999,70]"]
        command += ["-a", f"[{','.join([str(q_high)] * len(markers))}]"]
        seconds, peak = measure(command, threads=threads, cwd=folder)
        [result] = (folder / "out").glob("trte_labels_ELM*.csv")
        labels = pd.read_csv(result, index_col="item")["label"].sort_index()
    return Run(labels.where(labels.isin(list(markers)), "Unknown").to_numpy(object), seconds, peak)


def _with_torch(peer, task, x, markers, threads, options):
    command = [_installed(peer), "-P", Path(__file__).with_name("_torch_peers.py").absolute()]
    job = {"task": task, "panel": list(x.columns), "markers": markers, "options": options}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "x.npy", x.to_numpy(np.float64))
        (folder / "job.json").write_text(json.dumps(job))
        seconds, peak = measure(command, threads=threads, cwd=folder)
        result = json.loads((folder / "result.json").read_text())
    labels = pd.Series(result.get("labels", []), dtype=object)
    return Run(
        labels.where(labels.isin(list(markers)), "Unknown").to_numpy(object) if len(labels) else None,
        seconds,
        peak,
        result["seconds"],
        result["cpu_seconds"],
        pd.DataFrame(result["scores"]) if "scores" in result else None,
    )


def astir(y, markers, *, threads=None, **options):
    """Label a matrix from `prepare` with Astir; `options` go to its `fit_type`."""
    return _with_torch("astir", "astir_types", y, positives(markers), threads, options)


def astir_states(y, states, *, threads=None, **options):
    """Score cell states with Astir, as `scores`; `options` go to its `fit_state`."""
    return _with_torch("astir", "astir_states", y, states, threads, options)


def scyan(y, markers, *, threads=None, batch_size=8192, cut_off=True, unlisted_open=False):
    """Label a matrix from `prepare` with Scyan.

    A marker that a type doesn't list counts as negative, unless `unlisted_open`. Without `cut_off`, no
    cell is left unlabelled for its low likelihood.
    """
    options = {"batch_size": batch_size, "cut_off": cut_off, "unlisted_open": unlisted_open}
    return _with_torch("scyan", "scyan_types", y, markers, threads, options)


def main():
    """Check each installed peer on a small simulated tissue."""
    import annospat as asp

    adata, markers = asp.datasets.pancreas(2_000, 2), asp.datasets.pancreas_markers()
    x = adata.to_df()
    runners = {
        "published": lambda: published(x, markers, images=adata.obs["image"], threads=1),
        "astir": lambda: astir(prepare(x), markers, threads=1),
        "scyan": lambda: scyan(prepare(x), markers, threads=1, batch_size=256),
    }
    print("| Peer | Accuracy on 2,000 simulated cells | Seconds | Peak MB |\n|---|---|---|---|")
    for peer, runner in runners.items():
        if program(peer) is None:
            print(f"| {peer} | not installed | | |")
            continue
        run = runner()
        accuracy = np.mean(run.labels == adata.obs["true_type"].to_numpy(object))
        print(f"| {peer} | {accuracy:.3f} | {run.seconds:.1f} | {run.peak_mb:.0f} |", flush=True)


if __name__ == "__main__":
    main()
