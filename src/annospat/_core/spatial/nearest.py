"""Nearest neighbours by type: histoCAT's interaction count, and distances to the nearest cell of a type."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from .compiled import kernel

_CHANCE_DRAWS, _CHANCE_CELLS = 5, 128


@dataclass(frozen=True)
class Interactions:
    """Types x types of one image, or with a leading axis of all."""

    count: np.ndarray
    expected_count: np.ndarray
    p_attraction: np.ndarray
    p_avoidance: np.ndarray
    distance: np.ndarray
    expected_distance: np.ndarray


def _tree(xy: np.ndarray) -> KDTree:
    return KDTree(xy, balanced_tree=False, compact_nodes=False)


def _neighbors(xy: np.ndarray, n_neighbors: int) -> np.ndarray:
    found = _tree(xy).query(xy, n_neighbors + 1)[1]
    # Drop the cell itself by index: another can share its centroid, and come first.
    itself = found == np.arange(len(xy))[:, None]
    itself[~itself.any(axis=1), -1] = True
    return np.asarray(found[~itself].reshape(len(xy), n_neighbors), np.uint32)


@kernel
def _tally(
    neighbors: np.ndarray, labels: np.ndarray, types_of: np.ndarray, seen: np.ndarray, out: np.ndarray
) -> None:
    """Count per label and type the neighbours of that type, and the cells that have any."""
    for cell in range(len(neighbors)):
        row = out[labels[cell]]
        for k in range(neighbors.shape[1]):
            label = labels[neighbors[cell, k]]
            for place in range(types_of.shape[1]):
                kind = types_of[label, place]
                row[kind, 0] += 1
                row[kind, 1] += seen[kind] != cell
                seen[kind] = cell


def _counts(
    xy: np.ndarray,
    labels: np.ndarray,
    members: np.ndarray,
    n_neighbors: int,
    n_perms: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, ...]:
    neighbors, n_types = _neighbors(xy, n_neighbors), len(members)
    # Per label the types that it is part of, filled up with a spare one.
    types_of = np.sort(np.where(members.T, np.arange(n_types), n_types))[
        :, : members.sum(axis=0).max()
    ].astype(np.uint32, order="C")
    labels, pooling = labels.astype(np.uint32), members.astype(float)

    def count(labellings: list[np.ndarray]) -> np.ndarray:
        tallies = np.zeros((len(labellings), members.shape[1], n_types + 1, 2))
        for labelling, out in zip(labellings, tallies, strict=True):
            _tally(neighbors, labelling, types_of, np.full(n_types + 1, -1), out)
        return np.asarray(pooling @ tallies[:, :, :-1, 0] / np.maximum(pooling @ tallies[:, :, :-1, 1], 1))

    real = count([labels])[0]
    total, above, below = np.zeros((3, *real.shape))
    step = int(np.clip(1_000_000 // max(len(labels), members.size), 1, 64))
    for start in range(0, n_perms, step):
        null = count([rng.permutation(labels) for _ in range(min(step, n_perms - start))])
        total, above, below = (
            total + null.sum(axis=0),
            above + (null >= real).sum(axis=0),
            below + (null <= real).sum(axis=0),
        )
    return real, total / n_perms, (above + 1) / (n_perms + 1), (below + 1) / (n_perms + 1)


def _distances(
    xy: np.ndarray, labels: np.ndarray, members: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    cells = [np.flatnonzero(member[labels]) for member in members]
    present = [index for index, rows in enumerate(cells) if len(rows)]
    nearest, chance = np.full((len(members), len(xy)), np.nan, np.float32), np.full(len(members), np.nan)
    orders = [rng.permutation(len(xy)) for _ in range(_CHANCE_DRAWS)]
    for b in present:
        tree, others = _tree(xy[cells[b]]), ~members[b][labels]
        nearest[b, others] = tree.query(xy[others])[0]
        nearest[b, cells[b]] = tree.query(tree.data, [2])[0][:, 0]
        size = min(len(cells[b]), len(xy) - 1)
        draws = [_tree(xy[order[:size]]).query(xy[order[size : size + _CHANCE_CELLS]])[0] for order in orders]
        chance[b] = np.median(draws)
    medians = np.full((len(members), len(members)), np.nan)
    for a in present:
        medians[a, present] = np.median(nearest[:, cells[a]][present], axis=1)
    # A cell that is of both types has one fewer to choose from.
    per_label = np.bincount(labels, minlength=members.shape[1])
    sizes = np.maximum(members @ per_label, 1)
    choices = sizes - (members * per_label) @ members.T / sizes[:, None]
    return medians, chance * np.sqrt(sizes / np.where(choices > 0, choices, np.nan))


def interactions(
    xy: np.ndarray, labels: np.ndarray, members: np.ndarray, n_neighbors: int, n_perms: int, seed: list[int]
) -> np.ndarray:
    """Return the fields of `Interactions` for one image, stacked. `members` is types x labels."""
    if len(xy) <= n_neighbors:
        return np.full((6, len(members), len(members)), np.nan)
    rng = np.random.default_rng(seed)
    result = np.array(
        [*_counts(xy, labels, members, n_neighbors, n_perms, rng), *_distances(xy, labels, members, rng)]
    )
    result[:, ~np.isfinite(result[4])] = np.nan
    return result
