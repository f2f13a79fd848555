"""What a simulated tissue is made of: its populations, their proteins, and the list that a user writes."""

from dataclasses import dataclass

import numpy as np

from .atlas import NUCLEAR, ORGANS, POPULATIONS


@dataclass(frozen=True)
class Plan:
    """Populations, and the marker list.

    Attributes
    ----------
    level, share
        Populations x markers: how bright the marker is, and in what share of the cells.
    abundance, place, truth
        Per population: its size, its neighbourhood, and its listed type or "Unknown".
    reach
        Per marker, how much of it spills into neighbouring cells.
    markers
        Each listed type's positive and negative markers, as column numbers.
    """

    level: np.ndarray
    share: np.ndarray
    abundance: np.ndarray
    place: np.ndarray
    truth: np.ndarray
    reach: np.ndarray
    markers: dict


def _ancestry(name):
    return [name, *_ancestry(POPULATIONS[name].parent)] if name else []


def textbook_plan(rng, mess, organ):
    """Draw from an organ's populations, with a panel and a list that cover most of them."""
    members = [member for member in ORGANS[organ] if rng.random() < (0.92 if member[2] > 5 else 0.62)]
    places, names, usual = (np.array(column) for column in zip(*members, strict=True))
    abundance = usual * rng.lognormal(0, 0.75, len(names)) * rng.lognormal(0, 0.7, 9)[places]
    coarse = rng.choice([0, 0.1, 0.5], p=[0.5, 0.35, 0.15])
    # Users list the populations that matter most, and seldom one that is only what its kinds leave over.
    chances = np.where(np.isin(names, ["T", "Immune", "Presenting"]), 0.15, np.where(usual > 7, 0.97, 0.82))
    wanted = {str(name) for name in names[rng.random(len(names)) < chances]}
    for parent in ("T", "Myeloid", "Endocrine", "Stromal", "Immune"):
        inside = {name for name in wanted if parent in _ancestry(name)}
        if inside and rng.random() < coarse * (0.3 if parent == "Immune" else 1):
            wanted = (wanted - inside) | {parent}
    wanted |= {str(name) for name in rng.choice(list(POPULATIONS), rng.poisson(0.5)) if name not in names}
    wanted -= {name for name in sorted(wanted) if len(_ancestry(name)) > 3 and rng.random() < 0.3}

    known = sorted({protein for name in [*names, *wanted] for protein in POPULATIONS[name].levels})
    listed = {protein for name in wanted for protein in POPULATIONS[name].positives}
    rich, keys = rng.beta(1, 2), {POPULATIONS[name].positives[0] for name in wanted} | {"CD3"}
    chances = [
        1 if p in keys else 0.9 if p == "CD45" else 0.5 + rich / 2 if p in listed else rich * 0.7
        for p in known
    ]
    panel = [protein for protein, chance in zip(known, chances, strict=True) if rng.random() < chance]

    level = np.array([[POPULATIONS[name].levels.get(p, 0) for p in panel] for name in names], float)
    partial = np.array([[p in POPULATIONS[name].partial for p in panel] for name in names])
    share = np.where(partial, rng.beta(1.1 / mess, 1.3, level.shape), 1)
    # Textbooks promise more than tissues keep: a marker that is listed second may be on in few cells.
    patchy = ~np.isin(panel, [*keys, "CD45"]) & (rng.random(len(panel)) < 0.2 * mess**2)
    share = share * np.where(patchy, rng.uniform(0.03, 0.6, len(panel)), 1)
    # Antibodies differ in how much of a faint population they show.
    level = level ** rng.lognormal(0.25 - np.log(mess), 0.3, len(panel)) * rng.lognormal(
        0, 0.3 * mess, level.shape
    )

    markers, negatives, length = {}, rng.choice([0, 0.3, 0.6, 1]), rng.choice([0.3, 0.7, 0.9, 1])
    for name in sorted(wanted):
        key, *others = POPULATIONS[name].positives
        has = [key, *(p for p in others if p in panel and rng.random() < length)]
        if POPULATIONS[name].parent and key not in ("CD4", "CD8", "FOXP3") and len(has) == 1:
            has += [
                p for p in others[:1] if p in panel and key in POPULATIONS[POPULATIONS[name].parent].levels
            ]
        lacks = [p for p in POPULATIONS[name].negatives if p in panel and rng.random() < negatives]
        rule = sorted(map(panel.index, has)), [panel.index(p) for p in lacks]
        if all(rule[0] != other[0] for other in markers.values()):
            markers[name] = rule
    truth = [
        next((kin for kin in _ancestry(name) if kin in markers and _shows(row, markers[kin])), "Unknown")
        for name, row in zip(names, level * share, strict=True)
    ]
    # Those who label cells put a population that they didn't look for with a type whose marker it shows.
    for index, row in enumerate(level * share):
        shown = {
            name: row[panel.index(POPULATIONS[name].positives[0])] * (row[has] > 0.1).mean()
            for name, (has, lacks) in markers.items()
            if not (row[lacks] > 0.2).any()
        }
        if truth[index] == "Unknown" and max(shown.values(), default=0) > rng.uniform(0.25, 0.7):
            truth[index] = max(shown, key=shown.get)
    reach = np.where(np.isin(panel, list(NUCLEAR)), 0.25, 1)
    return Plan(level, share, abundance, places, np.array(truth, object), reach, markers)


def _shows(levels, rule):
    has, lacks = rule
    return levels[has].max() > 0.12 and (levels[has] > 0.02).mean() > 0.5 and not (levels[lacks] > 0.5).any()


@dataclass(frozen=True)
class _Type:
    inherited: list
    own: list
    lineage: int
    host: int = -1  # the type to whose markers it adds its own


def _family_tree(rng, small):
    supply = iter(range(1000))

    def fresh(count):
        return [next(supply) for _ in range(count)]

    types = []
    for lineage in range(rng.integers(1, 5) if small else rng.integers(3, 7)):
        size = (
            rng.choice([1, 1, 2, 3] if lineage else [2, 2, 3, 4])
            if small
            else rng.choice([1, 1, 2, 3, 5])
            if lineage
            else rng.integers(4, 9)
        )
        common, branch = fresh(rng.choice([1, 1, 1, 2, 2, 6]) if size > 1 else 0), []
        for index in range(size):
            chance = rng.random()
            if index and chance < 0.2:
                host = types[-1]
                types.append(
                    _Type(host.inherited + host.own, fresh(rng.choice([1, 1, 2])), lineage, len(types) - 1)
                )
            elif size > 2 and chance < 0.45:
                branch = branch or fresh(1)
                types.append(_Type(common + branch, fresh(1), lineage))
            else:
                types.append(
                    _Type(common, fresh(rng.choice([1, 1, 2, 3] if common else [1, 1, 2, 2, 3, 4])), lineage)
                )
    if len(types) > 3 and rng.random() < 0.3:
        # A true type with the markers of two others, as NKT cells have.
        first, second = types[0], types[rng.integers(1, len(types) - 1)]
        types.append(_Type(first.inherited, sorted({first.own[0], second.own[0]}), first.lineage, 0))
    return types, next(supply)


def family_plan(rng, mess):
    """Draw lineages at random, with markers that other types share without the list saying so."""
    types, n_markers = _family_tree(rng, small=rng.random() < (0.5 if mess < 0.5 else 0.1))
    level, share = np.zeros((len(types), n_markers)), np.ones((len(types), n_markers))
    markers, negatives = {}, rng.choice([0, 0, 0.05, 0.3, 2])
    for index, kind in enumerate(types):
        near = np.isin(
            np.arange(n_markers), [m for other in types if other.lineage == kind.lineage for m in other.own]
        )
        for marker in np.flatnonzero(rng.random(n_markers) < mess**2 * np.where(near, 0.15, 0.035)):
            level[index, marker] = (
                np.exp(rng.uniform(-2, -0.5)) if rng.random() < 0.75 else rng.uniform(0.6, 1)
            )
            share[index, marker] = rng.uniform(0.3, 1)
        level[index, kind.inherited] = rng.lognormal(-0.15 * mess, 0.35 * mess, len(kind.inherited))
        level[index, kind.own], share[index, kind.inherited + kind.own] = 1, 1
        for marker in kind.own[1:]:
            chance = rng.random() / mess**2 if kind.host else 1
            share[index, marker] = rng.uniform(0.15, 0.8) if chance < 0.35 else float(chance > 0.42)
        lacks = {other.own[0] for other in types if other.host == index and rng.random() < 0.6}
        lacks |= set(
            np.flatnonzero((level[index] == 0) & (rng.random(n_markers) < negatives * np.where(near, 2, 0.5)))
        )
        has = [marker for marker in kind.inherited if rng.random() < 0.9] + kind.own
        if (rng.random() < 0.93 or not markers) and all(
            set(has) != set(rule[0]) for rule in markers.values()
        ):
            markers[f"type {index}"] = has, sorted(lacks - set(has))
    abundance = rng.lognormal(0, rng.choice([0.3, 1.1, 1.1]), len(types))
    if rng.random() < 0.5:
        abundance[rng.integers(len(types))] = abundance.sum() * rng.uniform(0.3, 2)
    hosts = [f"type {index if f'type {index}' in markers else kind.host}" for index, kind in enumerate(types)]
    truth = [
        name if name in markers and _shows(row, markers[name]) else "Unknown"
        for name, row in zip(hosts, level, strict=True)
    ]
    places = np.array([kind.lineage for kind in types])
    return Plan(level, share, abundance, places, np.array(truth, object), np.ones(n_markers), markers)


def table_plan(rng, mess):
    """Draw types by splitting on one marker at a time, as gates do, and list most of their markers' signs."""
    n_markers, n_types = rng.integers(8, 32), rng.integers(5, 30)
    rows, decisive = [rng.random(n_markers) < 0.15], [np.zeros(n_markers, bool)]
    while len(rows) < n_types:
        index = rng.integers(len(rows))
        marker = rng.choice(np.flatnonzero(~decisive[index])) if not decisive[index].all() else 0
        row = np.where(
            ~decisive[index] & (rng.random(n_markers) < 0.25), rng.random(n_markers) < 0.25, rows[index]
        )
        row[marker], decisive[index] = (
            ~rows[index][marker],
            decisive[index] | (np.arange(n_markers) == marker),
        )
        rows, decisive = [*rows, row], [*decisive, decisive[index]]
    on = np.array(rows)
    stated = np.array(decisive) | (
        rng.random(on.shape) < np.where(on, rng.uniform(0.3, 1), rng.uniform(0, 1))
    )
    rules = [
        (tuple(np.flatnonzero(row & said)), tuple(np.flatnonzero(~row & said)))
        for row, said in zip(on, stated, strict=True)
    ]
    markers = {f"type {rules.index(rule)}": tuple(map(list, rule)) for rule in rules if rule[0]}
    truth = np.array([f"type {rules.index(rule)}" if rule[0] else "Unknown" for rule in rules], object)
    level = on * rng.lognormal(0, 0.45 * mess**0.5, on.shape)
    places = rng.integers(3, size=len(on))
    return Plan(
        level, np.ones(on.shape), rng.lognormal(0, 1.2, len(on)), places, truth, np.ones(n_markers), markers
    )
