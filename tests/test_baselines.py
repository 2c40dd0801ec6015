"""ProSeNet and ProtoryNet, which `examples/` writes through the public API."""

import runpy

import jax
import numpy as np
import pytest
from compiled import apply
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from synthetic import PHRASES, ROOT, TINY_BERT, check_reasons, planted

from protolens_jax import ProtoLensClassifier, ProtoLensError

NETWORKS = {
    name: runpy.run_path(ROOT / "examples" / f"{name}.py")["get_extensions"]()["network"]
    for name in ("prosenet", "protorynet")
}


def reviews(n, seed):
    """Each has a sentence of filler, and then one that is its class's phrase with a word more."""
    texts, labels = planted(n, seed)
    fillers = [text.replace(PHRASES[label], "").split() for text, label in zip(texts, labels, strict=True)]
    pairs = zip(fillers, labels, strict=True)
    return [f"We {words[0]} {words[2]}. The {PHRASES[label]} {words[1]}." for words, label in pairs], labels


TEXTS, LABELS = reviews(40, 1)


def make(name, **settings):
    options = {"recipe": "paper", "encoder": TINY_BERT, "epochs": 4, "learning_rate": 0.01}
    return ProtoLensClassifier(6, network=NETWORKS[name], settings=settings or None, **options)


@pytest.fixture(scope="module", params=NETWORKS)
def baseline(request):
    return request.param, make(request.param).fit(*reviews(240, 0))


def test_it_learns_explains_and_loads(baseline, tmp_path):
    name, model = baseline
    assert model.score(TEXTS, LABELS) > 0.85
    for explanation in model.explain([*TEXTS, ""]):
        check_reasons(explanation)
    assert min(prototype.examples[0].similarity for prototype in model.prototypes()) > 0.999

    model.save(tmp_path / "model")
    loaded = ProtoLensClassifier.load(tmp_path / "model", network=NETWORKS[name])
    assert_array_equal(loaded.predict_proba(TEXTS), model.predict_proba(TEXTS))
    assert clone(loaded)._configure()[1].align == model._configure()[1].align


def test_it_computes_what_its_paper_says(baseline):
    name, model = baseline
    inputs, counts = model.network_inputs(TEXTS)
    output = jax.device_get(apply(model.network_, model.params_, inputs, counts))
    kernel = model.params_["head"]["kernel"]
    if name == "prosenet":
        vectors = np.concatenate([windows.vectors for windows in model.embed_windows(TEXTS)])
        squared = np.square(vectors[:, None] - model.params_["prototypes"]).sum(axis=2)
        assert_allclose(output.scores, np.exp(-squared), atol=1e-4)
        assert kernel.min() >= 0
    else:
        assert counts.tolist() == [2] * len(TEXTS)
        was_nearest = np.eye(6, dtype=bool)[output.curve.argmax(axis=2)].any(axis=1)
        assert_array_equal(output.scores != 0, was_nearest)
        assert np.ptp(kernel, axis=0).max() == 0


def test_a_setting_that_the_network_ignores_is_refused():
    with pytest.raises(ProtoLensError, match=r"loss\.gmm would change nothing in the 'paper' recipe with ProSeNet"):
        make("prosenet", **{"loss.gmm": 0.5}).fit(TEXTS, LABELS)


def test_a_window_network_needs_the_papers_recipe():
    with pytest.raises(ProtoLensError, match="needs the paper's recipe"):
        make("prosenet").set_params(recipe=None).fit(TEXTS, LABELS)


def test_protorynet_refuses_a_third_class():
    with pytest.raises(ProtoLensError, match="takes two classes"):
        make("protorynet").fit(*planted(240, classes=list(PHRASES)))
