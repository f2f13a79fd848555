import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from annospat._core.annotation import astir
from annospat.io.markers import as_markers

PANEL = list("abcdef")
RULES = as_markers({"A": ["a", "b"], "B": ["b", "c", "d"], "C": ["e"]}).match(PANEL)
MARKS = np.vstack([RULES.signs > 0, np.zeros(6, bool)])
SHARES, SIGMA, R = [0.4, 0.3, 0.1, 0.2], 0.5, 0.7


def covariance(sigma, r):
    return np.outer(sigma, sigma) * np.where(np.eye(len(r), dtype=bool), 1, np.outer(r, r))


def draw(n=6000, gains=1.0, seed=0):
    """Cells from the model itself: a baseline of 2, doubled on a type's markers."""
    rng = np.random.default_rng(seed)
    classes = rng.choice(4, n, p=SHARES)
    noise = [rng.multivariate_normal(np.zeros(6), covariance(np.full(6, SIGMA), R * m), n) for m in MARKS]
    return np.maximum((2.0 + 2 * MARKS[classes]) * gains + np.array(noise)[classes, np.arange(n)], 0), classes


def fit(y, rules=RULES, **keywords):
    return astir.fit(y, rules, rng=np.random.default_rng(0), **keywords)


def test_it_recovers_the_parameters_that_made_the_cells():
    y, classes = draw()
    result = fit(y, tolerance=1e-6)
    model, spread = result.model, y.std(axis=0)[:5]
    np.testing.assert_allclose(model.means * spread, 2 + 2 * MARKS[:, :5], atol=0.06)
    np.testing.assert_allclose(model.sigma * spread, SIGMA, atol=0.02)
    np.testing.assert_allclose(model.shares, SHARES, atol=0.02)
    np.testing.assert_allclose([model.r[0, :2].prod(), *model.r[1, 1:4]], [R * R, R, R, R], atol=0.05)
    assert np.mean(result.probabilities.argmax(axis=1) == classes) > 0.98


@pytest.mark.parametrize("n_covariates", [0, 2])
def test_the_posterior_equals_that_from_full_covariance_matrices(n_covariates):
    design = np.random.default_rng(1).normal(size=(500, n_covariates))
    y, _ = draw(500, np.exp(0.1 * design.sum(axis=1, keepdims=True)))
    result = fit(y, design=design)
    model, scaled = result.model, (y / y.std(axis=0))[:, :5]
    gains = np.exp((design - design.mean(axis=0)) @ result.coefficients[:, :5])
    joint = np.log(model.shares) + np.column_stack(
        [
            multivariate_normal(cov=covariance(model.sigma, r)).logpdf(scaled - mean * gains)
            for mean, r in zip(model.means, model.r, strict=True)
        ]
    )
    np.testing.assert_allclose(result.probabilities, softmax(joint, axis=1), atol=1e-6)
    assert result.log_likelihood == pytest.approx(logsumexp(joint, axis=1).mean())


def test_no_step_lowers_the_likelihood():
    y = np.random.default_rng(2).gamma(2, 1, (2000, 6)) * (1 + MARKS[np.arange(2000) % 4])
    reached = [fit(y, n_starts=1, n_iter=steps, tolerance=0).log_likelihood for steps in (1, 2, 4, 16)]
    assert (np.diff(reached) > 0).all()


def test_covariates_take_out_a_batch_effect():
    batch = np.arange(6000)[:, None] % 2
    beta = np.array([[0.7, 0.6, -0.4, 0, 0.7, 0]])
    y, classes = draw(gains=np.exp(batch * beta))
    plain, adjusted = fit(y), fit(y, design=batch)
    np.testing.assert_allclose(adjusted.coefficients, beta, atol=0.04)
    accuracy = [np.mean(result.probabilities.argmax(axis=1) == classes) for result in (plain, adjusted)]
    assert accuracy[1] > max(0.97, accuracy[0] + 0.03)


def test_a_parent_without_markers_gets_nothing_and_a_remainder_takes_other():
    y, classes = draw()
    markers = {"P": {"subtypes": {"A": ["a", "b"], "B": ["b", "c", "d"]}}, "Rest": ["b-"], "C": ["e"]}
    probabilities = fit(y, as_markers(markers).match(PANEL)).probabilities
    assert not probabilities[:, [0, 5]].any()
    assert np.mean(probabilities.argmax(axis=1) == np.array([1, 2, 4, 3])[classes]) > 0.98


def test_a_type_on_a_flat_or_pure_noise_marker_gets_nothing():
    y, _ = draw()
    y[:, 4] = 0
    markers = {"A": ["a", "b"], "B": ["b", "c", "d"], "Flat": ["e"], "Noise": ["f"]}
    probabilities = fit(y, as_markers(markers).match(PANEL), tolerance=1e-6, n_iter=300).probabilities
    assert not probabilities[:, 2].any()
    assert np.mean(probabilities.argmax(axis=1) == 3) < 0.01
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("y", [np.ones((1, 6)), np.zeros((50, 6)), np.eye(6)])
def test_degenerate_cells_still_get_probabilities(y):
    np.testing.assert_allclose(fit(y).probabilities.sum(axis=1), 1, atol=1e-5)
