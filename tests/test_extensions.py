"""A user's own encoder, similarity, network and head: trained, explained, edited, saved and loaded."""

import dataclasses
import runpy

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import released_encoder
from compiled import apply
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from synthetic import PHRASES, ROOT, TINY_BERT, check_reasons, planted, settings

from protolens_jax import ProtoLensClassifier, ProtoLensError, ProtoLensWarning
from protolens_jax import functional as pl
from protolens_jax.cli.main import main
from protolens_jax.config.config import Config
from protolens_jax.model.similarity import unit
from protolens_jax.training.own_parts import check_network

TRAIN = planted(240)
TEXTS, LABELS = planted(40, seed=1)


def parts_of(example):
    if example == "released_encoder":
        return {"encoder": released_encoder.HashedEncoder()}
    return runpy.run_path(ROOT / "examples" / f"{example}.py")["get_extensions"]()


def make(**parts):
    return ProtoLensClassifier(6, epochs=3, settings=None if "encoder" in parts else settings("transformer"), **parts)


@pytest.fixture(scope="module", params=["own_encoder", "released_encoder", "own_head", "own_network"])
def own(request, tmp_path_factory):
    parts, folder = parts_of(request.param), tmp_path_factory.mktemp("own") / "model"
    model = make(**parts).fit(*TRAIN)
    model.save(folder)
    return model, parts, folder


def test_it_learns_and_points_at_the_planted_phrase(own):
    model = own[0]
    assert model.score(TEXTS, LABELS) > 0.9
    explanations = model.explain(TEXTS, key_words=True)
    for explanation in explanations:
        check_reasons(explanation)
    pairs = zip(explanations, LABELS, strict=True)
    assert np.mean([bool(set(e.reasons[0].text.split()) & set(PHRASES[label].split())) for e, label in pairs]) > 0.85
    methods = model.faithfulness(TEXTS, top=1)["methods"]
    assert methods["protolens"]["sufficiency"] < methods["random"]["sufficiency"]


def test_it_loads_with_its_code_and_never_without(own):
    model, parts, folder = own
    loaded = ProtoLensClassifier.load(folder, **parts)
    assert_array_equal(loaded.predict_proba(TEXTS), model.predict_proba(TEXTS))
    assert clone(loaded)._configure()[1].windows == Config.of(model._model.settings).windows
    with pytest.raises(ProtoLensError, match=rf"load\(folder, {next(iter(parts))}=\.\.\."):
        ProtoLensClassifier.load(folder)


def test_it_can_be_edited(own):
    edited = own[0].remove_prototypes([0], *TRAIN)
    assert type(edited._model.head) is type(own[0]._model.head)
    assert edited.score(TEXTS, LABELS) > 0.85
    check_reasons(edited.explain(TEXTS)[0])


def test_other_code_than_it_was_trained_with_is_refused(own, saved):
    _, parts, folder = own
    if "head" in parts:
        other = {"head": type("Summed", (parts["head"],), {"logits": lambda self, scores: scores @ self.scales})}
    elif "similarity" in parts:
        other = {"similarity": lambda x, p: x @ p.T}
    else:
        other = {"encoder": Narrow()}
    with pytest.raises(ProtoLensError, match="does not answer as it did"):
        ProtoLensClassifier.load(folder, **parts | other)
    with pytest.raises(ProtoLensError, match="was not trained with"):
        ProtoLensClassifier.load(saved, **parts)


def test_the_commands_take_an_extensions_file(data_folder, tmp_path, capsys):
    extensions, model = f"--extensions={ROOT / 'examples' / 'own_encoder.py'}", str(tmp_path / "model")
    assert (
        main(["train", str(data_folder / "train.csv"), "--out", model, "--prototypes=6", "--epochs=3", extensions]) == 0
    )
    assert "HashedEncoder" in (tmp_path / "model" / "report.html").read_text()
    capsys.readouterr()
    assert main(["explain", model, "--text", PHRASES["good"], extensions]) == 0
    assert capsys.readouterr().out.startswith("good")


class Doubled(pl.Network):
    def __call__(self, inputs, counts, *, training=False):
        output = super().__call__(inputs, counts, training=training)
        return output._replace(logits=2 * output.logits)


class Padded(pl.Network):
    def match(self, curve, counts, *, training=False):
        return super().match(curve, counts, training=training)._replace(shares=jax.nn.relu(curve))


class Smeared(pl.Network):
    def embed(self, inputs, *, training=False):
        windows = super().embed(inputs, training=training)
        return (windows + windows[:, :1]) / 2


@dataclasses.dataclass
class Unsaveable(pl.Head):
    model: object

    @classmethod
    def fit(cls, task):
        return cls(object())

    def logits(self, scores):
        return scores[:, :2]


class Tempered(pl.Network):
    def setup(self):
        super().setup()
        self.heat = self.param("heat", nn.initializers.ones, (self.config.n_prototypes,))
        self.turn = self.param("turn", lambda _: jnp.roll(jnp.eye(self.dim), 1, axis=0))

    def embed(self, inputs, *, training=False):
        return unit(super().embed(inputs, training=training) @ self.turn)

    def compare(self, windows):
        return super().compare(windows) * self.heat


def test_a_subclass_embeds_the_prototypes_phrases_and_keeps_its_own_arrays_through_edits():
    model = make(network=Tempered).fit(*TRAIN)
    edited = model.remove_prototypes([1], *TRAIN).add_prototype("broken filthy sink", "bad", *TRAIN)
    heat = edited.params_["heat"]
    assert_array_equal(heat[:5], np.delete(model.params_["heat"], 1))
    own = edited._predictor.embed(["broken filthy sink"])[0] @ edited.params_["prototypes"][-1]
    assert own > 0.9  # A typed phrase is its own vector, less its leaning to the other class.
    assert_allclose(edited.transform([p.text for p in edited.prototypes()]).diagonal()[-1], own * heat[-1], atol=1e-3)


class Narrow(pl.WindowEncoder):
    dim = 8

    def encode(self, strings):
        return np.ones((len(strings), 4))


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"network": Doubled}, "logits are not its linear head's"),
        ({"network": Padded}, "shares to padding"),
        ({"network": "big"}, "subclass of Network"),
        ({"head": Unsaveable}, "cannot be saved"),
        ({"head": object}, "subclass of Head"),
        ({"similarity": "cosine"}, "must be a function"),
        ({"encoder": Narrow()}, r"Narrow.encode must return .* shape \(\d+, 8\)"),
    ],
)
def test_a_part_that_cannot_work_is_refused_before_training(parts, message, monkeypatch):
    monkeypatch.setattr("protolens_jax.training.class_mlp.train_class_mlp", lambda *_, **__: pytest.fail("trained"))
    with pytest.raises(ProtoLensError, match=message):
        make(**parts).fit(*TRAIN)


def test_a_network_whose_windows_see_each_other_gets_a_notice():
    with pytest.warns(ProtoLensWarning, match="depends on other windows"):
        check_network(Smeared(pl.ModelConfig(n_prototypes=4), 2, 8))


def test_a_fitted_models_network_parameters_and_windows_are_public(model):
    texts = [*TEXTS[:3], ""]
    inputs, counts = model.network_inputs(texts)
    output = jax.device_get(apply(model.network_, model.params_, inputs, counts))
    assert_allclose(output.logits[:, 1] - output.logits[:, 0], model.decision_function(texts), atol=1e-4)
    prototypes = model.params_["prototypes"]
    for row, (offsets, vectors) in enumerate(model.embed_windows(texts)):
        assert len(offsets) == counts[row]
        assert_allclose(vectors @ prototypes.T, output.curve[row, : counts[row]], atol=1e-4)
    prototypes[:] = 0  # It is a copy.
    assert model.params_["prototypes"].any()


class Peak(pl.PaperNetwork):
    """A span is the closest window alone."""

    def span_rule(self, curve, mixture, counts):
        real = jnp.arange(curve.shape[1])[:, None] < counts[:, None, None]
        return jax.nn.one_hot(jnp.where(real, curve, -2).argmax(axis=1), curve.shape[1], axis=1) * real


def test_the_papers_model_takes_a_similarity_and_a_span_rule(tmp_path):
    parts, own = parts_of("paper_similarity") | {"network": Peak}, {"windows.length": 3, "align.clusters": 8}
    model = ProtoLensClassifier(6, recipe="paper", encoder=TINY_BERT, epochs=2, settings=own, **parts).fit(*TRAIN)
    model.save(tmp_path / "model")
    model = ProtoLensClassifier.load(tmp_path / "model", **parts)
    assert model.score(TEXTS, LABELS) > 0.8
    cosines = model.embed_windows(TEXTS)[0].vectors @ unit(model.params_["prototypes"]).T
    assert_allclose(model.transform(TEXTS)[0], np.exp(2 * cosines.max(axis=0) - 2), atol=1e-4)
    explanation = model.explain(TEXTS)[0]
    check_reasons(explanation)
    assert {len(span.text.split()) for item in explanation.evidence for span in item.spans} == {3}
