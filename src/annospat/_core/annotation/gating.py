"""Hard gates: the user's fixed ones, and those that settle remainders and subtypes."""

import numpy as np

from .rules import Rules


def broken(rules: Rules, features: np.ndarray, gates: np.ndarray) -> np.ndarray:
    """Return types x cells: whether a marker is on the wrong side of its gate. A NaN gate breaks nothing."""
    known = np.isfinite(gates)
    above = (features[:, known] > gates[known].astype(np.float32)).T.astype(np.float32)

    def count_wrong(signs: np.ndarray) -> np.ndarray:
        gated = signs[:, known].astype(np.float32)
        return np.asarray((gated > 0).sum(axis=1, keepdims=True) - gated @ above)

    wrong = count_wrong(rules.signs) > 0
    failed = count_wrong(rules.any_signs) == np.count_nonzero(rules.any_signs, axis=1)[:, None]
    for clause, owner in zip(failed, rules.any_types, strict=True):
        wrong[owner] |= clause
    return wrong


def remainders(rules: Rules) -> np.ndarray:
    """Return the types with only negative markers, the one that states most first."""
    stated = rules.stated
    types = np.flatnonzero(rules.has_rule & ~(stated > 0).any(axis=1))
    return types[np.argsort(stated[types].sum(axis=1), kind="stable")]


def settle(
    probabilities: np.ndarray, rules: Rules, features: np.ndarray, gates: np.ndarray, found: np.ndarray
) -> None:
    """Pass on, in classes x cells, the chances of the classes that only stand for "none of the others".

    Unknown's goes whole to the first remainder that the cell fits, which leaves the other types exactly
    the cells that they would have without it. A parent's goes to the `found` subtypes that the cell fits.
    """
    types, parents = remainders(rules), np.unique(rules.parents[rules.parents >= 0])
    if not (len(types) or len(parents)) or np.isnan(gates).all():
        return
    fits = ~broken(rules, features, gates)
    for kind in types:
        probabilities[kind] += probabilities[-1] * fits[kind]
        probabilities[-1] *= ~fits[kind]
    for parent in parents:
        children = np.flatnonzero((rules.parents == parent) & (rules.lineage @ found))
        takers = fits[children].sum(axis=0, dtype=np.float32)
        probabilities[children] += fits[children] * (probabilities[parent] / np.maximum(takers, 1))
        probabilities[parent] *= takers == 0
