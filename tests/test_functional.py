"""The exported pure functions, and the examples that build on them."""

import dataclasses
import runpy

import jax
import numpy as np
import optax
import pytest
from compiled import apply, embed, init, init_state
from numpy.testing import assert_allclose
from synthetic import ROOT, TINY_BERT, planted

from protolens_jax import functional as pl
from protolens_jax.config.config import Config
from protolens_jax.encoders.building import training_encoder
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.inference.extensions import BUILT_IN
from protolens_jax.model.networks import NETWORKS
from protolens_jax.runtime.targets import ONE_LABEL
from protolens_jax.text.cutter import Cutter

RNG = np.random.default_rng(0)
BATCH = pl.Batch(
    RNG.normal(size=(4, 12, 8)).astype("f4"),
    np.array([12, 7, 1, 0]),
    np.array([0, 1, 2, 0]),
    np.array([1, 2, 1, 0.5], "f4"),
)
NETWORK = pl.Network(pl.ModelConfig(n_prototypes=5, dropout=0.0), n_classes=3, dim=8)
SGD = optax.sgd(0.1)


@pytest.fixture(scope="module")
def params():
    return init(NETWORK, jax.random.key(0), *BATCH[:2])


def same(a, b, atol=1e-5):
    jax.tree.map(lambda x, y: assert_allclose(x, y, atol=atol), a, b)


def test_eq15_weighs_its_terms():
    weights = pl.LossConfig(gmm=0.2, diversity=0.3, pull=0.4, temperature=0.5, sparsity=0.6)
    network, anchors = pl.PaperNetwork(NETWORK.config, 3, 8), RNG.normal(size=(5, 1, 8)).astype("f4")
    params = jax.tree.map(lambda x: np.asarray(x) + 0.01, init(network, jax.random.key(0), *BATCH[:2]))
    loss, _ = jax.jit(pl.total_loss, static_argnums=0)(pl.Objective(network, weights), params, BATCH, anchors=anchors)
    out = apply(network, params, *BATCH[:2])
    gmm = jax.jit(pl.gmm_loss)(out.curve, out.mixture, BATCH.counts, temperature=0.5, sparsity=0.6)
    per_text = np.average(pl.cross_entropy_loss(out.logits, BATCH.labels) + 0.2 * gmm, weights=BATCH.weights)
    phrases = embed(network, params, anchors)[:, 0]
    shared = 0.3 * pl.diversity_loss(params["prototypes"]) + 0.4 * pl.pull_loss(params["prototypes"], phrases)
    assert_allclose(loss, per_text + shared, rtol=1e-5)


def test_a_prototype_with_an_anchor_is_that_phrases_vector_after_every_step(params):
    anchors = BATCH.inputs[0, :5, None]
    state, _ = pl.train_step(
        pl.Objective(NETWORK), SGD, pl.init_state(params, SGD, jax.random.key(0), anchors=anchors), BATCH
    )
    before, after = (np.asarray(embed(NETWORK, own, anchors))[:, 0] for own in (params, state.params | state.frozen))
    assert abs(after - before).max() > 1e-4
    same(state.params["prototypes"], after)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"model.score": "rms", "model.means": "mlp", "model.ramp": 3, "model.max_width": 99},
        {"encoder.fine_tune": True, "encoder.dtype": "bfloat16"},
    ],
)
def test_gradients_reach_every_trained_parameter(changes):
    config = Config().updated(
        changes, {"encoder.name": TINY_BERT, "windows.length": 2, "windows.stride": 1, "model.n_prototypes": 4}
    )
    config = config.updated({"model.match_threshold": 0})  # Random prototypes would match nothing otherwise.
    texts, _ = planted(4)
    encoder = training_encoder(
        config,
        VectorEncoder(Cutter(2, 1), load_pretrained(TINY_BERT, dtype=config.encoder.dtype)),
        texts,
        progress=False,
    )
    rows = encoder.read(texts)
    batch = pl.Batch(
        rows.take(np.arange(4), (4, *rows.sizes.max(axis=0))), rows.sizes[:, 0], np.arange(4) % 2, np.ones(4)
    )
    network = BUILT_IN.build_network(
        NETWORKS[config.model.score], dataclasses.replace(config.model, n_prototypes=4), 2, encoder, ONE_LABEL
    )
    start = init(network, jax.random.key(0), *batch[:2])
    state = init_state(start, SGD, jax.random.key(1))
    state, _ = pl.train_step(pl.Objective(network), SGD, state, batch, 1.0)  # The adapter's last layer starts at zero.
    after, _ = pl.train_step(pl.Objective(network), SGD, state, batch, 1e3)
    changed = jax.tree.map(lambda a, b: abs(a - b).max(), *jax.device_get((state.params, after.params)))
    moved = jax.tree.leaves_with_path(changed)
    # A key's bias shifts all attention scores alike, so it has no gradient in any transformer.
    still = {jax.tree_util.keystr(path) for path, change in moved if not 0 < change < np.inf}
    prior = {"['head']['bias']"} if config.model.score == "nearest" else set()
    assert {path for path in still if "['key']['bias']" not in path} == prior
    assert set(after.frozen) <= {"centre", "whitening", "mean_score", "owners", "constants"}
    same(after.frozen, {name: start[name] for name in after.frozen}, atol=0)


@pytest.mark.parametrize("means", ["peaks", "mlp"])
def test_padding_changes_nothing(means):
    network = (pl.PaperNetwork if means == "mlp" else pl.Network)(
        pl.ModelConfig(n_prototypes=5, means=means, ramp=3.0), 3, 8
    )
    params = init(network, jax.random.key(0), *BATCH[:2])
    noisy = RNG.normal(size=(4, 40, 8)).astype("f4")
    for row, count in enumerate(BATCH.counts):
        noisy[row, :count] = BATCH.inputs[row, :count]
    same(apply(network, params, noisy, BATCH.counts).logits, apply(network, params, *BATCH[:2]).logits)


def test_accumulation_and_masked_rows_give_the_same_step(params):
    state = pl.init_state(params, SGD, jax.random.key(0))
    whole = pl.train_step(pl.Objective(NETWORK), SGD, state, BATCH)
    padded = jax.tree.map(lambda x: np.concatenate([x, x[:2]]), BATCH)._replace(weights=np.pad(BATCH.weights, (0, 2)))
    pieces = pl.train_step(pl.Objective(NETWORK, accumulate=3), SGD, state, padded)
    same((whole[0].params, whole[1]), (pieces[0].params, pieces[1]))


def test_vmap_over_models_and_grad_through_everything(params):
    keys = jax.random.split(jax.random.key(0), 2)
    states = jax.jit(jax.vmap(lambda key: pl.init_state(pl.init(NETWORK, key, *BATCH[:2]), SGD, key)))(keys)
    _, terms = jax.jit(jax.vmap(lambda state: pl.train_step(pl.Objective(NETWORK), SGD, state, BATCH)))(states)
    second = jax.jit(lambda states: jax.tree.map(lambda x: x[1], states))(states)
    _, alone = pl.train_step(pl.Objective(NETWORK), SGD, second, BATCH)
    assert_allclose(terms["loss"][1], alone["loss"], rtol=1e-5)

    def aligned_logit(prototypes, inputs):
        moved = pl.align(prototypes, BATCH.inputs[0], top=3, threshold=0.5, sharpness=10.0)
        return pl.apply(NETWORK, params | {"prototypes": moved}, inputs, BATCH.counts).logits[:, 0].sum()

    gradients = jax.jit(jax.grad(aligned_logit, (0, 1)))(params["prototypes"], BATCH.inputs)
    by_prototype, by_input = jax.device_get(gradients)
    assert 0 < abs(by_prototype).max() < np.inf
    assert abs(by_input[1, :7]).max() > 0
    assert abs(by_input[1, 7:]).max() == 0


def test_signs_say_which_class_a_prototype_belongs_to(params):
    signs = 2 * np.eye(3, dtype="f4")[[0, 0, 1, 1, 2]] - 1
    state, _ = pl.train_step(pl.Objective(NETWORK), SGD, init_state(params, SGD, jax.random.key(0), signs=signs), BATCH)
    assert ((state.params["head"]["kernel"] > 0) == (signs > 0)).all()


@pytest.mark.filterwarnings("ignore:As far as 24 held-out rows")  # The term costs a random encoder some accuracy.
def test_example_extra_loss():
    example = runpy.run_path(ROOT / "examples" / "extra_loss.py")
    plain, short = example["compare"](
        *planted(240), {"encoder.name": TINY_BERT, "windows.length": 3, "model.n_prototypes": 6}
    )
    assert short < 0.65 * plain
