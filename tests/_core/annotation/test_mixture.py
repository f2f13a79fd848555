import numpy as np
import pytest

from annospat._core.annotation.evidence import Evidence
from annospat._core.annotation.layers import fitted_layers, softmax
from annospat._core.annotation.levels import measure
from annospat._core.annotation.mixture import mixture_steps
from annospat._core.annotation.profiles import Profiles
from annospat._core.annotation.stains import KNOTS, Stains

SIGNS = np.array([[1, 1, 0, 0, 0, 0], [1, -1, 0, 0, 0, 0], [0, 0, 1, 1, 0, 0]], np.int8)


def cells(seed, n_cells=900):
    """Return distances, counts and descriptors for the three types and an unlisted population."""
    rng = np.random.default_rng(seed)
    bright = np.vstack([SIGNS > 0, np.eye(6, dtype=bool)[4]])[rng.integers(4, size=n_cells)].T
    d = rng.normal(np.where(bright, 0.4, -0.3), 0.15)
    return d, rng.uniform(1, 4, n_cells), rng.normal(0, 0.3, (6, 9))


def last_step(d, counts, descriptors, signs):
    evidence = Evidence(Stains.of(d, counts, descriptors), signs, np.zeros(len(d), bool))
    return list(mixture_steps(evidence, fitted_layers()))[-1]


def tents(values):
    """Return knots x cells: each cell shared between the two knots around it."""
    return np.array([np.interp(values, KNOTS, row) for row in np.eye(len(KNOTS))])


@pytest.mark.parametrize("seed", range(3))
def test_sums_over_hinges_equal_brute_force(seed):
    d, counts, descriptors = cells(seed)
    stains, shares = Stains.of(d, counts, descriptors), counts / counts.sum()
    d = d.clip(KNOTS[0], KNOTS[-1])
    np.testing.assert_allclose(stains.histograms, [tents(row) @ shares for row in d], atol=2e-5)
    np.testing.assert_allclose(stains.covariance, np.cov(d, aweights=shares, bias=True), atol=1e-6)
    raised = tents(d[0]) @ (shares * (d[1] - d[1] @ shares)) / (tents(d[0]) @ shares + 1.5e-3)
    np.testing.assert_allclose(stains.companions[: len(KNOTS), 1], raised, atol=1e-3)

    evidence = Evidence(stains, SIGNS, np.zeros(6, bool))
    members = softmax(4 * evidence.seeds)
    profiles = Profiles(evidence, members, exclusive=True)
    expected = [[tents(row) @ (shares * own) for row in d] for own in members]
    np.testing.assert_allclose(profiles.counts, expected, atol=2e-5)
    within = sum(own @ shares * np.cov(d, aweights=own * shares, bias=True) for own in members)
    np.testing.assert_allclose(profiles.covariance, within, atol=2e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_markers_and_types_does_not_matter(seed):
    d, counts, descriptors = cells(seed)
    rng = np.random.default_rng(seed)
    markers, types = rng.permutation(6), np.array([2, 0, 1])
    plain = last_step(d, counts, descriptors, SIGNS)
    mixed = last_step(d[markers], counts, descriptors[markers], SIGNS[types][:, markers])
    np.testing.assert_allclose(softmax(mixed.logits)[:3], softmax(plain.logits)[types], atol=2e-3)
    np.testing.assert_allclose(mixed.absence, plain.absence[types], atol=2e-3)


def test_a_count_of_two_is_the_cell_twice():
    d, _, descriptors = cells(0)
    counts = 1 + (np.arange(d.shape[1]) < 300)
    weighted = last_step(d, counts, descriptors, SIGNS)
    repeated = last_step(np.hstack([d, d[:, :300]]), np.ones(1200), descriptors, SIGNS)
    np.testing.assert_allclose(softmax(repeated.logits)[:, :900], softmax(weighted.logits), atol=2e-3)


def test_a_denoised_marker_that_nearly_all_cells_have_keeps_its_background_at_zero():
    rng = np.random.default_rng(0)
    t = (rng.random((8, 20_000)) < 0.05) * rng.uniform(0.1, 1, (8, 20_000))
    t[0] = (rng.random(20_000) < 0.995) * rng.normal(0.8, 0.1, 20_000)
    levels = measure(t.astype(np.float32))
    assert levels.dim[0] == 0
    assert np.mean(levels.scaled(t)[0] > levels.gates[0]) > 0.97
