import numpy as np
from sklearn.linear_model import Ridge

from annospat._core.annotation.elm import fit_elm, hinge_units, nearest_centroid, random_units


def problem(n_cells=5000):
    rng = np.random.default_rng(0)
    x = rng.normal(2, 1, (n_cells, 6)).astype(np.float32)
    return rng, x, np.eye(3, dtype=np.float32)[(x[:, 0] * x[:, 1] > 4).astype(int) + (x[:, 2] > 3)]


def test_without_ridge_and_weights_it_is_the_pseudoinverse():
    rng, x, y = problem()
    hidden, bias = random_units(x, 40, rng)
    design = np.hstack([np.maximum(x @ hidden + bias, 0), x, np.ones((len(x), 1))])
    network = fit_elm(x, y, np.ones(len(x)), (hidden, bias), ridge=1e-10)
    np.testing.assert_allclose(network(x).T, design @ np.linalg.pinv(design, 1e-6) @ y, atol=5e-3)


def test_chunked_sums_equal_a_weighted_ridge_regression():
    rng, x, y = problem()
    (hidden, bias), weights = random_units(x, 200, rng), rng.uniform(0.1, 5, len(x))
    scaled = (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0).mean())
    design = np.hstack([np.maximum(x @ hidden + bias, 0), scaled, np.ones((len(x), 1))])
    expected = Ridge(1e-3, fit_intercept=False).fit(design, y, weights / weights.sum()).predict(design)
    np.testing.assert_allclose(fit_elm(x, y, weights, (hidden, bias), ridge=1e-3)(x).T, expected, atol=2e-3)


def test_hinges_repeat_a_sum_of_bent_lines_for_any_number_of_cells():
    rng, x, _ = problem(9000)
    knots, heights = np.array([-9, 1, 2.5, 3, 12]), rng.normal(size=(2, 6, 5))
    y = np.array([sum(map(np.interp, x.T, [knots] * 6, own)) for own in heights])
    network = fit_elm(x, y.T, np.ones(len(x)), hinge_units(x, np.tile(knots, (6, 1)).T), ridge=1e-10)
    for n_cells in (1, 77, 9000):
        np.testing.assert_allclose(network(x[:n_cells]), y[:, :n_cells], atol=1e-3)


def test_the_centroid_network_picks_the_nearest():
    _, x, _ = problem(500)
    distances = np.linalg.norm(x[:, None] - x[:7], axis=2)
    np.testing.assert_array_equal(nearest_centroid(x[:7])(x).argmax(axis=0), distances.argmin(axis=1))
