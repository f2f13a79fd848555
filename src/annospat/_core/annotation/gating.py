"""Hard gates: the user's fixed ones, and those that give a remainder type its cells."""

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


def hand_to_remainders(
    probabilities: np.ndarray, rules: Rules, features: np.ndarray, gates: np.ndarray
) -> None:
    """Move each cell's chance of Unknown to the first remainder that it fits, in classes x cells.

    Moved whole, it leaves the other types exactly the cells that they would have without the remainder.
    """
    types = remainders(rules)
    if len(types) and np.isfinite(gates).any():
        fits = ~broken(rules, features, gates)
        for kind in types:
            probabilities[kind] += probabilities[-1] * fits[kind]
            probabilities[-1] *= ~fits[kind]
