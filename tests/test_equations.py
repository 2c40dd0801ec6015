"""Each equation against values worked out by hand or with SciPy."""

import math

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from protolens_jax.model import curves, losses, paper, similarity
from protolens_jax.model.base import Mixture
from protolens_jax.model.paper import rms_norm


def column(*values):
    """One text and one prototype."""
    return np.array(values, np.float32).reshape(1, -1, 1)


TWO = Mixture(column(0.6, 0.3), column(1.0, 4.0), column(0.5, 2.0))


def two_density(t):
    return 0.6 * norm.pdf(t, 1.0, 0.5) + 0.3 * norm.pdf(t, 4.0, 2.0)


def test_eq1_span_embedding():
    windows = np.array([[[1.0, 0.0], [0.0, 1.0], [9.0, 9.0]]])
    assert_allclose(paper.span_embedding(column(1.0, 0.5, 0.0), windows), [[[1.0, 0.5]]])


def test_cosine_and_rms_norm():
    assert_allclose(
        similarity.cosine(np.array([[3.0, 4.0], [0.0, 0.0]]), np.array([[2.0, 0.0]])), [[0.6], [0.0]], rtol=1e-6
    )
    assert_allclose(rms_norm(np.array([0.1, 0.7])), [0.2, 1.4], rtol=1e-5)


def test_eq2_density():
    assert_allclose(paper.density(TWO, np.arange(6.0)).ravel(), two_density(np.arange(6)), rtol=1e-5)


def test_eq3_reads_the_curve_without_its_padding():
    assert_allclose(curves.resample(column(0, 4, 2, 99, 99), np.array([3]), 5).ravel(), [0, 2, 4, 3, 2])


def test_eq3_to_7_together():
    curve, counts = column(*np.random.default_rng(0).uniform(-1, 1, 16)), np.array([16])
    network = paper.MixtureNetwork(components=2, anchored=False, max_width=1e6)
    params = jax.tree.map(
        lambda x: np.asarray(x) + 0.01, jax.jit(network.init)(jax.random.key(0), curve, counts)["params"]
    )

    def dense(name, x):
        return x @ params[name]["kernel"] + params[name]["bias"]

    hidden = np.maximum(dense("hidden_2", np.maximum(dense("hidden_1", curve.ravel()), 0)), 0)
    nu = 1 / (1 + np.exp(-dense("fractions", hidden)) * [1.1, 0.1])
    found = jax.device_get(jax.jit(network.apply)({"params": params}, curve, counts))
    assert_allclose(found.weights.ravel(), [nu[0], nu[1] * (1 - nu[0])], rtol=1e-4)
    assert_allclose(found.means.ravel(), 15 / (1 + np.exp(-dense("means", hidden)) * [3, 1 / 3]), rtol=1e-4)
    assert_allclose(found.widths.ravel(), 0.25 + np.exp(dense("widths", hidden) + 1), rtol=1e-4)


def test_eq4_means():
    assert_allclose(paper.component_means(column(0.0, math.log(3)), np.array([9])).ravel(), [4.0, 6.0], rtol=1e-6)


def test_peaks_are_local_maxima_within_the_text():
    places, heights, found = curves.highest_peaks(column(0.5, 0.1, 0.8, 0.9, 0.2, 0.3, 1.0), np.array([6]), 4)
    assert_array_equal(found.ravel(), [True, True, True, False])
    assert_allclose(places.ravel()[:3], [3, 0, 5])
    assert_allclose(heights.ravel()[:3], [0.9, 0.5, 0.3])


def test_eq5_widths_are_exponential_and_bounded():
    assert_allclose(paper.component_widths(np.log([0.5, 3.0]), max_width=1e6), [0.75, 3.25], rtol=1e-4)
    assert_allclose(paper.component_widths(np.array([-99.0, 99.0]), max_width=2.0), [0.25, 2.0])


def test_eq7_stick_breaking():
    assert_allclose(paper.stick_breaking(column(0.5, 0.2, 0.25)).ravel(), [0.5, 0.1, 0.1], rtol=1e-6)


def test_eq8_span_mask():
    mask = paper.span_mask(np.arange(9.0), np.array([[4.0]]), np.array([[1.0]]), ramp=3.0)
    assert_allclose(mask.ravel(), [0, 1 / 3, 2 / 3, 1, 1, 1, 2 / 3, 1 / 3, 0], atol=1e-6)


@pytest.mark.parametrize("ramp", [0.5, 3.0])
def test_the_reported_extents_are_exactly_the_scored_windows(ramp):
    rng, counts = np.random.default_rng(0), np.array([30, 17])
    found = Mixture(*(rng.uniform(low, high, (2, 3, 20)).astype("f4") for low, high in [(0, 1), (0, 16), (0.25, 2)]))
    found = found._replace(means=found.means.round() if ramp < 1 else found.means)
    first, last = (np.asarray(x)[:, :, None] for x in paper.span_extents(found, counts, ramp=ramp))
    live = np.asarray(paper.span_strengths(found.weights, cutoff=0.4))[:, :, None] > 0
    t = np.arange(32)[:, None]
    assert not live.all()
    assert_array_equal(
        ((first <= t) & (t <= last) & live).any(axis=1),
        paper.window_weights(found, counts, 32, ramp=ramp, cutoff=0.4) > 0,
    )


def test_eq9_to_11_move():
    targets = np.array([[0.0, 0.1], [0.6, 0.8], [0.0, 0.0]])
    moved = paper.move_towards(np.zeros((3, 2)), targets, threshold=0.5, sharpness=10.0)
    near, far = 1 / (1 + math.exp(4)), 1 / (1 + math.exp(-5))
    length = far * 0.5 + (1 - far)
    assert_allclose(moved, [[0, near * 0.5 + (1 - near) * 0.1], [0.6 * length, 0.8 * length], [0, 0]], atol=1e-6)


def test_the_target_is_the_mean_of_the_nearest_candidates():
    candidates = np.array([[1.0, 0.0], [-1.0, 0.0], [0.6, 0.8], [0.0, 1.0]])
    assert_allclose(paper.representatives(np.array([[5.0, 1.0]]), candidates, top=2), [[0.8, 0.4]], rtol=1e-6)


def test_eq12_and_13():
    curve, counts = column(0.0, math.log(3) / 10, 0.9), np.array([2])
    expected = -0.25 * math.log(two_density(0) + 1e-3) - 0.75 * math.log(two_density(1) + 1e-3)
    assert_allclose(paper.nll_loss(curve, TWO, counts, temperature=0.1), [[expected]], rtol=1e-5)
    assert_allclose(paper.gmm_loss(curve, TWO, counts, temperature=0.1, sparsity=0.5), [expected + 0.45], rtol=1e-5)


def test_eq14_rises_as_prototypes_collapse():
    assert_allclose(paper.diversity_loss(np.array([[1.0, 0.0], [3.0, 4.0], [-2.0, 0.0]])), 2 * 0.6 / 3, rtol=1e-6)
    assert_allclose(paper.diversity_loss(np.ones((3, 2))), 2.0, rtol=1e-6)


def test_cross_entropy_and_pull():
    assert_allclose(losses.cross_entropy_loss(np.log([[1.0, 3.0]]), np.array([1])), [-math.log(0.75)], rtol=1e-6)
    assert_allclose(paper.pull_loss(np.eye(2), np.array([[3.0, 4.0], [0.0, 2.0]])), 0.2, rtol=1e-5)
