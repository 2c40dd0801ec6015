"""Confidence, the review bar and the student's bar follow the model, and promise only what the rows support."""

import dataclasses
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from scipy.stats import beta
from synthetic import PHRASES, planted, write_csv

from protolens_jax import ProtoLensClassifier, ProtoLensError, ProtoLensWarning
from protolens_jax.cli.main import main
from protolens_jax.config.config import Config
from protolens_jax.config.settings import ENGLISH, MULTILINGUAL
from protolens_jax.encoders.language import with_chosen_encoder
from protolens_jax.evaluate.metrics import measure
from protolens_jax.inference.predictors import as_validated
from protolens_jax.report.metrics_text import metrics_text
from protolens_jax.runtime.coverage import coverage
from protolens_jax.runtime.targets import ONE_LABEL
from protolens_jax.text.copies import text_keys
from protolens_jax.training.scaling import confidence_map

DATA = planted(240)


@pytest.mark.parametrize("accuracy", [0.6, 0.9, 0.99])
def test_coverage_is_the_clopper_pearson_bound(accuracy):
    confidence, rows = np.linspace(1, 0.5, 3000), np.arange(1, 3001)
    correct = np.random.default_rng(0).random(3000) < 1 - (1 - confidence) ** 2 * 3
    supported = beta.ppf(0.05, np.cumsum(correct), np.cumsum(~correct) + 1) >= accuracy
    assert round(coverage(confidence, correct, accuracy).answered * 3000) == rows[supported].max(initial=0)


def test_ten_right_rows_promise_nothing():
    metrics = measure(ONE_LABEL, np.eye(2)[[0, 1] * 5] * 9, np.array([0, 1] * 5), np.array(["a", "b"]))
    assert "These 10 rows support no promise of 90% accuracy" in metrics_text(metrics, "")


@pytest.mark.parametrize("shift", [0.0, 1.0])
def test_confidence_is_mapped_only_where_the_rows_show_that_it_is_off(shift):
    rng = np.random.default_rng(0)
    stated = rng.uniform(0.1, 0.95, 3000)
    found = confidence_map(stated, rng.random(3000) < expit(logit(stated) + shift))
    assert found == (pytest.approx((1, shift), abs=0.15) if shift else (1, 0))


def held_out(model):
    """The labelled rows that its record is of, in that order."""
    readings, rows = (
        model._model.provenance.validation_outputs,
        dict(zip(text_keys(DATA[0]), zip(*DATA, strict=True), strict=True)),
    )
    return tuple(map(list, zip(*(rows[key] for key in readings.keys[: len(readings.labels)]), strict=True)))


@pytest.mark.parametrize("name", ["transformer", "sped_up", "alone"])
@pytest.mark.parametrize("edit", ["none", "weight", "remove"])
def test_the_record_is_that_of_the_model_as_it_answers(name, edit, request):
    model = request.getfixturevalue(name)
    edits = {
        "weight": lambda: model.set_weight(0, 0).set_weight(5, 400),
        "remove": lambda: model.remove_prototypes([0], *DATA),
    }
    model = edits.get(edit, lambda: model)()
    (texts, labels), record = held_out(model), model._model.provenance.held_out
    found = model.assess(texts)
    if model._model.encoder is not None:  # The transformer's rows are from before it learned them.
        earlier = model._twin(as_validated(model._model.without_student())).assess(texts)
        passed = [explanation.reader == "transformer" for explanation in model.explain(texts)]
        found[passed] = earlier[passed]
    assert_array_equal(record.correct, found["label"] == labels)
    assert_allclose(record.confidence, found["confidence"], atol=0.02)
    assert model.info()["scores"]["accuracy"] == (found["label"] == labels).mean()


def test_a_weight_moves_the_students_bar(sped_up):
    strict = sped_up._twin(
        dataclasses.replace(sped_up._model, student=dataclasses.replace(sped_up._model.student, most_doubt=-5))
    )
    assert strict.set_weight(0, 1.0)._model.student.most_doubt > -5


def test_a_test_table_is_only_reported_on(transformer):
    plain = transformer.set_weight(0, 2.0)
    flipped = planted(40, seed=1)[0], ["good", "bad"] * 20
    for edited in (transformer.set_weight(0, 2.0, *DATA), transformer.refit_head(*DATA, test=flipped)):
        assert edited.info()["scores"]["rows"] == plain.info()["scores"]["rows"] == 24
        assert edited.info()["scores"]["accuracy"] > 0.9


def test_eval_scores_new_rows_and_counts_the_others(saved, tmp_path, capsys):
    table = write_csv(tmp_path / "t.csv", [*zip(*DATA, strict=True), (f"a {PHRASES['bad']}", "good")])
    assert main(["eval", str(saved), str(table), "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert (scores["rows"], scores["trained_on"]["rows"], scores["accuracy"]) == (1, 240, 0)
    seen = ProtoLensClassifier.load(saved)._model.provenance.trained_on(DATA[0])
    write_csv(table, (row for row, old in zip(zip(*DATA, strict=True), seen, strict=True) if old))
    assert main(["eval", str(saved), str(table), "--report", str(tmp_path / "r.html")]) == 0
    assert "no row is new to the model.\nLeft out: 240 rows" in capsys.readouterr().out


def test_labels_match_across_types_and_amounts_are_no_classes(transformer):
    digits = transformer._twin(dataclasses.replace(transformer._model, classes=np.array(["0", "1"])))
    assert digits.score(DATA[0], [0, 1] * 120) == digits.score(DATA[0], [0.0, 1.0] * 120) == transformer.score(*DATA)
    with pytest.warns(ProtoLensWarning, match="None of these labels"):
        transformer.score(DATA[0], [0, 1] * 120)
    for amounts in (np.linspace(0, 1, 240), [0.5, 3.0] * 120, [f"{n / 7:.2f}" for n in range(240)]):
        with pytest.raises(ProtoLensError, match="continuous"):
            ProtoLensClassifier().fit(DATA[0], amounts)
    assert_allclose(np.exp(transformer.predict_log_proba(DATA[0])), transformer.predict_proba(DATA[0]), atol=1e-6)


def test_the_encoder_follows_the_language():
    english = ["My parcel has still not arrived, where is it?", "I was charged twice for the lamp", "top-up failed"]
    german = ["Mein Paket ist noch immer nicht angekommen.", "Die Lampe wurde zweimal berechnet."]
    assert with_chosen_encoder(Config(), english)[0].encoder.name == ENGLISH
    config, (notice,) = with_chosen_encoder(Config(), english + german)
    assert (config.encoder.name, "not in English" in notice) == (MULTILINGUAL, True)
    named = Config().updated({"encoder.name": ENGLISH})
    assert with_chosen_encoder(named, german) == (named, [])


def test_a_text_in_another_language_needs_review_however_sure_the_model_is(transformer):
    found = transformer.assess(
        [
            f"{PHRASES['bad']}.{more}"
            for more in ("", " Zimmer leider ziemlich schmutzig" * 1 + " gewesen, Personal immer unfreundlich")
        ]
    )
    assert found["confidence"].min() > 0.8
    assert found["needs_review"].tolist() == [False, True]
