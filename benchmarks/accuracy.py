"""The default annotator's accuracy and its behaviour on hard input, beside the peers that are installed.

The peers need about half an hour. `--cache FOLDER` keeps their labels for the next run. `--weights FILE`
measures other weights than the package's, such as those that `benchmarks.tune` has fitted without a set.
"""

import argparse
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

import annospat as asp
from annospat._core.annotation import layers

from . import peers, sets
from .tissues import random_tissue
from .unseen import unseen_sets

SCYAN_SETTINGS = [{}, {"batch_size": 1024, "cut_off": False}]


def annotated(tissue, **options):
    adata = tissue.adata()
    asp.tl.annotate(adata, tissue.markers, **options)
    return adata


def labels(tissue, **options):
    return annotated(tissue, **options).obs["cell_type"].to_numpy(object)


def macro(tissue, **options):
    return sets.scores(tissue, labels(tissue, **options))["macro"]


def status(adata):
    return asp.get.types(adata).set_index("type")["status"]


def by_set(values, style=".3f"):
    return ", ".join(f"{name.split('_')[0]} {value:{style}}" for name, value in values.items())


def overall(tissues):
    table = pd.DataFrame({t.name: sets.scores(t, labels(t)) for t in tissues}).T
    yield "Macro F1", "mean ≥ 0.74", f"{table['macro'].mean():.3f} ({by_set(table['macro'])})"
    yield "Weighted F1", "mean ≥ 0.83", f"{table['weighted'].mean():.3f} ({by_set(table['weighted'])})"
    yield (
        "Cells given to types that are all but absent",
        "≤ 1% in every set",
        by_set(table["invented"], ".1%"),
    )


def other_lists(tissues):
    for name in ("shorter", "without_negatives", "coarser"):
        mean = np.mean([macro(getattr(tissue, name)()) for tissue in tissues])
        yield f"Macro F1 with other lists: {name.replace('_', ' ')}", "", f"{mean:.3f}"
    mean = np.mean([macro(random_tissue(seed)) for seed in range(1000, 1028)])
    yield "Macro F1 on 28 simulated tissues that the weights never saw", "", f"{mean:.3f}"


def short_lists(tissues, n_lists=15):
    rng, losses = np.random.default_rng(0), {}
    for tissue in tissues:
        full = sets.per_type(tissue, labels(tissue))["precision"]
        lists = [*combinations(tissue.scored, 2), *combinations(tissue.scored, 3)]
        shorts = [tissue.only(lists[index]) for index in rng.permutation(len(lists))[:n_lists]]
        losses[tissue.name] = pd.concat(
            [(full - sets.per_type(s, labels(s))["precision"]).dropna() for s in shorts]
        ).mean()
    mean = np.mean(list(losses.values()))
    yield "Precision lost with two or three types listed", "≤ 0.1", f"{mean:.3f} ({by_set(losses, '.2f')})"


def transformed(tissues):
    forms = (lambda x: np.arcsinh(x / 5), lambda x: np.arcsinh(x / np.median(x)), np.log1p)
    raw = [tissue for tissue in tissues if tissue.is_raw]
    loss = max(macro(tissue) - macro(replace(tissue, x=form(tissue.x))) for tissue in raw for form in forms)
    yield "F1 lost when raw sets come as arcsinh or log1p, worst", "≤ 0.02", f"{loss:.3f}"


def absent_types(tissues):
    rows, present = {}, []
    for tissue in tissues:
        present += list(status(annotated(tissue))[tissue.scored])
        for name in tissue.scored:
            adata = annotated(tissue.without(name))
            rows[f"{name} in {tissue.name}"] = (adata.obs["cell_type"] == name).mean(), status(adata)[name]
    table = pd.DataFrame(rows.values(), rows, ["share", "status"])
    over = table["share"][table["share"] > 0.05]
    yield (
        "Share given to a type whose cells were taken out, median",
        "≤ 0.5%",
        f"{table['share'].median():.2%}",
    )
    worst = ", ".join(f"{name.split('_')[0]} {share:.1%}" for name, share in over.items())
    yield "The same, cases over 5%", "none", f"{len(over)} of {len(table)} ({worst})"
    yield "Such types reported as doubtful or not found", "most", f"{(table['status'] != 'found').mean():.0%}"
    yield "Present types reported as not found", "none", str(present.count("not found"))
    yield "Present types reported as doubtful", "", f"{present.count('doubtful')} of {len(present)}"


def invented_types(tissues):
    shares = [
        np.mean(labels(replace(tissue, markers=tissue.markers | {"invented": pair})) == "invented")
        for tissue in tissues
        for pair in sets.INVENTED.get(tissue.name, [])
    ]
    yield "Share given to CD20 or CD3 with keratin, worst", "≤ 0.5%", f"{max(shares):.2%}"


def unlisted_types(tissues):
    shares = [
        np.mean(labels(tissue.only(set(tissue.markers) - {name}))[tissue.truth == name] == "Unknown")
        for tissue in tissues
        for name in tissue.scored
        if tissue.has_own_marker(name)
    ]
    yield "Cells of a type taken off the list that become Unknown", "≥ 60%", f"{np.mean(shares):.0%}"


def dominant_type(tissues, n_cells=30_000):
    [tissue] = (tissue for tissue in tissues if tissue.name.startswith("risom"))
    rng, tumour, called = np.random.default_rng(0), tissue.truth == "Tumour", []
    for share in (0.25, 0.5, 0.9, 0.99):
        counts = {True: round(share * n_cells), False: round((1 - share) * n_cells)}
        rows = np.concatenate(
            [rng.choice(np.flatnonzero(tumour == side), n, False) for side, n in counts.items()]
        )
        called.append(f"{np.mean(labels(tissue.cells(rows)) == 'Tumour'):.1%}")
    yield "Tumour called in risom resampled to 25, 50, 90 and 99%", "within 5 points", ", ".join(called)


def simulated(n_cells, seed, **options):
    adata = asp.datasets.pancreas(n_cells, 12, seed, **options)
    truth, patients = (adata.obs[key].to_numpy(object) for key in ("true_type", "patient"))
    return sets.Tissue("simulated", adata.to_df(), asp.datasets.pancreas_markers(), truth, patients)


def rare_type(_):
    tissue = simulated(200_000, 1)
    table = sets.per_type(tissue, labels(tissue)).sort_values("cells")
    cells, _, f1 = table.iloc[0]
    yield f"F1 of a simulated type at {cells / len(tissue.x):.2%} of cells", "≥ 0.8", f"{f1:.3f}"


def rescaled(tissue, rng):
    """Scale each batch's markers. Batches are images where there are several, or else four random parts."""
    several = tissue.images is not None and len(set(tissue.images)) > 1
    codes = pd.factorize(tissue.images)[0] if several else rng.integers(4, size=len(tissue.x))
    factors = 2 ** rng.uniform(-1, 1, (codes.max() + 1, tissue.x.shape[1]))
    return replace(tissue, x=(tissue.x * factors[codes]).astype("float32"), images=codes.astype(str))


def batches(tissues):
    rng, losses, gained = np.random.default_rng(0), {}, []
    for tissue in tissues:
        losses[tissue.name] = macro(tissue) - np.mean(
            [macro(rescaled(tissue, rng), batch_key="image") for _ in range(3)]
        )
        for name in tissue.scored:
            dealt = replace(tissue, images=rng.integers(4, size=len(tissue.x)).astype(str))
            dealt = dealt.cells((dealt.images != "0") | (dealt.truth != name))
            plain, scaled = labels(dealt), labels(rescaled(dealt, rng), batch_key="image")
            gained.append(
                np.mean(scaled[dealt.images == "0"] == name) - np.mean(plain[dealt.images == "0"] == name)
            )
    yield "F1 lost with batches scaled by 0.5 to 2, with `batch_key`", "≤ 0.02", by_set(losses)
    measured = f"median {np.median(gained):.2%}, worst {max(gained):.2%}"
    yield "Share that a batch without a type gains of it, over unscaled data", "none", measured


def confidence(tissues):
    gaps, ratios = {}, {}
    for tissue in tissues:
        obs = annotated(tissue).obs[tissue.truth != ""]
        truth, called = tissue.truth[tissue.truth != ""], obs["cell_type"].to_numpy(object)
        # Where the authors left a type unlabelled, their Unknown covers it.
        right = (called == truth) | ((truth == "Unknown") & ~np.isin(called, list(tissue.sought)))
        sure = obs["cell_type_confidence"].to_numpy()
        gaps[tissue.name] = sure.mean() - right.mean()
        ratios[tissue.name] = np.mean(~right[sure >= np.median(sure)]) / np.mean(~right)
    yield "Mean confidence minus accuracy", "within 0.1", by_set(gaps, "+.2f")
    yield "Error rate of the more confident half, over that of all", "≤ 0.5", by_set(ratios, ".2f")


def seeds(tissues):
    agreement = {}
    for tissue in tissues:
        runs = np.array([labels(tissue, rng=seed) for seed in range(5)])
        agreement[tissue.name] = (runs == runs[0]).all(axis=0).mean()
    yield "Cells with the same label under five seeds", "≥ 97%", by_set(agreement, ".1%")


CHECKS = (
    *(overall, other_lists, short_lists, transformed, absent_types, invented_types, unlisted_types),
    *(dominant_type, rare_type, batches, confidence, seeds),
)


def peer_runs(tissue):
    """Yield each peer's name, the name of a setting, and a function that labels the tissue with it."""
    x, markers, y = tissue.x, tissue.markers, peers.prepare(tissue.x)
    for q_high in (95, 99.5):
        yield (
            "published",
            q_high,
            lambda q=q_high: peers.published(x, markers, images=tissue.images, q_high=q),
        )
    yield "astir", 0, lambda: peers.astir(y, markers)
    for number, options in enumerate(SCYAN_SETTINGS):
        yield "scyan", number, lambda options=options: peers.scyan(y, markers, **options)


def beside_peers(tissues, cache):
    """Print macro F1 by set: ours, and each peer's at the best of its settings."""
    table = {}
    for tissue in tissues:
        row = table[tissue.name] = {"annospat": macro(tissue)}
        for peer, setting, run in peer_runs(tissue):
            path = cache and cache / f"{tissue.name}-{peer}-{setting}.npy"
            if path and path.exists():
                called = np.load(path).astype(object)
            elif peers.program(peer):
                try:
                    called = run().labels
                except RuntimeError:
                    continue
                if path:
                    cache.mkdir(parents=True, exist_ok=True)
                    np.save(path, called.astype(str))
            else:
                continue
            row[peer] = max(row.get(peer, 0), sets.scores(tissue, called)["macro"])
    table = pd.DataFrame(table).T
    table.loc["mean"] = table.mean(skipna=False)
    print(f"| Macro F1 | {' | '.join(table)} |\n|---{'|---' * table.shape[1]}|")
    for name, row in table.iterrows():
        print(f"| {name} | {' | '.join('failed' if np.isnan(value) else f'{value:.3f}' for value in row)} |")


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--weights", type=Path, default=layers.WEIGHTS_FILE)
    parser.add_argument("--unseen", type=Path, help="a folder with the sets that unseen.py names")
    parser.add_argument(
        "--only", nargs="+", choices=[check.__name__ for check in CHECKS], help="skips the peers"
    )
    options = parser.parse_args(arguments)
    if sets.data_folder() is None:
        print("Accuracy: skipped. Set ANNOSPAT_TEST_DATA.")
        return
    tissues, layers.WEIGHTS_FILE = sets.labelled_sets(), options.weights
    print("| What | Target | Measured |\n|---|---|---|")
    for check in CHECKS:
        if options.only is None or check.__name__ in options.only:
            for row in check(tissues):
                print(f"| {' | '.join(row)} |", flush=True)
    if options.unseen:
        scores = {tissue.name: macro(tissue) for tissue in unseen_sets(options.unseen)}
        print(f"| Macro F1 on sets that no weights are fitted on | | {by_set(scores)} |")
    if options.only is None:
        print()
        beside_peers(tissues, options.cache)


if __name__ == "__main__":
    main(None)
