import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from annospat._core.annotation.decisions import STATUSES, decide, labels_by_level
from annospat._core.annotation.gating import broken
from annospat._core.annotation.rules import Rules
from annospat.io.markers import as_markers

TREE = {"T": {"markers": ["CD3"], "subtypes": {"CD4 T": ["CD4"], "CD8 T": ["CD8"]}}, "B": ["CD20"]}
RULES = as_markers(TREE).match(["CD3", "CD4", "CD8", "CD20"])
NAMES = [*RULES.types, "Unknown"]


@pytest.mark.parametrize(
    ("probabilities", "least", "expected"),
    [
        ([0.05, 0.8, 0.05, 0.05, 0.05], 0, ("CD4 T", 0.8, "assigned")),
        ([0.0, 0.32, 0.28, 0.4, 0.0], 0, ("T", 0.6, "assigned")),
        ([0.1, 0.6, 0.2, 0.1, 0.0], 0.7, ("T", 0.9, "assigned")),
        ([0.7, 0.1, 0.1, 0.1, 0.0], 0, ("T", 0.9, "assigned")),
        ([0.0, 0.3, 0.25, 0.45, 0.0], 0.7, ("Unknown", 0.55, "ambiguous")),
        ([0.0, 0.1, 0.0, 0.1, 0.8], 0.7, ("Unknown", 0.8, "other")),
    ],
)
def test_worked_by_hand(probabilities, least, expected):
    [label], [confidence], [status] = decide(np.array([probabilities]), RULES, least)
    assert (NAMES[label], pytest.approx(confidence), STATUSES[status]) == expected


def test_levels_name_the_ancestors():
    assert [[NAMES[index] for index in level] for level in labels_by_level(RULES)] == [
        ["T", "T", "T", "B", "Unknown"]
    ]


@given(st.integers(0, 10_000))
def test_gates_equal_a_loop_over_cells(seed):
    rng = np.random.default_rng(seed)
    signs = rng.integers(-1, 2, (4, 5)).astype(np.int8)
    clauses = (rng.permuted(np.tile([1, 1, 0, 0, 0], (2, 1)), axis=1) * [[1], [-1]]).astype(np.int8)
    rules = Rules(tuple("abcd"), tuple("vwxyz"), np.full(4, -1), signs, clauses, rng.integers(4, size=2))
    features, gates = rng.random((20, 5)).astype(np.float32), np.where(rng.random(5) < 0.7, 0.5, np.nan)

    def wrong(cell, row):
        return [not np.isnan(gates[m]) and (cell[m] > gates[m]) != (row[m] > 0) for m in np.flatnonzero(row)]

    expected = [
        [
            any(wrong(cell, signs[kind]))
            or any(all(wrong(cell, row)) for row in clauses[rules.any_types == kind])
            for cell in features
        ]
        for kind in range(4)
    ]
    assert broken(rules, features, gates).tolist() == expected
