"""Competing prototypes, on windows whose cosines are set by hand."""

import jax
import numpy as np
import pytest
from compiled import init
from numpy.testing import assert_allclose, assert_array_equal

from protolens_jax import functional as pl
from protolens_jax.model.forward import apply_with_inner
from protolens_jax.model.nearest import grow_spans, weight_per_hazard

NETWORK = pl.Network(pl.ModelConfig(n_prototypes=4, adapter=False, match_threshold=0.25), n_classes=2, dim=8)
run = jax.jit(apply_with_inner, static_argnums=0)


@pytest.fixture(scope="module")
def params():
    """Prototype k lies along axis k and belongs to class k % 2. The mixture's MLP is far from its start."""
    start = init(NETWORK, jax.random.key(0), np.zeros((1, 8, 8), "f4"), np.array([8]))
    rng = np.random.default_rng(0)
    mixture = jax.tree.map(lambda x: x + rng.normal(0, 0.2, x.shape).astype("f4"), start["mixture"])
    return start | {"prototypes": np.eye(4, 8, dtype="f4"), "mixture": mixture}


def window(*cosines):
    """A unit vector with these cosines to the first prototypes."""
    vector = np.zeros(8, "f4")
    vector[: len(cosines)], vector[-1] = cosines, np.sqrt(1 - np.square(cosines).sum())
    return vector


def text(*windows):
    return np.pad(np.array([windows]), ((0, 0), (0, 8 - len(windows)), (0, 0))), np.array([len(windows)])


def shares(params, *windows):
    return np.asarray(run(NETWORK, params, *text(*windows))[1]["shares"][0])


def test_a_window_counts_only_through_its_nearest_prototype_of_each_class(params):
    assert_array_equal(shares(params, window(0.5, 0.3, 0.6, 0.4))[0] > 0, [False, False, True, True])
    assert_array_equal(shares(params, window(0.5, 0, 0.5))[0] > 0, [True, False, False, False])


def test_a_lone_match_by_hand(params):
    match = (0.45 - 0.25) * (0.45 - 0.25) / 0.4
    assert_allclose(shares(params, window(0.45))[0, 0], 8 * match / np.sqrt(1 + 16 * match**2), rtol=1e-5)


def test_windows_that_match_nothing_move_nothing(params):
    plain = shares(params, window(0.8), window(0), window(0, 0.6))
    assert_array_equal(shares(params, window(0.8), window(0.24, -0.7, 0.2), window(0, 0.6), window(0.1)), plain)
    assert_array_equal(run(NETWORK, params, *text(window(0.2)))[0].logits[0], params["head"]["bias"])


def test_a_match_beside_a_better_one_counts_and_the_span_grows_over_it(params):
    beside = shares(params, window(0.9), window(0.5))[:2, 0]
    apart = shares(params, window(0.9), window(0), window(0.5))[[0, 2], 0]
    assert beside[1] / beside[0] > apart[1] / apart[0] > 0


def test_growth_stops_at_a_window_that_does_not_match():
    weights, matched = (np.array(x, "f4").reshape(1, 5, 1) for x in ([1, 0, 0, 0, 0], [1, 1, 0, 1, 1]))
    spread = grow_spans(weights, np.ones_like(weights), matched, ramp=4.0, reach=4)
    assert_allclose((spread * matched).ravel(), [0, 1, 0, 0, 0])
    assert_allclose(
        grow_spans(weights, np.ones_like(weights), np.ones_like(weights), ramp=4.0, reach=4).ravel(),
        [0, 1, 7 / 8, 5 / 8, 3 / 8],
    )


def test_the_logits_reach_the_widths_and_the_stick(params):
    inputs = text(window(0.9), window(0.5), window(0), window(0.6))
    slopes = jax.jit(jax.grad(lambda p: pl.apply(NETWORK, p, *inputs).logits[0, 0]))(params)["mixture"]
    assert abs(slopes["widths"]["bias"]) > 1e-5
    assert abs(slopes["fractions"]["bias"]) > 1e-5


def test_the_weights_add_up_as_in_eq7():
    hazards = -np.log1p(-np.array([0.5, 0.2, 0.25]))
    assert_allclose((hazards * weight_per_hazard(hazards.sum())).sum(), 0.5 + 0.1 + 0.1, rtol=1e-3)


@pytest.mark.parametrize("gap", [0, 1])
def test_a_repeated_clause_does_not_depend_on_a_tie(params, gap):
    def score(nudge):
        return shares(params, window(0.7), *[window(0)] * gap, window(0.7 + nudge), window(0.4), window(0, 0.8))

    assert_allclose([score(1e-6), score(-1e-6)], [score(0)] * 2, atol=1e-4)
    once, twice = shares(params, window(0.7))[:, 0], shares(params, window(0.7), window(0), window(0.7))[:, 0]
    assert twice[0] == pytest.approx(twice[2])
    assert once.sum() < twice.sum() < 2 * once.sum()
