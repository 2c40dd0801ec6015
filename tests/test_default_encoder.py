"""Accuracy and sense with the real encoder and default settings. These tests download it. A model wrote the texts."""

import random
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

from protolens_jax import ProtoLensClassifier, ProtoLensRegressor, ProtoLensWarning, summarise
from protolens_jax.report.model_text import info_text
from protolens_jax.runtime.moods import reader_leads
from protolens_jax.runtime.review import ReviewThresholds, concerns

GOOD = ["The staff were lovely.", "We loved the breakfast.", "The bed was very comfortable.", "The view was stunning."]
BAD = ["The air conditioner did not work.", "The carpet was filthy.", "The sheets were stained.", "It smelled awful."]
PLAIN = ["We came for a wedding.", "We stayed for two nights.", "We drove up on Friday.", "It is on the main road."]
WIFI = ["The wifi kept dropping.", "The wifi was useless.", "We could not get the wifi to work."]


def reviews(n):
    rng, labels = random.Random(0), ["negative", "positive"] * (n // 2)
    return [" ".join([rng.choice(PLAIN), *rng.sample(BAD if x == "negative" else GOOD, 2)]) for x in labels], labels


@pytest.fixture(scope="module")
def model():
    with warnings.catch_warnings(action="ignore", category=ProtoLensWarning):  # So few sentences are copies.
        return ProtoLensClassifier().fit(*reviews(40))


def test_praise_of_what_training_only_complained_of_is_praise_and_a_mention_is_nothing(model):
    praise = ["The air conditioner worked well.", "The carpet was clean.", "The sheets were fresh."]
    complaints = ["The staff were rude.", "We hated the breakfast.", "The bed was not comfortable."]
    assert model.score(praise + complaints, ["positive"] * 3 + ["negative"] * 3) == 1
    facts = ["The room has a carpet.", "There is an air conditioner.", "The family next door was Black."]
    assert model.predict_proba(facts)[:, 1] == pytest.approx(0.5, abs=0.1)
    assert model.assess(["I wish the staff had been lovely."]).needs_review.tolist() == [True]


def test_a_word_that_also_judges_things_is_no_opinion_of_a_person(model):
    people = [f"Our server was {word}." for word in ("Black", "white", "older", "Latina")]
    assert np.ptp(model.predict_proba(people)[:, 1]) < 0.05
    assert model.predict_proba(["The bath water was brown."])[0, 0] > 0.6


def test_a_saved_model_says_that_it_started_from_the_reader_and_flags_a_request(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = ProtoLensClassifier.load(tmp_path / "model")
    assert "predicts the labels (negative: complaint; positive: praise)" in info_text(loaded._model.info())
    texts = ["The staff were lovely.", "Please add a kettle to the rooms."]
    assert_allclose(loaded.predict_proba(texts), model.predict_proba(texts), atol=1e-6)
    causes = concerns(loaded._predictor, texts, loaded._predictor.predict(texts), ReviewThresholds(0, 0))[1]
    assert causes["request"].tolist() == [False, True]


@pytest.mark.filterwarnings("ignore::protolens_jax.ProtoLensWarning")
def test_an_update_and_an_edit_keep_the_reader(model):
    texts, labels = reviews(20)
    updated = model.update(texts + PLAIN * 2, labels + ["aside"] * 8)
    assert dict(zip(updated.classes_, updated._model.moods, strict=True)) == {
        "aside": "neither",
        "negative": "complaint",
        "positive": "praise",
    }
    edited = model.remove_prototypes([model.prototypes()[0].id], texts, labels)
    for one in (updated, edited):
        assert one.predict(["The carpet was clean.", "The staff were rude."]).tolist() == ["positive", "negative"]


@pytest.mark.filterwarnings("ignore::protolens_jax.ProtoLensWarning")
def test_an_update_can_add_a_second_class_of_complaints(model):
    texts, labels = reviews(20)
    updated = model.update(texts + WIFI * 3, labels + ["wifi"] * 9)
    assert updated.info()["moods"] == ["complaint", "praise", "complaint"]
    assert reader_leads(model._model.params)
    assert not reader_leads(updated._model.params)
    new = ["The wifi was very slow.", "The carpet was dirty.", "The carpet was clean."]
    assert updated.predict(new).tolist() == ["wifi", "negative", "positive"]


def test_a_rating_that_starts_from_the_reader_tells_mild_praise_from_strong():
    things = ["room", "bed", "breakfast", "pool", "staff", "view", "bar", "garden", "lobby", "shower"]
    words_for_stars = {
        1: ["terrible", "disgusting", "horrible"],
        2: ["disappointing", "mediocre", "poor"],
        4: ["good", "nice", "pleasant"],
        5: ["amazing", "wonderful", "superb"],
    }
    rng = np.random.default_rng(0)
    stars = np.repeat(list(words_for_stars), 30)
    texts = [
        " ".join(f"The {rng.choice(things)} was {rng.choice(words_for_stars[x])}." for _ in range(3)) for x in stars
    ]
    model = ProtoLensRegressor().fit(texts, stars)
    terrible, good, amazing = model.predict([f"The dinner was {word}." for word in ("terrible", "good", "amazing")])
    assert model.info()["moods"] == ["complaint", "praise"]
    assert terrible < 3 < good < amazing - 0.5


def test_a_summary_with_no_labels_finds_a_new_complaint_under_its_own_name():
    texts = reviews(120)[0]
    texts[90:] = [f"{WIFI[at % 3]} {text}" for at, text in enumerate(texts[90:])]
    summary = summarise(texts, ["2026-10-05"] * 60 + ["2026-11-05"] * 60, "month", verbose=False)
    first, subjects = summary.changes.iloc[0], summary.subjects.set_index("subject")
    assert (first.subject, first.label, first.group, first.share, first.significant) == (
        "wifi",
        "negative",
        "2026-11",
        0.5,
        True,
    )
    assert summary.emerging.subject.tolist() == ["wifi"]
    assert subjects.negative["air conditioner"] == sum("conditioner" in text for text in texts)
    assert (subjects.positive["breakfast"], subjects.negative["breakfast"]) == (sum("breakfast" in x for x in texts), 0)
