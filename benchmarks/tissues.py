"""Random tissues with known types, in four technologies, each with an imperfect marker list.

They have what makes real panels hard: spill-over, dim and partly positive types, markers that other
types share without the list saying so, states, blank channels and populations that aren't listed.
One in three is clean, so that what is plain stays plain.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .sets import Tissue

_TECHNOLOGIES = ("imc", "mibi", "codex", "cytof")
_LOG_BACKGROUND = {"imc": (-2.5, 1.0), "mibi": (-5.5, 1.0), "codex": (-2.6, 1.1), "cytof": (-3.6, 0.8)}


@dataclass(frozen=True)
class _Type:
    inherited: list
    own: list
    lineage: int
    host: int = -1  # the type to whose markers it adds its own


def _family_tree(rng):
    supply = iter(range(1000))

    def fresh(count):
        return [next(supply) for _ in range(count)]

    types = []
    for lineage in range(rng.integers(3, 6)):
        size = rng.choice([1, 1, 2, 3, 5]) if lineage else rng.integers(4, 9)
        common, branch = fresh(rng.choice([1, 1, 2]) if size > 1 else 0), []
        for index in range(size):
            chance = rng.random()
            if index and chance < 0.15:
                host = types[-1]
                types.append(
                    _Type(host.inherited + host.own, fresh(rng.choice([1, 1, 2])), lineage, len(types) - 1)
                )
            elif size > 2 and chance < 0.45:
                branch = branch or fresh(1)
                types.append(_Type(common + branch, fresh(1), lineage))
            else:
                types.append(
                    _Type(common, fresh(rng.choice([1, 1, 2, 2, 3] if common else [1, 2, 2, 3, 4])), lineage)
                )
    if rng.random() < 0.4:
        # A true type with the markers of two others, as NKT cells have.
        first, second = types[0], types[rng.integers(1, len(types) - 1)]
        types.insert(-1, _Type(first.inherited, [first.own[0], second.own[0]], first.lineage, 0))
    return types, next(supply)


def _abundances(types, rng):
    """Return each type's share, then that of cells with no marker. The last type often dominates."""
    shares = rng.lognormal(0, 1.1, len(types))
    if rng.random() < 0.7:
        shares[-1] = shares.sum() * rng.uniform(0.3, 2)
    for index, kind in enumerate(types[:-1]):
        if kind.host >= 0:
            shares[index] = min(shares[index], shares[kind.host] * rng.uniform(0.1, 0.8))
    shares = np.append(shares, shares.sum() * rng.uniform(0, 0.15))
    shares = np.maximum(shares / shares.sum(), 0.004)
    return shares / shares.sum()


def _relatives_markers(types, kind):
    return {marker for other in types if other.lineage == kind.lineage for marker in other.own}


def _expression(types, lineages, n_defining, mess, rng):
    """Return classes x markers of the level, and of the share of cells that have it."""
    n = len(types) + 1
    level, share = np.zeros((n, n_defining)), np.ones((n, n_defining))
    for index, kind in enumerate(types):
        near = np.isin(np.arange(n_defining), list(_relatives_markers(types, kind)))
        for marker in np.flatnonzero(rng.random(n_defining) < mess**2 * np.where(near, 0.15, 0.035)):
            level[index, marker] = (
                np.exp(rng.uniform(-2, -0.5)) if rng.random() < 0.75 else rng.uniform(0.6, 1)
            )
            share[index, marker] = rng.uniform(0.3, 1)
        level[index, kind.inherited] = rng.lognormal(-0.15, 0.35, len(kind.inherited))
        level[index, kind.own], share[index, kind.inherited + kind.own] = 1, 1
        for marker in kind.own[1:]:
            chance = rng.random() / mess**2 if kind.host else 1
            share[index, marker] = rng.uniform(0.15, 0.8) if chance < 0.35 else float(chance > 0.42)
    broad, states, constant, blank = rng.integers([1, 0, 0, 0], [4, 8, 3, 5] if mess == 1 else 2)
    widespread = (rng.random((lineages.max() + 2, broad)) < 0.55)[lineages] & (rng.random((n, broad)) < 0.8)
    level = np.hstack(
        [
            level,
            widespread * rng.lognormal(-0.2, 0.4, (n, broad)),
            (rng.random((n, states)) < 0.5) * rng.lognormal(-0.3, 0.4, (n, states)),
            rng.lognormal(0, 0.2, (n, constant)),
            np.zeros((n, blank)),
        ]
    )
    share = np.hstack(
        [share, np.ones((n, broad)), rng.beta(0.7, 3, (n, states)), np.ones((n, constant + blank))]
    )
    return level, share


def _proteins(classes, level, share, mess, rng):
    n_cells, (n_classes, n_markers) = len(classes), level.shape
    donors = rng.normal(0, rng.uniform(0.05, 0.3), (n_classes, rng.integers(2, 12), n_markers))
    donors[-2] *= rng.uniform(1, 6)
    log = donors[classes, rng.integers(donors.shape[1], size=n_cells)] - donors.var(axis=1)[classes] / 2
    log += rng.normal(0, rng.uniform(0.45, 0.9) * rng.lognormal(0, 0.2, n_markers), log.shape)
    log += rng.normal(0, rng.uniform(0.1, 0.45), (n_cells, 1))
    log -= (rng.random((n_cells, 1)) < rng.uniform(0, 0.2)) * rng.exponential(1, (n_cells, 1))
    log -= (rng.random(log.shape) < rng.uniform(0, 0.12)) * 1.6
    return level[classes] * (rng.random(log.shape) < share[classes]) * np.exp(log * mess**0.5)


def _spill(x, classes, lineages, rng):
    """Return what three neighbours add. Relatives sit together, and cells of one type most of all."""
    affinity = rng.lognormal(0, 0.8, (len(lineages),) * 2)
    affinity = (affinity + affinity.T) * np.where(lineages[:, None] == lineages, 3, 1)
    affinity += np.eye(len(lineages)) * rng.uniform(5, 25)
    strength, added = rng.uniform(0.06, 0.3), np.zeros_like(x)
    for index, row in enumerate(affinity):
        cells = np.flatnonzero(classes == index)
        for neighbors in rng.choice(len(x), (3, len(cells)), p=row[classes] / row[classes].sum()):
            fraction = rng.gamma(0.7, strength / 0.7, (len(cells), 1)).clip(0, 0.8)
            added[cells] += 0.7 * fraction * rng.lognormal(0, 0.4, (len(cells), x.shape[1])) * x[neighbors]
    return added


def _standardized(x):
    return (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-9)


def _measure(x, classes, technology, rng):
    n_cells, n_markers = x.shape
    background = rng.lognormal(*_LOG_BACKGROUND[technology], n_markers).clip(0, 0.35)
    by_class = rng.lognormal(0, 0.25, (classes.max() + 1, n_markers))[classes]
    x = x + background * by_class * rng.lognormal(0, 0.3, (n_cells, 1)) * rng.lognormal(0, 0.3, x.shape)
    if technology == "cytof":
        counts = rng.poisson(x * rng.lognormal(4, 0.8, n_markers))
        return np.arcsinh((counts - rng.random(x.shape) * rng.integers(2)) / 5)
    if technology == "mibi":
        gain = rng.lognormal(2.3, 0.7, n_markers)
        x = rng.poisson(np.maximum(x - rng.uniform(0.02, 0.15), 0) * gain) / gain
        x = np.arcsinh(x * rng.lognormal(0, 0.3, x.shape) * np.exp(rng.uniform(-1.5, 2.5)))
        return _standardized(x) if rng.random() < 0.5 else x / (np.quantile(x, 0.999, axis=0) + 1e-9)
    if technology == "imc":
        gain = rng.lognormal(3.7, 0.7, n_markers)
        x = rng.poisson(x * gain) / gain * rng.lognormal(1.5, 1, n_markers) * rng.lognormal(0, 0.05, x.shape)
    else:
        x = x - background * rng.normal(rng.uniform(0, 1.2, n_markers), 0.3, x.shape)
        x = np.maximum(x, 0) * rng.lognormal(7, 1, n_markers)
    return (
        _standardized(np.arcsinh(x / np.median(x[x > 0]) * rng.uniform(0.3, 2))) if rng.random() < 0.3 else x
    )


def _marker_list(types, level, n_defining, rng):
    markers, negatives = {}, rng.choice([0, 0, 0.05, 0.3, 2])
    for index, kind in enumerate(types):
        if rng.random() < 0.1 and index < len(types) - 1:
            continue
        has = [marker for marker in kind.inherited if rng.random() < 0.85] + kind.own
        has += [m for m in range(n_defining, n_defining + 1) if level[index, m] > 0.7 and rng.random() < 0.25]
        near = _relatives_markers(types, kind)
        lacks = {other.own[0] for other in types if other.host == index and rng.random() < 0.6}
        for marker in np.flatnonzero(level[index, :n_defining] == 0):
            if rng.random() < negatives * (2 if marker in near else 0.5):
                lacks.add(marker)
        markers[f"type {index}"] = [f"m{m}" for m in has] + [f"m{m}-" for m in sorted(lacks - set(has))]
    return markers


def random_tissue(seed, n_cells=7000):
    rng = np.random.default_rng(seed)
    technology = _TECHNOLOGIES[seed % len(_TECHNOLOGIES)]
    mess = 0.5 if seed % 3 == 0 else 1
    types, n_defining = _family_tree(rng)
    lineages = np.array([kind.lineage for kind in types] + [-1])
    level, share = _expression(types, lineages, n_defining, mess, rng)
    classes = rng.choice(len(level), n_cells, p=_abundances(types, rng))
    x = _proteins(classes, level, share, mess, rng)
    if technology != "cytof":
        x += mess**2 * _spill(x, classes, lineages, rng)
    x = pd.DataFrame(_measure(x, classes, technology, rng), dtype="float32").add_prefix("m")
    markers = _marker_list(types, level, n_defining, rng)
    names = [f"type {index}" for index in range(len(level))]
    truth = np.array([name if name in markers else "Unknown" for name in names], object)[classes]
    return Tissue(f"random {technology} {seed}", x, markers, truth)
