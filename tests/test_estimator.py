import pickle
import warnings

import numpy as np
import pandas as pd
import pyarrow
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from synthetic import FILLER, PHRASES, planted, settings

from protolens_jax import ProtoLensClassifier, ProtoLensError, ProtoLensWarning
from protolens_jax.data.classes import weigh_classes
from protolens_jax.encoders.engines import OnDevices
from protolens_jax.training import loop

TEXTS, LABELS = planted(240)
NEW, NEW_LABELS = planted(40, seed=1)


def make(kind="transformer", changes=None, **options):
    return ProtoLensClassifier(settings=settings(kind) | (changes or {}), **options)


@pytest.mark.filterwarnings("ignore:Only .* rows are held out")
def test_works_with_scikit_learn_tools():
    assert cross_val_score(make(epochs=1), TEXTS, LABELS, cv=2, scoring="roc_auc").min() > 0.9
    pipeline = make_pipeline(make(epochs=1), LogisticRegression())
    search = GridSearchCV(pipeline, {"protolensclassifier__random_state": [0, 1]}, cv=2, error_score="raise")
    assert search.fit(TEXTS, LABELS).score(NEW, NEW_LABELS) > 0.9


def test_clone_pickle_and_features(model):
    assert clone(model).get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        clone(model).predict(NEW)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(NEW), model.predict_proba(NEW))
    assert model.transform(NEW).shape == (40, len(model.get_feature_names_out()))
    assert model.predict([]).shape == (0,)
    assert model.predict_proba([]).shape == (0, 2)


def test_the_same_seed_gives_the_same_model_from_a_shuffled_column(model):
    other = clone(model).set_params(random_state=1).fit(TEXTS, LABELS)
    frame = pd.DataFrame({"text": TEXTS, "label": LABELS}, index=np.random.default_rng(0).permutation(240))
    again = clone(model).fit(frame["text"], frame["label"])
    assert_array_equal(again.predict_proba(pd.Series(NEW, index=range(40, 0, -1))), model.predict_proba(NEW))
    assert not np.allclose(other.predict_proba(NEW), model.predict_proba(NEW))


def test_another_k_or_learning_rate_encodes_nothing(transformer, monkeypatch):
    monkeypatch.setattr(OnDevices, "_device_for", lambda *_: pytest.fail("encoded again"))
    assert len(make(n_prototypes=4, learning_rate=1e-3, epochs=1).fit(TEXTS, LABELS).prototypes()) == 4


@pytest.mark.parametrize("names", [(10, -2), (True, False), (1.0, 3.0)])
def test_labels_come_back_as_given(names, tmp_path):
    given = dict(zip(("bad", "good"), names, strict=True))
    make().fit(TEXTS, [given[label] for label in LABELS]).save(tmp_path / "model")
    model = ProtoLensClassifier.load(tmp_path / "model")
    assert model.classes_.tolist() == sorted(names)
    predicted = model.predict(NEW).tolist()
    assert predicted == [given[label] for label in NEW_LABELS]
    assert {type(label) for label in [*predicted, model.explain(NEW)[0].label]} == {type(names[0])}


def test_a_rare_class_gets_a_prototype_and_its_own_scores():
    texts = planted(990, classes=["good"])[0] + planted(10, classes=["bad"])[0]
    model = make(changes={"windows.stride": 1}, class_weight="balanced", epochs=2).fit(
        texts, ["good"] * 990 + ["bad"] * 10
    )
    assert any(p.label == "bad" and p.weights["bad"] > 0 for p in model.prototypes())
    assert model.validation_["per_class"]["bad"]["rows"] == 1
    assert model.score(NEW, NEW_LABELS) > 0.9


def test_class_weights():
    labels, classes = np.array([0, 0, 0, 1]), np.array(["a", "b"])
    assert_allclose(weigh_classes("balanced", labels, classes), [2 / 3, 2])
    assert_allclose(weigh_classes({"b": 5}, labels, classes), [0.5, 2.5])


@pytest.mark.filterwarnings("ignore:These classes have fewer")
@pytest.mark.filterwarnings("ignore:Only .* rows are held out")
def test_many_classes_choose_their_own_k():
    labels = [f"{first} {second}" for first in FILLER[:4] for second in FILLER[10:15]] * 6
    texts = [f"{label} {FILLER[row % 7 + 20]}" for row, label in enumerate(labels)]
    model = make(changes={"model.n_prototypes": 0, "windows.stride": 1}).fit(texts, labels)
    assert {prototype.label for prototype in model.prototypes()} == set(labels)
    assert model.decision_function(texts).shape == (120, 20)
    assert model.score(texts, labels) > 0.8


def test_fewer_prototypes_than_classes_get_a_notice():
    with pytest.raises(ProtoLensWarning, match="1 classes get none"):  # The tests turn notices into errors.
        make(n_prototypes=2).fit(*planted(240, classes=list(PHRASES)))


@pytest.mark.filterwarnings("ignore:.* are copies")
@pytest.mark.filterwarnings("ignore:Only .* rows are held out")
@pytest.mark.filterwarnings("ignore:Length alone")
def test_too_few_distinct_phrases_give_fewer_prototypes_and_a_notice():
    texts = [f"{PHRASES[label]}.{' After noon.' * (row % 4 < 2)}" for row, label in enumerate(LABELS)]
    with pytest.warns(ProtoLensWarning, match="Using 3 prototypes instead of 6"):
        model = make(epochs=1).fit(texts, LABELS)
    assert sorted(p.text for p in model.prototypes()) == ["After noon.", "filthy broken sink.", "lovely sunny terrace."]


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        (["a", "b"], ["x", "x"], "at least two classes"),
        ([], [], "at least two classes"),
        (["a", "b"], ["x", ["x", "y"]], "mix two forms: row 0 .* row 1"),
        (["a", "b"], [["x"], [None]], "Row 1 .* blank"),
        (["a", "b"], 2 * np.eye(2), "only 0 and 1"),
        (["a", "b", "c"], ["Good", "good ", "bad"], "'Good' and 'good '"),
        (["a", "b", "c"], ["caf\xe9", "cafe\u0301.", "bad"], "differ only in"),
        (["a", "b", "c"], ["x", None, float("nan")], "rows 1, 2"),
        (["a", "b"], ["x", 1], "mix text and numbers"),
        (["a", "b"], ["x"], "2 texts but 1 labels"),
        (FILLER, list(range(len(FILLER))), "a label of its own"),
        ("ab", ["x", "y"], "not one string"),
        (["a", 3], ["x", "y"], "row 1 .* int"),
        (["a", "b" * 500_001], ["x", "y"], "row 1 .* limit is 500,000"),
    ],
)
def test_bad_data_is_refused_before_the_encoder_loads(texts, labels, message, tmp_path):
    with pytest.raises(ProtoLensError, match=message):
        ProtoLensClassifier(encoder=tmp_path).fit(texts, labels)


def test_an_unseen_label_counts_as_a_mistake(transformer):
    assert transformer.score([PHRASES["bad"]] * 4, ["bad", "neutral", "bad", "bad"]) == 0.75


def test_arrow_arrays_are_taken(transformer):
    arrays = pyarrow.chunked_array([NEW[:9], NEW[9:]]), pyarrow.array(NEW_LABELS)
    assert transformer.score(*arrays) == transformer.score(NEW, NEW_LABELS)


def test_sample_weights_count():
    flipped = ["good" if label == "bad" else "bad" for label in LABELS]
    texts, labels = [*TEXTS, *planted(240, seed=7)[0]], [*LABELS, *flipped]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ProtoLensWarning)
        assert make().fit(texts, labels, sample_weight=[0.02] * 240 + [1] * 240).score(NEW, NEW_LABELS) < 0.2
    assert make().fit(texts, labels, sample_weight=[1] * 240 + [0] * 240).info()["rows"] == {
        "training": 216,
        "validation": 24,
    }
    with pytest.raises(ProtoLensError, match="zero or more"):
        make().fit(TEXTS, LABELS, sample_weight=[-1] * 240)


def test_a_missing_text_keeps_its_row(transformer):
    with pytest.warns(ProtoLensWarning, match="rows 1"):
        chances = transformer.predict_proba(pd.Series([NEW[0], None, NEW[1]]))
    assert_allclose(chances, transformer.predict_proba([NEW[0], "", NEW[1]]))


def test_a_loss_that_is_not_finite_stops_training():
    with pytest.raises(ProtoLensError, match="no longer finite"):
        make(learning_rate=1e30).fit(TEXTS, LABELS)


def test_streaming_learns_and_fine_tuning_is_saved(transformer, tmp_path):
    weights = transformer._model.encoder.fingerprint
    streamed = make(changes={"encoder.mode": "streaming"}).fit(TEXTS, LABELS)
    assert streamed._model.encoder.fingerprint == weights
    assert streamed.score(NEW, NEW_LABELS) >= 0.95

    changes = {
        "encoder.fine_tune": True,
        "encoder.learning_rate": 3e-3,
        "encoder.dtype": "bfloat16",
        "train.accumulate": 2,
    }
    n_compiled = loop._step_in_place._cache_size()
    make(changes=changes).fit(TEXTS, LABELS).save(tmp_path / "tuned")
    assert loop._step_in_place._cache_size() == n_compiled + 1
    tuned = ProtoLensClassifier.load(tmp_path / "tuned")
    before, after = (model._model.encoder.params["tokens"] for model in (transformer, tuned))
    assert abs(before - after).max() > 1e-3
    assert tuned.score(NEW, NEW_LABELS) >= 0.95
    assert tuned.transform([p.text for p in tuned.prototypes()]).diagonal().min() > 0.99
