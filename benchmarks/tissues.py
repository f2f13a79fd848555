"""Simulated tissues with known types, in seven technologies, each with an imperfect marker list.

They have what makes real panels hard: spill-over, dim and partly positive types, failed stains, states,
differences between donors, and populations that aren't listed. Some are clean, so that what is plain stays
plain.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from .atlas import ORGANS
from .plans import family_plan, table_plan, textbook_plan
from .sets import Tissue

# Each technology's share of the tissues, and the mean and spread of its log background.
_TECHNOLOGIES = {
    "imc": (0.24, -3.0, 0.85),
    "mibi": (0.21, -5.0, 1.0),
    "codex": (0.17, -3.2, 0.95),
    "cycif": (0.1, -2.6, 0.8),
    "cytof": (0.13, -4.0, 0.9),
    "flow": (0.04, -4.0, 0.7),
    "plain": (0.11, -3.2, 0.7),
}
_SUSPENSIONS = ("cytof", "flow")


def _completed(plan, mess, rng):
    """Add cells with no marker, and proteins that are widespread, a state, in every cell or in none."""
    n = len(plan.level) + 1
    broad, states, constant, blank = rng.integers(0, [4, 10, 4, 4] if rng.random() < mess else [1, 2, 2, 3])
    place = np.append(plan.place, rng.choice(plan.place))
    widespread = (rng.random((place.max() + 1, broad)) < 0.55)[place] & (rng.random((n, broad)) < 0.8)
    level = [
        np.pad(plan.level, ((0, 1), (0, 0))),
        widespread * rng.lognormal(-0.2, 0.4, (n, broad)),
        (rng.random((n, states)) < rng.uniform(0.1, 1, states)) * rng.lognormal(-0.3, 0.4, (n, states)),
        rng.lognormal(0, 0.2, (n, constant)),
        np.zeros((n, blank)),
    ]
    share = [np.pad(plan.share, ((0, 1), (0, 0))), np.ones((n, broad)), rng.beta(0.7, 3, (n, states))]
    abundance = np.maximum(plan.abundance / plan.abundance.sum(), 0.003)
    abundance[rng.random(n - 1) < 0.03] = 0.0012
    if rng.random() < 0.08:
        abundance[(abundance * (plan.truth != "Unknown")).argmax()] *= np.exp(rng.uniform(1, 5.5))
    abundance = np.append(
        abundance, abundance.sum() * rng.choice([0, 0.01, 0.03, 0.11]) * rng.lognormal(0, 0.4)
    )
    if abundance.max() > 3:
        abundance[-1] = min(abundance[-1], 0.3)
    return replace(
        plan,
        level=np.hstack(level),
        share=np.hstack([*share, np.ones((n, constant + blank))]),
        abundance=abundance / abundance.sum(),
        place=place,
        truth=np.append(plan.truth, "Unknown"),
        reach=np.append(plan.reach, rng.uniform(0.2, 1, broad + states + constant + blank)),
    )


def _scatter(rng, spread, shape):
    return np.exp(np.float32(spread) * rng.standard_normal(shape, np.float32))


def _proteins(plan, populations, donors, mess, rng):
    """Return cells x markers. The largest population varies most between donors, as a tumour does."""
    shape, (n_populations, n_markers) = (len(populations), plan.level.shape[1]), plan.level.shape
    spread = np.full((n_populations, 1, 1), rng.uniform(0.05, 0.35) * mess)
    spread[plan.abundance.argmax()] = rng.uniform(0.1, 1.3) * mess**2
    by_donor = (n_populations, donors.max() + 1, n_markers)
    level = plan.level[:, None] * _scatter(rng, spread, by_donor) * np.exp(-(spread**2) / 2)
    level *= _scatter(rng, spread / 2, (*by_donor[:2], 1))
    # A protein that only some cells have goes by donor, and by a state of the cell that others share.
    leaning = rng.uniform(0, 1.5) * rng.standard_normal(by_donor)[populations, donors]
    leaning += rng.normal(0, rng.uniform(0.2, 1.2), (len(populations), 1)) + rng.standard_normal(
        shape, np.float32
    )
    on = np.tanh(0.8 * leaning / leaning.std()) < 2 * plan.share[populations] - 1
    x = level[populations, donors].astype(np.float32) * np.where(
        on, 1, np.float32(rng.uniform(0, 0.12) * mess)
    )
    x *= _scatter(rng, rng.uniform(0.4, 0.85) * mess**0.5 * rng.lognormal(0, 0.2, n_markers), shape)
    x *= _scatter(rng, rng.uniform(0.1, 0.45) * mess, (len(x), 1))
    # Sections cut through cells, and masks miss some of a stain.
    x *= np.exp((rng.random((len(x), 1)) < rng.uniform(0, 0.25) * mess**2) * -rng.exponential(1, (len(x), 1)))
    return x * np.where(rng.random(shape, np.float32) < rng.uniform(0, 0.12) * mess**2, 0.2, 1)


def _faded(plan, populations, donors, mess, rng):
    """Return a factor per cell: large populations have parts that have all but lost their markers."""
    shares = rng.beta(0.6, 3, len(plan.abundance)) * mess**3 * np.minimum(4 * plan.abundance, 1)
    by_donor = shares * rng.lognormal(-0.3, 0.8, (donors.max() + 1, len(shares)))
    faded = rng.random(len(donors)) < by_donor[donors, populations].clip(0, 0.8)
    return np.where(faded, rng.uniform(0.02, 0.25) * _scatter(rng, 0.7, len(donors)), 1)


def _spill(x, plan, populations, donors, mess, rng):
    """Set each donor's cells on a line, near their own kind, and mix each with its neighbours there."""
    n_places = plan.place.max() + 1
    home = rng.permutation(n_places)[plan.place] + rng.normal(0, 0.25, len(plan.place))
    position = home[populations] + rng.normal(0, rng.uniform(0.08, 0.5, len(home))[populations])
    roaming = rng.random(len(x)) < (rng.beta(1, 4, len(home)) * (plan.abundance < 0.15))[populations]
    order = np.lexsort((np.where(roaming, rng.permutation(position), position), donors))
    reach = (plan.reach * rng.lognormal(0, 0.3, x.shape[1])).astype(np.float32)
    strength, mixed = rng.uniform(0.04, 0.17) * mess**2, x[order]
    for offset in (-2, -1, 1, 2):
        fraction = rng.gamma(0.6, strength / 0.6, (len(x), 1)).clip(0, 0.7).astype(np.float32)
        gained = reach * _scatter(rng, 0.4, x.shape) * x[np.roll(order, offset)]
        mixed = mixed * (1 - 0.4 * fraction) + fraction * gained
    return mixed[np.argsort(order)]


def _standardized(x):
    return (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-9)


def _stained(x, plan, populations, donors, technology, mess, rng):
    """Add each antibody's background, which varies by population, donor and cell. A few antibodies fail."""
    n_markers = x.shape[1]
    background = rng.lognormal(*_TECHNOLOGIES[technology][1:], n_markers).clip(0, 0.45) * mess**0.7
    by_population = rng.lognormal(0, 0.22 * mess, plan.level.shape) * rng.lognormal(
        0, 0.25 * mess, (len(plan.level), 1)
    )
    background = background * by_population[populations] * _scatter(rng, rng.uniform(0.15, 0.4), x.shape)
    background *= _scatter(rng, rng.uniform(0.1, 0.45) * mess, (len(x), 1))
    x = x * np.where(rng.random(n_markers) < 0.06 * mess**2, rng.uniform(0, 0.25, n_markers), 1)
    # Or it marks only a few specks.
    x = x * np.where(
        rng.random(n_markers) < 0.03 * mess**2, rng.random((len(x), 1)) < rng.uniform(0.005, 0.1), 1
    )
    x = x + x @ ((rng.random((n_markers, n_markers)) < 0.5 / n_markers) * rng.uniform(0, 0.08 * mess))
    return (x + background) * _scatter(rng, 0.5 * rng.beta(1, 2) * mess, (donors.max() + 1, n_markers))[
        donors
    ]


def _measured(x, technology, mess, rng):
    n_markers = x.shape[1]
    if technology == "plain":
        noise = rng.standard_normal(x.shape) * rng.uniform(0.03, 0.16)
        steps = np.where(x > 0.3, rng.lognormal(0, 0.1, n_markers), 0) + noise
        forms = (
            x,
            x,
            np.sqrt(x) + noise,
            np.log(x),
            rng.poisson(x * rng.uniform(8, 60)),
            steps,
            np.exp(4 * steps),
        )
        return forms[rng.integers(len(forms))]
    if technology == "cytof":
        counts = rng.poisson(x * rng.lognormal(4.2, 0.8, n_markers))
        return np.arcsinh((counts - rng.random(x.shape) * rng.integers(2)) / 5)
    if technology == "flow":
        noise = rng.lognormal(-4, 0.6, n_markers)
        return np.arcsinh((x + noise * rng.standard_normal(x.shape)) / noise / rng.uniform(1, 3))
    if technology == "mibi":
        gain = rng.lognormal(rng.uniform(2.5, 5), 0.7, n_markers)
        x = (
            rng.poisson(np.maximum(x - rng.uniform(0.01, 0.12) * rng.lognormal(0, 0.5, n_markers), 0) * gain)
            / gain
        )
        x = np.arcsinh(
            x * _scatter(rng, 0.3, x.shape) * np.exp(rng.uniform(-1.5, 3) + rng.normal(0, 0.9, n_markers))
        )
        return _standardized(x) if rng.random() < 0.5 else x / (np.quantile(x, 0.999, axis=0) + 1e-9)
    if technology == "imc":
        gain = rng.lognormal(4, 0.8, n_markers)
        x = rng.poisson(x * gain) / gain * rng.lognormal(1.5, 1, n_markers) * _scatter(rng, 0.05, x.shape)
    elif technology == "cycif":
        glow = _scatter(rng, rng.uniform(0.05, 0.3), (len(x), 1)) * rng.lognormal(-2, 0.8, n_markers)
        x = (x + mess * glow + rng.lognormal(-2.5, 0.7, n_markers)) * rng.lognormal(8, 0.7, n_markers)
        # Some cells come off the slide, and are dark in all later cycles.
        lost = (rng.random((len(x), 1)) < rng.choice([0, 0.004, 0.02])) & (rng.random(n_markers) < 0.4)
        x = np.where(
            lost, rng.uniform(0.1, 0.6) * np.quantile(x, 0.05, axis=0) * _scatter(rng, 0.2, x.shape), x
        )
    else:
        subtracted = np.quantile(x, 0.2, axis=0) * rng.normal(rng.uniform(0, 1.4, n_markers), 0.3, x.shape)
        x = np.maximum(x - np.minimum(subtracted, 0.3), 0) * rng.lognormal(7, 1, n_markers)
    logged = np.arcsinh(x / np.median(x[x > 0]) * rng.uniform(0.3, 2))
    return [x, x, x, logged, _standardized(logged), _standardized(x)][rng.integers(6)]


def _by_clusters(x, truth, rng):
    """Give each cell the commonest type of its k-means cluster, as those who label by clusters do."""
    low, high = np.quantile(x, [0.01, 0.998], axis=0)
    t = np.arcsinh(rng.uniform(2, 10) * np.clip((x - low) / (high - low + 1e-9), 0, 1.2)).astype(np.float32)
    names, codes = np.unique(truth.astype(str), return_inverse=True)
    chances = np.bincount(codes)[codes] ** -0.6
    centers = t[rng.choice(len(t), 100, p=chances / chances.sum())]
    for _ in range(4):
        members = np.eye(100, dtype=np.float32)[
            (t @ centers.T - 0.5 * (centers**2).sum(axis=1)).argmax(axis=1)
        ]
        centers = members.T @ t / (members.sum(axis=0)[:, None] + 1e-9)
    # A cluster is named for what it looks like, so a rare type needs no majority.
    votes = members.T @ np.eye(len(names))[codes] * (np.bincount(codes) + 20) ** -rng.uniform(0.2, 0.8)
    votes[:, names == "Unknown"] *= rng.uniform(0.2, 1)
    return names[votes.argmax(axis=1)][members.argmax(axis=1)].astype(object)


def _by_gates(x, truth, markers, rng):
    """Label as those do who gate by hand: by a marker or two for each type, and rare types first."""
    names = [name for name in markers if (truth == name).sum() >= 5]
    inside = np.array([truth == name for name in names]).reshape(len(names), len(x))
    above = {}
    for marker in sorted({marker for name in names for marker in markers[name][0]}):
        order = np.argsort(-x[:, marker])
        meant = inside[[marker in markers[name][0] for name in names]].any(axis=0)[order]
        best = (np.cumsum(meant) / (np.arange(1, len(x) + 1) + meant.sum())).argmax()
        above[marker] = (
            x[:, marker] > x[order[min(int((best + 1) * rng.lognormal(0.15, 0.2)), len(x) - 1)], marker]
        )

    called = truth.copy() if rng.random() < 0.6 else np.full(len(x), "Unknown", object)
    for index in np.argsort(-inside.sum(axis=1) * rng.lognormal(0, 0.4, len(names))):
        gate, score = np.ones(len(x), bool), 0
        for _ in range(3):
            tried = [gate & passed for passed in map(above.get, markers[names[index]][0])]
            scores = [
                (passed & inside[index]).sum() / (passed.sum() + inside[index].sum()) for passed in tried
            ]
            if max(scores) > score:
                gate, score = tried[np.argmax(scores)], max(scores)
        called[gate if score > 0.17 else inside[index]] = names[index]
    return called


def random_tissue(seed, n_cells=7000):
    rng = np.random.default_rng(seed)
    technology = rng.choice(list(_TECHNOLOGIES), p=[share for share, _, _ in _TECHNOLOGIES.values()])
    apart = technology in _SUSPENSIONS
    mess = (
        rng.uniform(0.15, 0.55)
        if technology == "plain"
        else min(rng.uniform(0.5, 1.5), 0.85 if apart else 1.1)
    )
    kind = rng.choice(
        3, p=[0.15, 0.7, 0.15] if technology == "plain" else [0.6, 0.15, 0.25] if apart else [0.77, 0.2, 0.03]
    )
    organ = rng.choice([name for name in ORGANS if (name in ("blood", "marrow")) == apart])
    plan = textbook_plan(rng, mess, organ) if kind == 0 else (family_plan, table_plan)[kind - 1](rng, mess)
    listed = sorted({marker for has, _ in plan.markers.values() for marker in has})
    plan = _completed(plan, mess, rng)

    n_donors = rng.choice([1, 2, 5, 20, 40])
    makeup = plan.abundance * rng.lognormal(0, 0.6 * (n_donors > 1), (n_donors, len(plan.abundance)))
    donors, populations = np.divmod(
        rng.choice(makeup.size, n_cells, p=makeup.ravel() / makeup.sum()), makeup.shape[1]
    )
    x = _proteins(plan, populations, donors, mess, rng)
    if not apart:
        x[:, listed] *= _faded(plan, populations, donors, mess, rng)[:, None]
        x = _spill(x, plan, populations, donors, mess, rng)
    x = _measured(_stained(x, plan, populations, donors, technology, mess, rng), technology, mess, rng)

    truth = plan.truth[populations]
    method = rng.choice(["truth", "clusters", "gates"], p=[0.15, 0.45, 0.4]) if mess > 0.65 else "truth"
    if method == "gates":
        truth = _by_gates(x, truth, plan.markers, rng)
    elif method == "clusters":
        truth = _by_clusters(x[:, listed] if rng.random() < 0.6 else x, truth, rng)
    markers = {
        name: [f"m{m}" for m in has] + [f"m{m}-" for m in lacks]
        for name, (has, lacks) in plan.markers.items()
    }
    x = pd.DataFrame(x, dtype="float32").add_prefix("m")
    return Tissue(
        f"{technology} {organ if kind == 0 else 'random'} {seed}",
        x,
        markers,
        truth,
        sought=frozenset(markers),
    )
