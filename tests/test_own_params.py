"""Parameters from a user's own loop become a model that explains and saves."""

import dataclasses
import runpy

import jax
import numpy as np
import pytest
from compiled import apply
from numpy.testing import assert_allclose, assert_array_equal
from synthetic import PHRASES, ROOT, check_reasons, planted

from protolens_jax import ProtoLensClassifier, ProtoLensError, ProtoLensWarning

TRAIN = planted(240)
HELD_OUT = planted(60, seed=2)
TEXTS, LABELS = planted(40, seed=1)


def phrases_of(model):
    return [prototype.text for prototype in model.prototypes()]


def test_the_examples_loop_gives_a_model_that_explains_and_saves(transformer, tmp_path):
    params = runpy.run_path(ROOT / "examples" / "own_loop.py")["train"](transformer, *TRAIN, steps=60)
    transformer.with_params(params, *TRAIN, validation=HELD_OUT).save(tmp_path / "model")
    model = ProtoLensClassifier.load(tmp_path / "model")

    jax.tree.map(assert_array_equal, model.params_["leaning"], params["leaning"])
    logits = apply(model.network_, params, *model.network_inputs(TEXTS)).logits
    assert np.corrcoef(logits[:, 1] - logits[:, 0], model.decision_function(TEXTS))[0, 1] > 0.9999
    assert phrases_of(model) == phrases_of(transformer)
    assert model.validation_["rows"] == 60
    assert model.score(TEXTS, LABELS) > 0.9
    for explanation in model.explain(TEXTS):
        check_reasons(explanation)


def test_free_prototypes_move_onto_real_phrases_of_their_class(transformer):
    params = transformer.params_
    kept = [0, 1, 4, 5]
    noise = np.random.default_rng(0).normal(0, 0.05, params["prototypes"].shape).astype(np.float32)
    params["prototypes"] = params["prototypes"] + noise
    params |= {name: params[name][kept] for name in ("prototypes", "owners", "mean_score")}
    params["head"]["kernel"] = params["head"]["kernel"][kept]

    model = transformer.with_params(params, *TRAIN, validation=HELD_OUT)
    assert model.n_prototypes == 4
    for prototype in model.prototypes():
        assert any(prototype.text in text for text, label in zip(*TRAIN, strict=True) if label == prototype.label)
    assert_allclose(model.transform(phrases_of(model)).diagonal(), 1, atol=1e-3)
    assert model.edit_.accuracy_after == model.score(*HELD_OUT)
    assert model.predict([PHRASES["good"], PHRASES["bad"]]).tolist() == ["good", "bad"]


def test_the_papers_prototypes_stay_where_they_are_unless_it_snaps_them(paper):
    params = paper.params_
    params["prototypes"] = params["prototypes"] + np.float32(0.02)
    snapped = paper.with_params(params, *TRAIN, validation=HELD_OUT)
    assert min(prototype.examples[0].similarity for prototype in snapped.prototypes()) > 0.9999

    settings = paper._model.settings | {"align.snap": False}
    unsnapped = paper._twin(dataclasses.replace(paper._model, settings=settings))
    free = unsnapped.with_params(params, *TRAIN, validation=HELD_OUT)
    assert_array_equal(free.params_["prototypes"], params["prototypes"])
    assert free._model.settings["align.enabled"]


def test_a_removed_phrase_does_not_come_back(transformer):
    gone = transformer.prototypes()[0].text
    edited = transformer.remove_prototypes([0], *TRAIN)
    assert gone not in phrases_of(edited.with_params(transformer.params_, *TRAIN, validation=HELD_OUT))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda params: [params], "must be a dict"),
        (lambda params: {name: params[name] for name in params if name != "centre"}, "lacks.*centre.*frozen"),
        (lambda params: params | {"prototypes": params["prototypes"][:, :3]}, r"prototypes has the shape \(6, 3\)"),
        (lambda params: params | {"centre": params["centre"] * np.nan}, "not finite"),
    ],
)
def test_parameters_of_another_network_are_refused(transformer, change, message):
    with pytest.raises(ProtoLensError, match=message):
        transformer.with_params(change(transformer.params_), *TRAIN, validation=HELD_OUT)


def test_rows_that_were_learned_cannot_judge_it_quietly(transformer):
    with pytest.warns(ProtoLensWarning, match="240 of the 240 validation texts were given to `fit`"):
        transformer.with_params(transformer.params_, *HELD_OUT, validation=TRAIN)


def test_a_student_alone_is_refused(alone, transformer):
    with pytest.raises(ProtoLensError, match="holds only a student"):
        alone.with_params(transformer.params_, *TRAIN, validation=HELD_OUT)
