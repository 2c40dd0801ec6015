import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from synthetic import TINY_BERT, planted, settings

from protolens_jax import ProtoLensClassifier, ProtoLensWarning
from protolens_jax.config import WindowConfig
from protolens_jax.encoders import lexicon
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.encoders.lexicon import LexicalEncoder, count_terms
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.training.fit import fit_labelled

TEXTS, LABELS = planted(240)
NEW, NEW_LABELS = planted(40, seed=1)


def make(kind="transformer", **changes):
    return ProtoLensClassifier(settings=settings(kind) | {"encoder.lexicon": True} | changes)


@pytest.fixture(scope="module")
def whole():
    """An encoder for which a short text is one window."""
    return VectorEncoder(load_pretrained(TINY_BERT), WindowConfig(64, 64))


@pytest.fixture(scope="module")
def fitted():
    return make().fit(TEXTS, LABELS)


def test_the_odds_are_those_of_scikit_learn(whole):
    texts, names = planted(90, classes=("bad", "good", "odd"))
    labels = np.unique(names, return_inverse=True)[1]
    words = CountVectorizer(ngram_range=(1, 2), binary=True, min_df=2, token_pattern=r"\w+").fit(texts)
    logs = MultinomialNB(fit_prior=False).fit(words.transform(texts), labels).predict_log_proba(words.transform(NEW))
    expected = lexicon._SCALE * np.arcsinh(logs - logs.mean(axis=1, keepdims=True))
    assert_allclose(count_terms(whole, texts, labels, 3).odds(NEW), expected, atol=1e-4)


def test_training_texts_do_not_see_their_own_labels():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{word}" for word in rng.integers(0, 1000, 8)) for _ in range(400)]
    labels = rng.integers(0, 2, 400)
    task = fit_labelled(make(**{"train.epochs": 1})._config(), texts, labels, verbose=False, notices=False).task

    def guessed(rows):
        odds = rows.take(np.arange(len(task.train)), (len(task.train), 8)).odds
        return (odds.sum(axis=1).argmax(axis=1) == task.train.labels).mean()

    assert guessed(task.train_rows) < 0.6
    assert guessed(task.encoder.read(task.train.texts)) > 0.85


@pytest.mark.parametrize("counted", [["one", "two"], ["", "\ud800 a", "\ud800 a"]])
def test_unknown_words_and_empty_texts_have_even_odds(whole, counted):
    encoder = LexicalEncoder(whole, count_terms(whole, counted, np.arange(len(counted)) % 2, 2))
    assert not encoder.read(["", "unheard of"]).take(np.arange(2), (2, 8)).odds.any()


def test_the_three_properties_hold(fitted):
    assert fitted.score(NEW, NEW_LABELS) >= 0.95
    model = fitted._model
    alone, among = (
        model.encoder.read([text]) for text in ("filthy broken sink", "filthy broken sink. lovely sunny terrace")
    )
    first = [rows.take(np.arange(1), (1, 8)).odds[0, 0] for rows in (alone, among)]
    assert_array_equal(*first)
    assert first[0][0] > 0 > first[0][1]
    assert fitted.transform([p.text for p in fitted.prototypes()]).diagonal().min() > 0.999
    for found in (explanation.to_dict() for explanation in fitted.explain(NEW[:5])):
        for label, logit in found["logits"].items():
            total = found["bias"][label] + sum(part["contributions"][label] for part in found["evidence"])
            assert total == pytest.approx(logit, abs=1e-4)


def test_it_can_be_steered(fitted):
    edited = fitted.remove_prototypes([0], TEXTS, LABELS).add_prototype("broken filthy sink", "bad", TEXTS, LABELS)
    assert edited.transform(["broken filthy sink"])[0, -1] == pytest.approx(1, abs=1e-4)
    assert edited.score(NEW, NEW_LABELS) >= 0.95
    assert not edited._model.encoder.held_out


def test_it_is_saved_whole(fitted, tmp_path):
    for _ in range(2):  # The second replaces the first.
        fitted.save(tmp_path / "model")
    for copy in (ProtoLensClassifier.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert_array_equal(copy.predict_proba(NEW), fitted.predict_proba(NEW))


def test_streaming_counts_the_same_and_learns(fitted):
    streamed = make(**{"encoder.mode": "streaming"}).fit(TEXTS, LABELS)
    assert_array_equal(streamed._model.encoder.lexicon.counts, fitted._model.encoder.lexicon.counts)
    assert streamed.score(NEW, NEW_LABELS) >= 0.95


def test_the_light_encoder_goes_without(light):
    with pytest.warns(ProtoLensWarning, match="no effect with the light encoder"):
        model = make("light").fit(TEXTS, LABELS)
    assert_array_equal(model.predict_proba(NEW), light.predict_proba(NEW))
