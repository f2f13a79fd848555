"""Fit the default annotator's table of constants, and print it.

The loss is a smooth F1 over many drawn tasks: real and random tissues, with marker lists that are varied,
cut short or given an invented type, and with a type's cells taken out. It needs the `autograd` package.
`--leave-out NAME` sets every slope to 0, fits without one real set and scores that set, which estimates
accuracy on a new tissue.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from unittest import mock

import autograd
import autograd.numpy as anp
import numpy as np
from autograd.extend import defvjp
from autograd.numpy.numpy_boxes import ArrayBox

import annospat as asp
from annospat._core.annotation import anchored, evidence, mixture
from annospat._core.annotation.transform import fit_transform
from annospat._core.annotation.weights import TABLE, Weights
from annospat.io.markers import as_markers

from . import sets
from .tissues import random_tissue

KEYS = [(quantity, name) for quantity, row in TABLE.items() for name in row]
COSTS = {
    "weighted": 0.5,
    "entropy": 0.1,
    "absent": 0.08,
    "absence": 0.03,
    "short": 0.8,
    "unlisted": 0.25,
}
N_RANDOM, RANDOM_SHARE, PULL = 72, 0.28, 3e-4


def _slice_gradient(_, array, index):
    """Undo an index that names no element twice, which autograd's general rule does far more slowly."""

    def spread(gradient):
        whole = np.zeros(array.shape, np.float32)
        whole[index] = gradient
        return whole

    return spread


defvjp(ArrayBox.__getitem__, _slice_gradient)


class Cells:
    """A tissue, transformed and thinned once for all the lists that it is tried with."""

    def __init__(self, tissue, size=2200):
        x = tissue.x.to_numpy()
        t = fit_transform(x, "robust")(x)
        nothing = np.full(x.shape[1], np.nan), np.full(len(x), -1)
        self.sample, rows = anchored.prepare(t, *nothing, size, np.random.default_rng(0))
        self.tissue = tissue.cells(rows)

    def fit(self, markers, weights):
        rules = as_markers(markers).match(list(self.tissue.x))
        sample = anchored.with_rules(self.sample, rules, np.arange(len(markers)))
        return mixture.fit_mixture(sample, weights, np.zeros((len(markers), 1), bool))


class Source:
    """One tissue in several forms: as given, rescaled, with another composition, and short of one type."""

    def __init__(self, tissue, rng, n_forms):
        tissue = tissue.cells(rng.permutation(len(tissue.x))[:20_000])
        self.name, self.forms = tissue.name, [Cells(tissue)] * 3
        if tissue.is_raw:
            x = np.arcsinh(tissue.x / np.median(tissue.x))
            self.forms.append(Cells(replace(tissue, x=(x - x.mean()) / (x.std() + 1e-9))))
        kinds, codes = np.unique(tissue.truth.astype(str), return_inverse=True)
        for _ in range(n_forms):
            kept = rng.lognormal(-0.3, 0.8, len(kinds))
            self.forms += [Cells(tissue), Cells(tissue.cells(rng.random(len(codes)) < kept[codes]))]
        commonest = codes == np.bincount(codes).argmax()
        if n_forms and commonest.sum() > 5000:
            self.forms.append(Cells(tissue.cells(commonest | (rng.random(len(codes)) < 0.03))))
        gone = rng.permutation(tissue.scored)[: 3 + 5 * n_forms]
        self.without = {str(name): Cells(tissue.cells(tissue.truth != name)) for name in gone}


def varied(cells, rng):
    """Return the tissue with a list that another user might have written."""
    tissue = cells.tissue.coarser(
        [name for name in sets.COARSER.get(cells.tissue.name, ()) if rng.random() < 0.2]
    )
    style, markers = rng.random(), {}
    for name, own in tissue.markers.items():
        has, lacks = [m for m in own if m in tissue.x], [m for m in own if m not in tissue.x]
        if (members := tissue.truth == name).sum() >= 10:
            level = np.average(cells.sample.z[:, members], axis=1, weights=cells.sample.counts[members])
            level = dict(zip(tissue.x, level, strict=True))
            unused = [m for m in tissue.x if m not in has and f"{m}-" not in lacks]
            if style < 0.25:
                lacks = []
            elif style < 0.55:
                dim = [m for m in unused if level[m] < 0.15 and tissue.listings(m)]
                lacks += [f"{m}-" for m in dim if rng.random() < 3 * (style - 0.24)]
            if rng.random() < 0.3:
                best = max(has, key=lambda m: level[m] - 0.3 * tissue.listings(m))
                has = [m for m in has if m == best or rng.random() < 0.5]
            if rng.random() < 0.2:
                has += [str(m) for m in rng.permutation(unused) if level[m] > 0.5][:1]
        markers[name] = has + lacks
    distinct = len(set(map(frozenset, markers.values()))) == len(markers)
    return replace(tissue, markers=markers) if distinct else tissue


def merged(cells, rng):
    """Return the tissue with all the types that list one marker as a single type, defined by it alone."""
    tissue = cells.tissue
    shared = [marker for marker in tissue.x if tissue.listings(marker) > 1]
    if not shared:
        return tissue
    marker = shared[rng.integers(len(shared))]
    members = [name for name, own in tissue.markers.items() if marker in own]
    markers = {name: own for name, own in tissue.markers.items() if name not in members}
    bright = cells.sample.z[tissue.x.columns.get_loc(marker)] > 0.4
    inside = np.isin(tissue.truth, members)
    if (bright & inside).sum() < 0.6 * (bright & (tissue.truth != "Unknown")).sum():
        return tissue
    # A bright cell of no listed type may well belong to the wider one.
    truth = np.where(inside, "merged", np.where(bright & (tissue.truth == "Unknown"), "", tissue.truth))
    return replace(tissue, markers=markers | {"merged": [marker]}, truth=truth)


def draw_task(source, rng):
    """Return cells, the tissue with its list, the listed types that are absent, those unlisted, the kind."""
    kind = rng.choice(
        ["list", "absent", "short", "unlisted", "invented", "merged"], p=[0.42, 0.14, 0.18, 0.09, 0.07, 0.1]
    )
    cells = source.forms[rng.integers(len(source.forms))]
    tissue = varied(cells, rng) if rng.random() < 0.3 else cells.tissue
    absent, unlisted = [], []
    if kind == "absent":
        absent = [str(rng.choice(list(source.without)))]
        cells = source.without[absent[0]]
        tissue = cells.tissue
    elif kind == "short" and tissue.scored:
        tissue = tissue.only(rng.permutation(tissue.scored)[: rng.integers(2, 5)])
    elif kind == "merged":
        tissue = merged(cells, rng)
    elif kind == "unlisted":
        dropped = rng.permutation(list(tissue.markers))[: rng.integers(1, 3)]
        unlisted = [name for name in dropped if name in tissue.scored and tissue.has_own_marker(name)]
        tissue = tissue.only([name for name in tissue.markers if name not in dropped])
    elif kind == "invented":
        first, *_, last = ([m for m in own if m in tissue.x] for own in cells.tissue.markers.values())
        pairs = sets.INVENTED.get(source.name, [[first[-1], last[-1]]])
        pair = pairs[rng.integers(len(pairs))]
        if len(set(pair)) == 2 and not any(set(pair) <= set(own) for own in tissue.markers.values()):
            tissue, absent = replace(tissue, markers=tissue.markers | {"invented": pair}), ["invented"]
    absent += [name for name in tissue.markers if name in tissue.sought and (tissue.truth == name).sum() < 3]
    return cells, tissue, set(absent), unlisted, kind


def as_weights(vector):
    table = {quantity: {} for quantity in TABLE}
    for index, (quantity, name) in enumerate(KEYS):
        table[quantity][name] = vector[index]
    return Weights(table)


def loss(vector, cells, tissue, absent, unlisted, kind):
    fit = cells.fit(tissue.markers, as_weights(vector))
    counts = (cells.sample.counts * (tissue.truth != "")).astype(np.float32)
    counts, total = counts / counts.sum(), counts.sum()
    true = np.array([tissue.truth == name for name in tissue.markers], np.float32)
    shares = true @ counts
    scored = (shares * total >= 15).astype(np.float32)
    probabilities = fit.probabilities
    called = probabilities * probabilities / anp.sum(probabilities * probabilities, axis=0)
    called_shares = called[:-1] @ counts
    f1 = 2 * ((called[:-1] * true) @ counts) / (called_shares + shares + 1e-6)
    importance = scored / max(scored.sum(), 1) + COSTS["weighted"] * scored * shares / (
        scored @ shares + 1e-9
    )

    trust = fit.trust @ called
    doubted = (trust * probabilities + (1 - trust) / len(fit.trust))[:-1]
    right = scored @ (doubted * true) + (1 - scored @ true) * (1 - scored @ doubted)
    is_absent = np.array([name in absent for name in tissue.markers], np.float32)
    total = -f1 @ importance - COSTS["entropy"] * anp.log(right + 0.01) @ counts
    if kind == "short":
        precision = ((called[:-1] * true) @ counts) / (called_shares + 0.1 * shares + 1e-6)
        total -= COSTS["short"] * precision @ scored / max(scored.sum(), 1)
    total += COSTS["absent"] * anp.log1p(called_shares / 0.005) @ is_absent
    surprise = 3 * is_absent @ anp.logaddexp(0, -fit.absence) + 0.5 * scored @ anp.logaddexp(0, fit.absence)
    for name in unlisted:
        own = counts * (tissue.truth == name)
        total -= COSTS["unlisted"] * called[-1] @ own / own.sum()
    return total + COSTS["absence"] * surprise


def descend(start, real, random, n_steps, rate, rng, batch=4):
    """Adam, with a weak pull of the slopes towards 0. Return the mean of the last third's steps."""
    vector, mean, square, visited = start.copy(), 0, 0, []
    is_slope = np.array([name != "base" for _, name in KEYS])
    with (
        mock.patch.object(evidence, "np", anp),
        mock.patch.object(mixture, "np", anp),
        np.errstate(over="ignore"),
    ):
        for step in range(1, n_steps + 1):
            pools = [random if rng.random() < RANDOM_SHARE else real for _ in range(batch)]
            tasks = [draw_task(pool[rng.integers(len(pool))], rng) for pool in pools]
            gradient = np.mean(
                [autograd.grad(loss)(vector.astype(np.float32), *task) for task in tasks], axis=0
            )
            gradient = np.nan_to_num(gradient) + 2 * PULL * vector * is_slope
            gradient *= min(1, 0.5 / np.linalg.norm(gradient))
            mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
            scale = np.sqrt(square / (1 - 0.99**step)) + 1e-5
            vector -= rate * min(1, 1.7 * (1.1 - step / n_steps)) * mean / (1 - 0.9**step) / scale
            visited.append(vector.copy())
    return np.mean(visited[-max(n_steps // 3, 1) :], axis=0)


def unscored_tissues():
    """Return two more tissues for the fit: the simulated pancreas, and a breast tumour's coarse types."""
    adata = asp.datasets.pancreas(12_000, 6)
    truth = adata.obs["true_type"].to_numpy(object)
    folder = sets.data_folder() / "jackson_breast_imc"
    renames = {"macrophages": "Macrophage", "endothelial": "Endothelial", "apoptotic tumor cell": "Tumour"}
    renames |= {f"{kind} stromal cell": "Stromal" for kind in ("small elongated", "vimentin hi")}
    renames |= {f"{kind} tumor cell": "Tumour" for kind in ("p53+ EGFR+", "proliferative", "CK+ HR+")}
    return [
        sets.Tissue("simulated", adata.to_df(), asp.datasets.pancreas_markers(), truth),
        sets.load(folder, renames),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--rate", type=float, default=0.025)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--leave-out", default="", help="a real set's folder name")
    parser.add_argument("--start", type=Path, help="a table as JSON, in place of the current one")
    parser.add_argument("--save", type=Path, help="write the fitted table as JSON")
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    tissues = sets.labelled_sets()
    real = [Source(tissue, rng, 3) for tissue in tissues if tissue.name != options.leave_out] * 2
    real += [Source(tissue, rng, 1) for tissue in unscored_tissues()]
    random = [Source(random_tissue(seed), rng, 0) for seed in range(N_RANDOM)]
    table = json.loads(options.start.read_text()) if options.start else TABLE
    start = np.array(
        [table.get(quantity, {}).get(name, TABLE[quantity][name]) for quantity, name in KEYS], float
    )
    if options.leave_out:
        start *= [name == "base" for _, name in KEYS]
    vector = descend(start, real, random, options.steps, options.rate, rng).round(2)

    fitted = as_weights(vector.tolist()).table
    print("\n".join(f"    {json.dumps(quantity)}: {json.dumps(row)}," for quantity, row in fitted.items()))
    if options.save:
        options.save.write_text(json.dumps(fitted))
    for tissue in tissues:
        adata = tissue.adata()
        with mock.patch.object(anchored, "FITTED", as_weights(vector.astype(np.float32))):
            asp.tl.annotate(adata, tissue.markers)
        scores = sets.scores(tissue, adata.obs["cell_type"].to_numpy(object)).round(3).to_dict()
        print(tissue.name, scores, "(left out)" * (tissue.name == options.leave_out))


if __name__ == "__main__":
    main()
