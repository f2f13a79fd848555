"""The tasks that the default annotator's network is fitted on: a tissue, a list and the right labels."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import annospat as asp
from annospat._core.annotation.anchored import read_stains
from annospat._core.annotation.presence import screen
from annospat._core.annotation.sample import draw
from annospat._core.annotation.stains import Stains
from annospat._core.annotation.transform import fit_transform
from annospat.io.markers import as_markers

from .sets import Tissue
from .tissues import random_tissue

N_CELLS = 1400
FEW = 7  # a type with fewer cells isn't scored


@dataclass(frozen=True)
class Task:
    """A tissue's sampled cells, with a marker list and the right labels.

    Attributes
    ----------
    signs
        Types x stains.
    truth
        Each cell's type, `len(signs)` for Unknown, or -1 if it isn't scored.
    sought
        Per type, whether the labels would show it.
    unlisted
        Per cell, a weight if its type was taken off the list, or else 0.
    """

    stains: Stains
    n_cells: float
    signs: np.ndarray
    truth: np.ndarray
    sought: np.ndarray
    unlisted: np.ndarray
    is_short: bool = False

    @classmethod
    def of(cls, tissue, rng, size=N_CELLS):
        x = tissue.x.to_numpy()
        t = fit_transform(x, "robust")(x)
        sample = draw(t, np.full(x.shape[1], np.nan), np.zeros(len(x), bool), size, rng)
        rules = as_markers(tissue.markers).match(list(tissue.x))
        stains, signs, _ = read_stains(
            sample, screen(sample, rules, np.zeros(len(rules.types), bool)), sample.counts
        )
        codes = {name: code for code, name in enumerate(rules.types)} | {"": -1}
        truth = np.array([codes.get(name, len(signs)) for name in tissue.truth[sample.rows]])
        sought = np.isin(rules.types, list(tissue.sought))
        return cls(stains, len(x), signs, truth, sought, np.zeros(len(truth)))

    @property
    def members(self):
        """Types x cells: the share of the tissue that each cell stands for, in its type's row."""
        return (np.arange(len(self.signs))[:, None] == self.truth) * self.stains.shares

    @property
    def scored(self):
        return self.members.sum(axis=1) * self.n_cells >= FEW

    @property
    def absent(self):
        return self.sought & (self.members.sum(axis=1) * self.n_cells < 3)

    @property
    def listings(self):
        return (self.signs > 0).sum(axis=0)

    def means(self, values):
        """Return types x stains, from stains x cells."""
        members = self.members
        return members @ values.T / (members.sum(axis=1, keepdims=True) + 1e-9)

    def only(self, kept):
        codes = np.full(len(self.signs) + 2, len(kept))
        codes[kept], codes[-1] = np.arange(len(kept)), -1
        return replace(self, signs=self.signs[kept], truth=codes[self.truth], sought=self.sought[kept])


def _without_a_type(tissue, rng):
    rest = tissue.without(rng.choice(tissue.scored)) if len(tissue.scored) > 2 else tissue
    return rest if len(rest.x) > 300 else tissue


def _with_a_scarce_type(tissue, rng):
    """Thin out one type, down to between 10 and 30 cells."""
    own = tissue.truth == rng.choice(tissue.scored or [None])
    return tissue.cells(~own | (rng.random(len(own)) * own.sum() < rng.uniform(10, 30)))


def _dominated(tissue, rng):
    """Thin out all but one large type, down to between 0.5% and 20% of it."""
    sizes = np.array([(tissue.truth == name).sum() for name in tissue.markers])
    if sizes.max() < 600:
        return tissue
    own = tissue.truth == rng.choice(
        list(tissue.markers), p=sizes * (sizes >= 600) / sizes[sizes >= 600].sum()
    )
    return tissue.cells(
        own | (rng.random(len(own)) * (~own).sum() < own.sum() * np.exp(rng.uniform(-5.3, -1.6)))
    )


def _rescaled(x, rng):
    """Scale each marker, and by a little more in each of four batches. Logs then bend differently."""
    factors = 2 ** rng.uniform(-0.6, 0.6, x.shape[1]) * rng.lognormal(
        0, rng.uniform(0, 0.07), (4, x.shape[1])
    )
    return x * factors[rng.integers(4, size=len(x))].astype(np.float32)


def simulated(seed):
    """Return a simulated tissue with its own list. The seeds from 0 to 9,999 are kept for measuring."""
    rng = np.random.default_rng([seed, 1])
    n_cells = rng.choice([150, 600, 2000, 7000, 18_000], p=[0.02, 0.07, 0.18, 0.48, 0.25])
    if seed % 40:
        tissue = random_tissue(10_000 + seed, n_cells)
    else:
        markers = asp.datasets.pancreas_markers()
        adata = asp.datasets.pancreas(
            max(n_cells, 2000), 4, 10_000 + seed, without=[rng.choice(list(markers))]
        )
        tissue = Tissue(
            "", adata.to_df(), markers, adata.obs["true_type"].to_numpy(object), sought=frozenset(markers)
        )
    tissue = replace(tissue, x=_rescaled(tissue.x, rng)) if rng.random() < 0.2 else tissue
    tissue = _with_a_scarce_type(tissue, rng) if n_cells > 5000 and rng.random() < 0.35 else tissue
    chance = rng.random()
    task = Task.of(
        _without_a_type(tissue, rng)
        if chance < 0.25
        else _dominated(tissue, rng)
        if chance > 0.9
        else tissue,
        rng,
    )
    return _faithful(task, rng) if rng.random() < 0.7 else task


def distorted(tissue, rng):
    """Return a real tissue with another make-up, a part of its panel, and its values bent or noisier."""
    tissue = tissue.cells(rng.permutation(len(tissue.x))[:30_000])
    codes, chance = np.unique(tissue.truth.astype(str), return_inverse=True)[1], rng.random()
    if chance < 0.5:
        tissue = tissue.cells(rng.random(len(codes)) < rng.lognormal(-0.3, 0.9, codes.max() + 1)[codes])
    elif chance > 0.78:
        tissue = _dominated(tissue, rng)
    tissue = (_without_a_type(tissue, rng) if rng.random() < 0.35 else tissue).cells(slice(15_000))

    named = {marker.removesuffix("-") for own in tissue.markers.values() for marker in own}
    share = rng.uniform(0, 2)
    panel = [marker for marker in tissue.x if marker in named or rng.random() < share]
    x, chance = tissue.x[panel].to_numpy(), rng.random()
    if chance < 0.35:
        low, high = np.quantile(x, [0.001, 0.999], axis=0)
        x = (np.maximum(x - low, 0) / (high - low + 1e-6)) ** rng.lognormal(0, 0.25, len(panel))
        x = x + (chance < 0.2) * rng.lognormal(-4, 0.7, len(panel)) * rng.lognormal(0, 0.5, x.shape)
        x = low + x * (high - low)
    elif chance < 0.5 and tissue.is_raw:
        x = np.arcsinh(x / np.median(x[x > 0]))
        x = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-9)
    x = _rescaled(x, rng) if rng.random() < 0.5 else x
    return Task.of(replace(tissue, x=pd.DataFrame(x, columns=panel, dtype="float32")), rng)


def _rewritten(task, rng):
    """Return the task with a list that another user might have written."""
    levels, listings, signs, style = task.means(task.stains.d), task.listings, task.signs.copy(), rng.random()
    if style < 0.25:
        signs[signs < 0] = 0
    elif style < 0.55:
        dim = (signs == 0) & (levels < -0.2) & (listings > 0) & task.scored[:, None]
        signs[dim & (rng.random(signs.shape) < 3 * (style - 0.24))] = -1
    for kind in np.flatnonzero(task.scored):
        has = np.flatnonzero(task.signs[kind] > 0)
        if rng.random() < 0.3:
            best = has[np.argmax(levels[kind, has] - 0.3 * listings[has])]
            signs[kind, has[(has != best) & (rng.random(len(has)) < 0.5)]] = 0
        if rng.random() < 0.2:
            signs[
                kind, rng.permutation(np.flatnonzero((task.signs[kind] == 0) & (levels[kind] > 0.13)))[:1]
            ] = 1
    return replace(task, signs=signs) if len(np.unique(signs, axis=0)) == len(signs) else task


def _cut(task, kept):
    """Keep some types on the list. The cells of one that only adds to a kept type's rule are of that kind."""
    truth, unlisted = task.truth.copy(), task.unlisted.copy()
    for kind in np.setdiff1d(np.arange(len(task.signs)), kept):
        rule = task.signs[kind]
        if hosts := [host for host in kept if ((task.signs[host] == rule) | (task.signs[host] == 0)).all()]:
            truth[task.truth == kind] = max(hosts, key=lambda host: np.abs(task.signs[host]).sum())
        elif ((rule > 0) & (task.listings == 1)).any() and task.scored[kind]:
            unlisted += task.members[kind] / task.members[kind].sum()
    return replace(task, truth=truth, unlisted=unlisted).only(kept)


def _short(task, rng):
    kept = rng.permutation(np.flatnonzero(task.scored))[: rng.choice([1, 2, 2, 3, 3, 4, 6])]
    absent = rng.permutation(np.flatnonzero(task.absent))[: int(rng.random() < 0.3)]
    return replace(_cut(task, np.append(kept, absent)), unlisted=task.unlisted, is_short=True)


def _incomplete(task, rng):
    return _cut(task, rng.permutation(len(task.signs))[min(rng.choice([1, 1, 2, 3]), len(task.signs) - 1) :])


def _invented(task, rng):
    """Add a type with the markers of two others, which no population has together."""
    listings = np.where(task.signs > 0, task.listings, 99)[rng.permutation(len(task.signs))[:2]]
    pair = np.unique((listings + 4 * rng.random(listings.shape)).argmin(axis=1))
    if (
        len(pair) < 2
        or (task.signs[:, pair] > 0).all(axis=1).any()
        or task.means(task.stains.d[pair] > 0).min(axis=1).max() > 0.4
    ):
        return task
    signs = np.vstack([task.signs, np.isin(np.arange(task.signs.shape[1]), pair)]).astype(np.int8)
    return replace(
        task,
        signs=signs,
        truth=task.truth + (task.truth == len(task.signs)),
        sought=np.append(task.sought, True),
    )


def _merged(task, rng):
    """Make all the types that list one marker a single type, defined by that marker alone."""
    if task.listings.max() < 2:
        return task
    marker, shares = rng.choice(np.flatnonzero(task.listings > 1)), task.stains.shares
    first, *others = np.flatnonzero(task.signs[:, marker] > 0)
    inside, bright, unknown = (
        np.isin(task.truth, [first, *others]),
        task.stains.d[marker] > 0.03,
        task.truth == len(task.signs),
    )
    if shares @ (bright & inside) <= max(0.7 * shares @ (bright & ~unknown), 0.4 * shares @ inside):
        return task
    signs = task.signs.copy()
    signs[first] = np.arange(signs.shape[1]) == marker
    # A bright cell of no listed type may well belong to the wider one.
    truth = np.where(inside, first, np.where(bright & unknown, -1, task.truth))
    return replace(task, signs=signs, truth=truth).only(np.setdiff1d(np.arange(len(signs)), others))


def _coarse(task, rng):
    """Merge types up to three times, and perhaps keep only the widest ones."""
    fine = {rule.tobytes() for rule in task.signs}
    for _ in range(rng.integers(1, 4)):
        task = _merged(task, rng)
    kept = [kind for kind, rule in enumerate(task.signs) if rule.tobytes() not in fine or rng.random() < 0.2]
    return replace(_cut(task, kept), unlisted=task.unlisted) if kept and rng.random() < 0.4 else task


def _split(task, rng):
    """Split a type in two by a marker that only some of its cells show."""
    members = task.members
    lit = task.means(task.stains.d > 0)
    large = members.sum(axis=1, keepdims=True) * task.n_cells > 100
    options = np.argwhere((task.signs == 0) & (np.abs(lit - 0.5) < 0.44) & large & (task.listings < 2))
    if not len(options):
        return task
    kind, marker = options[rng.integers(len(options))]
    signs = np.vstack([task.signs, task.signs[kind]])
    signs[kind, marker], signs[-1, marker] = -(rng.random() < 0.75), 1
    if len(np.unique(signs, axis=0)) < len(signs):
        return task
    truth = task.truth + (task.truth == len(task.signs))
    truth[(truth == kind) & (task.stains.d[marker] > rng.normal(-0.02, 0.05))] = len(task.signs)
    return replace(task, signs=signs, truth=truth, sought=np.append(task.sought, True))


def _with_duds(task, rng):
    """Give a type or two one more marker, which hardly stained or isn't where textbooks have it."""
    lit, signs = task.means(task.stains.d > 0), task.signs.copy()
    rarity = (task.listings == 0) / ((task.stains.d > 0) @ task.stains.shares + 0.01) ** 2
    backed = ((signs > 0) & (task.listings == 1) & (lit > 0.5)).any(axis=1)
    for kind in rng.permutation(np.flatnonzero(backed & task.scored))[: rng.integers(1, 3)]:
        if (chances := rarity * (signs[kind] == 0) * (signs <= 0).all(axis=0)).any():
            signs[kind, rng.choice(len(chances), p=chances / chances.sum())] = 1
    return replace(task, signs=signs)


def _with_a_subclone(task, rng):
    """Give a large type up to three more markers, which only a small part of it shows."""
    lit, sizes, signs = task.means(task.stains.d > 0), task.members.sum(axis=1), task.signs.copy()
    kind = rng.choice(len(sizes), p=sizes.astype(float) ** 2 / (sizes.astype(float) ** 2).sum())
    if ((signs[kind] > 0) & (task.listings == 1) & (lit[kind] > 0.5)).any():
        held = lit[kind] * sizes[kind] / ((task.stains.d > 0) @ task.stains.shares + 1e-6)
        options = np.flatnonzero(
            (task.listings == 0) & (signs[kind] == 0) & (lit[kind] < 0.35) & (held > 0.4)
        )
        signs[kind, rng.permutation(options)[: rng.integers(1, 4)]] = 1
    return replace(task, signs=signs)


def _faithful(task, rng):
    """Mend the labels that plainly go against the list, which those who wrote it would never have given."""
    d, signs, margin = task.stains.d, task.signs, rng.uniform(0.03, 0.2)
    positive, negative = (signs > 0).astype(np.float32), (signs < 0).astype(np.float32)
    near = (positive @ (d < -0.05) == 0) & (negative @ (d > 0.05) == 0) & task.scored[:, None]
    clear = (positive @ (d < margin) == 0) & (negative @ (d > -0.05) == 0) & near
    # `within[a, b]`: b has all of a's positives. A cell is plain when its other types are all within one.
    within = (positive @ (1 - positive.T) == 0).astype(np.float32)
    plain = clear & (within.T @ near == near.sum(axis=0))
    cells = np.arange(d.shape[1])
    broken = np.vstack([negative @ (d > margin) > 0, np.zeros((2, len(cells)), bool)])[task.truth, cells]
    # A cell that shows a marker of its own type alone may be that type, whatever else it shows.
    own = (positive * (task.listings == 1)) @ (d > 0) > 0
    backed = np.vstack([own & ~(within @ plain > 0), np.ones((2, len(cells)), bool)])[task.truth, cells]
    mended = (plain.sum(axis=0) == 1) & ~backed
    return replace(task, truth=np.where(mended, plain.argmax(axis=0), np.where(broken, -1, task.truth)))


def varied(task, rng):
    """Return the task with its list as it is, or rewritten, cut short, merged or given an invented type."""
    if not task.scored.any():
        return task
    task = _rewritten(task, rng) if rng.random() < 0.35 else task
    task = _with_duds(task, rng) if rng.random() < 0.25 else task
    task = _with_a_subclone(task, rng) if rng.random() < 0.2 else task
    for _ in range(rng.choice(4, p=[0.65, 0.2, 0.1, 0.05])):
        task = _split(task, rng)
    change = rng.choice([None, _short, _incomplete, _invented, _coarse], p=[0.42, 0.11, 0.19, 0.11, 0.17])
    return change(task, rng) if change else task
