import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import annospat as asp
from annospat._core.annotation import kmeans
from annospat.io.markers import as_markers


def unit_log(raw):
    logged = np.log1p(np.asarray(raw, float))
    return logged / np.linalg.norm(logged, axis=1, keepdims=True)


def as_in_the_paper(x, signs, q_high, q_max, q_low, n_iter, zero_is_low):
    """Equations 2 to 5 and Algorithm 1, one cell at a time."""
    cells, unknown = range(len(x)), len(signs)
    plus = [[m for m, sign in enumerate(row) if sign > 0] for row in signs]
    minus = [[m for m, sign in enumerate(row) if sign < 0] for row in signs]
    highest = [max(column) for column in zip(*x, strict=True)]
    abundance = [
        sum(cell[m] / highest[m] for cell in x for m in markers) / max(len(markers), 1) for markers in plus
    ]

    seeds, low_for_all = {}, set(cells)
    for c in sorted(range(unknown), key=lambda c: -abundance[c]):
        score = [
            math.prod(cell[m] for m in plus[c]) * math.prod(highest[m] - cell[m] for m in minus[c])
            for cell in x
        ]
        high, top, low = (np.percentile(score, q) for q in (q_high[c], q_max, q_low))
        seeds |= {i: c for i in cells if high < score[i] < top}
        low_for_all &= {i for i in cells if score[i] < low or (zero_is_low and score[i] == 0)}
    seeds = dict.fromkeys(low_for_all, unknown) | seeds

    def means(labels):
        classes = sorted(set(labels.values()))
        return {k: np.mean([x[i] for i in labels if labels[i] == k], axis=0).tolist() for k in classes}

    centroids = means(seeds)
    for _ in range(n_iter):
        labels = {i: min(centroids, key=lambda k: math.dist(x[i], centroids[k])) for i in cells} | seeds
        centroids = means(labels)
    return [seeds.get(i, kmeans.FREE) for i in cells], centroids, [labels[i] for i in cells]


def assert_as_in_the_paper(x, rules, q_high, q_max=99.999, q_low=70, n_iter=8, zero_is_low=False, **keywords):
    result = kmeans.fit(x, rules, q_high=q_high, q_max=q_max, q_low=q_low, n_iter=n_iter, **keywords)
    q_high = np.broadcast_to(q_high, len(rules.types))
    seeds, centroids, labels = as_in_the_paper(
        x.tolist(), rules.signs, q_high, q_max, q_low, n_iter, zero_is_low
    )
    np.testing.assert_array_equal(result.seeds, seeds)
    np.testing.assert_array_equal(result.labels, labels)
    for k, centroid in enumerate(result.centroids):
        np.testing.assert_allclose(centroid, centroids.get(k, np.nan), rtol=1e-10)
    return result


@pytest.fixture(scope="module")
def tissue():
    adata = asp.datasets.pancreas(2500, 1, without="NK")
    return unit_log(adata.X), adata.var_names, adata.obs["true_type"].to_numpy(object)


def test_it_equals_the_papers_equations(tissue):
    x, panel, truth = tissue
    markers = {name: listed for name, listed in asp.datasets.pancreas_markers().items() if name in truth}
    q_high = [100 - 50 * np.mean(truth == name) for name in markers]
    result = assert_as_in_the_paper(x, as_markers(markers).match(panel), q_high)
    assert set(result.seeds) == set(range(-1, len(markers) + 1))


def test_it_equals_the_papers_equations_on_a_real_pancreas(shared):
    import pandas as pd

    folder = shared / "data" / "damond_pancreas_imc"
    table = pd.read_csv(folder / "cells.csv.gz").iloc[::3]
    raw = table.iloc[:, table.columns.get_loc("label") + 1 :]
    assert_as_in_the_paper(unit_log(raw), as_markers(folder / "markers.yml").match(raw), 95, min_effect=None)


@given(st.integers(0, 1000), st.floats(75, 95), st.sampled_from([99, 100]), st.floats(10, 75))
def test_it_equals_the_papers_equations_on_noise(seed, q_high, q_max, q_low):
    rng = np.random.default_rng(seed)
    x = unit_log(rng.exponential(3, (120, 5)) * (rng.random((120, 5)) < [1, 1, 0.9, 0.7, 0.5]))
    rules = as_markers({"A": ["a", "b"], "B": ["b", "c-"], "C": ["d"], "D": ["a-", "e-"]}).match("abcde")
    assert_as_in_the_paper(x, rules, q_high, q_max, q_low, n_iter=4, zero_is_low=True, min_effect=None)


def test_an_absent_type_gets_no_cells_and_the_others_keep_theirs(tissue):
    x, panel, _ = tissue
    rules = as_markers(asp.datasets.pancreas_markers()).match(panel)
    paper, ours = (kmeans.fit(x, rules, q_high=99.5, min_effect=effect) for effect in (None, 0.5))
    nk = paper.labels == rules.types.index("NK")
    assert nk.sum() >= 5
    assert (ours.labels[nk] == len(rules.types)).all()
    np.testing.assert_array_equal(ours.labels[~nk], paper.labels[~nk])


def test_an_empty_class_does_not_shift_the_others(tissue):
    x, panel, truth = tissue
    x = x * (panel != "GZMB")
    rules = as_markers({"Acinar": ["AMY2A"], "Blank": ["GZMB"], "Beta": ["INS"]}).match(panel)
    result = kmeans.fit(x, rules)
    assert 1 not in result.labels
    assert np.mean(result.labels[truth == "Beta"] == 2) > 0.9


def test_unknown_has_seeds_where_most_cells_score_zero():
    x = np.zeros((100, 3))
    x[:10, 0], x[10:20, 1], x[20:, 2] = np.linspace(0.9, 1, 10), np.linspace(0.9, 1, 10), 1
    labels = kmeans.fit(x, as_markers({"A": ["a"], "B": ["b"]}).match("abc"), q_high=95).labels
    assert labels.tolist() == [0] * 10 + [1] * 10 + [2] * 80


def test_an_either_or_clause_scores_by_its_higher_marker():
    rules = as_markers({"A": ["a", {"any": ["b", "c"]}]}).match("abc")
    np.testing.assert_allclose(kmeans.marker_scores(np.array([[2.0, 3, 1], [2, 0, 5]]), rules), [[6, 10]])


@given(st.lists(st.integers(1, 7), min_size=1, max_size=4), st.integers(0, 100))
def test_half_of_each_conditions_images_are_picked_whole(sizes, seed):
    rng = np.random.default_rng(seed)
    condition_of = np.repeat(np.arange(len(sizes)), sizes)
    images = rng.permutation(np.repeat(np.arange(sum(sizes)), 3)).astype(np.int8)
    picked = images[kmeans.training_cells(images, condition_of[images].astype(np.int8), rng)]
    assert set(np.bincount(picked)) <= {0, 3}
    assert np.bincount(condition_of[np.unique(picked)]).tolist() == [math.ceil(n / 2) for n in sizes]
