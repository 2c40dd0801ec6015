"""The tree head, and Eq 1 as the paper prints it."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeClassifier
from synthetic import TINY_BERT, check_reasons, planted, settings

from protolens_jax import ProtoLensClassifier
from protolens_jax.config.settings import ModelConfig
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.encoders.literal import LiteralEncoder
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.runtime.tree_head import leaves
from protolens_jax.text.cutter import Cutter
from protolens_jax.training.head_task import HeadTask, Scored
from protolens_jax.training.tree_head import _to_nodes, fit_tree

TEXTS, LABELS = planted(40, seed=1)


@pytest.fixture(scope="module")
def tree():
    return ProtoLensClassifier(settings=settings("transformer") | {"model.head": "tree"}).fit(*planted(240))


def test_the_walk_reaches_the_leaves_of_scikit_learn():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(400, 5)).astype(np.float32)
    fitted = DecisionTreeClassifier(max_depth=4, random_state=0).fit(scores[:200], rng.integers(0, 3, 200))
    assert_array_equal(leaves(_to_nodes(fitted.tree_, fitted.classes_, 3), scores[200:]), fitted.apply(scores[200:]))


def test_a_signed_tree_weighs_many_prototypes_and_never_counts_one_against_its_class():
    rng, directions = np.random.default_rng(0), np.array([1, -1, 1, -1, 1, -1])
    scores = rng.exponential(size=(4000, 6)).astype(np.float32)
    labels = (scores @ directions + rng.normal(size=4000) > 0).astype(int)
    train, held = (Scored(scores[part], labels[part], np.ones(4000)[part]) for part in (slice(3000), slice(3000, None)))
    head = fit_tree(HeadTask(train, held, 2, (directions > 0).astype(int), ModelConfig(tree_depth=8)))
    free = DecisionTreeClassifier(criterion="log_loss", max_depth=8, min_samples_leaf=10, random_state=0).fit(
        *train[:2]
    )
    assert (head.logits(held.scores).argmax(axis=1) == held.labels).mean() >= free.score(*held[:2]) - 0.02

    directions[0] = -1  # The data now pulls against this prototype's class.
    head = fit_tree(HeadTask(train, held, 2, (directions > 0).astype(int), ModelConfig(tree_depth=8)))
    nodes = head.nodes
    changes = nodes["logits"][nodes["children"], 1] - nodes["logits"][:, 1:]
    assert changes.any()
    assert (changes * directions[nodes["prototype"], None] * [-1, 1] >= 0).all()


def test_a_tree_is_explained_by_its_path(tree):
    assert tree.score(TEXTS, LABELS) >= 0.95
    for explanation in tree.explain([*TEXTS, ""]):
        assert explanation.path
        check_reasons(explanation)
        assert all(step.above == (step.score > step.threshold) for step in explanation.path)
        asked = {step["prototype"] for step in explanation.to_dict()["path"]}
        assert {item.prototype for item in explanation.evidence if item.support} == asked
        for name, logit in explanation.logits.items():
            total = explanation.bias[name] + sum(item.contributions[name] for item in explanation.evidence)
            assert total == pytest.approx(logit, abs=1e-4)
    assert "Path through the tree" in str(explanation)
    assert "Path through the tree" in explanation._repr_html_()


def test_a_tree_survives_saving_and_editing(tree, tmp_path):
    tree.save(tmp_path / "model")
    loaded = ProtoLensClassifier.load(tmp_path / "model")
    assert_array_equal(loaded.predict_proba(TEXTS), tree.predict_proba(TEXTS))
    root = loaded.explain(TEXTS)[0].path[0].evidence.prototype
    edited = loaded.remove_prototypes([root], *planted(240))
    assert edited.explain(TEXTS)[0].path[0].evidence.prototype != root
    assert edited.score(TEXTS, LABELS) >= 0.9


def test_a_literal_span_is_the_encoder_run_on_its_words_alone():
    pretrained = load_pretrained(TINY_BERT)
    encoder = LiteralEncoder(Cutter(2, 1, False), VectorEncoder(Cutter(2, 1, False), pretrained))
    rows = encoder.read(["we went past the old bridge"])
    inputs = rows.take(np.arange(1), (1, *rows.sizes[0].tolist()))
    weights = np.zeros((1, 5, 2), np.float32)
    weights[0, [1, 2], 0] = weights[0, [0, 4], 1] = 0.7
    spans = jax.jit(encoder.module.apply)({"params": encoder.params}, inputs, weights=weights)
    assert_allclose(spans[0], pretrained.encode(["went past the", "we went old bridge"]), atol=1e-4)


def test_the_literal_form_trains_and_loads(tmp_path):
    chosen = settings("transformer") | {"model.span_embedding": "literal", "model.score": "rms", "train.epochs": 2}
    model = ProtoLensClassifier(settings=chosen).fit(*planted(240))
    assert model.score(TEXTS, LABELS) >= 0.85
    model.save(tmp_path / "model")
    margins = ProtoLensClassifier.load(tmp_path / "model").decision_function([*TEXTS, ""])
    assert_allclose(margins[:-1], model.decision_function(TEXTS), atol=1e-4)
    assert np.isfinite(margins[-1])
    for explanation in model.explain([*TEXTS[:3], ""]):
        check_reasons(explanation)
