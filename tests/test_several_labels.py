"""Texts with any number of labels, from Python and from tables."""

import csv
import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import MultiLabelBinarizer
from synthetic import FIXTURES, PHRASES, TINY_BERT, check_reasons, planted_several, settings, write_csv

from protolens_jax import ProtoLensClassifier, ProtoLensError
from protolens_jax.cli.main import main
from protolens_jax.cli.train_script import train_main
from protolens_jax.data.classes import find_classes
from protolens_jax.data.columns import ColumnRequest
from protolens_jax.data.source import ReadOptions
from protolens_jax.data.tables import Table
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.runtime.targets import SeveralLabels

TRAIN = planted_several(240)
TEXTS, LABELS = planted_several(40, seed=1)
TREE = settings("paper") | {"model.head": "tree"}
BOTH = f"we went {PHRASES['bad']} past the old {PHRASES['odd']} on monday"


def matrix(labels):
    return np.array([[name in row for name in PHRASES] for row in labels], int)


@pytest.fixture(scope="module")
def several():
    return ProtoLensClassifier(6, encoder=TINY_BERT).fit(*TRAIN)


def test_it_answers_with_lists_and_can_say_none(several):
    predicted = several.predict(TEXTS)
    assert f1_score(matrix(LABELS), matrix(predicted), average="micro") > 0.95
    assert several.predict(["we went to the old town", "", BOTH]) == [[], [], ["bad", "odd"]]
    assert (
        several.score(TEXTS, LABELS)
        == several.score(TEXTS, matrix(LABELS))
        == np.mean([a == b for a, b in zip(predicted, LABELS, strict=True)])
    )
    assert several.score([BOTH] * 2, [["odd", "bad"], ["odd", "bad", "new"]]) == 0.5
    assert several.validation_["micro_f1"] > 0.9


def test_each_label_has_exact_reasons_in_its_own_words(several):
    explanation = pickle.loads(pickle.dumps(several.explain([BOTH], key_words=True)[0]))
    check_reasons(explanation)
    for name in ("bad", "odd"):
        view = explanation.for_label(name)
        check_reasons(view)
        assert (view.label, view.logits[name]) == (name, pytest.approx(explanation.logits[name]))
        assert view.probabilities[name] == pytest.approx(explanation.probabilities[name])
        assert view.reasons[0].key_words[0].text in PHRASES[name]
        assert explanation.to_dict(compact=True)["reasons_by_label"][name][0]["text"] == view.reasons[0].text
    assert explanation.for_label("good").label == "not good"
    assert str(explanation).count("applies, mainly because of") == 2
    assert str(several.explain([""])[0]).startswith("No label")


def test_a_repeat_or_another_topic_moves_no_logit(several):
    once, twice, other = several.decision_function(
        [f"{PHRASES['bad']}.{more}" for more in ("", f" {PHRASES['bad']}.", f" {PHRASES['odd']}.")]
    )
    assert_allclose([twice[0], other[0]], once[0], atol=1e-4)


@pytest.mark.filterwarnings("ignore:Boilerplate")
def test_a_matrix_gets_a_matrix_back_and_the_light_encoder_works(tmp_path):
    frame = pd.DataFrame(matrix(TRAIN[1]), columns=list(PHRASES))[["odd", "bad", "good"]]
    ProtoLensClassifier(settings=settings("light") | {"train.epochs": 30}).fit(TRAIN[0], frame).save(tmp_path / "model")
    model = ProtoLensClassifier.load(tmp_path / "model")
    assert model.classes_.tolist() == ["odd", "bad", "good"]
    assert f1_score(matrix(LABELS)[:, [2, 0, 1]], model.predict(TEXTS), average="micro") > 0.9
    for view in model.explain([BOTH])[0].views:
        check_reasons(view)
    texts, labels = planted_several(240, seed=2)
    updated = model.update(
        texts, [row + ["about a town"] * ("town" in text) for text, row in zip(texts, labels, strict=True)]
    )
    assert updated.classes_.tolist() == ["odd", "bad", "good", "about a town"]
    assert updated.predict([BOTH])[0, :3].tolist() == [1, 1, 0]


def test_lists_of_zeros_and_ones_in_a_table_are_a_matrix(tmp_path):
    (tmp_path / "t.jsonl").write_text('{"text": "a", "label": [0, 1, 0]}\n{"text": "b", "label": [1, 1, 0]}')
    labels = Table(tmp_path / "t.jsonl", ColumnRequest("text"), ColumnRequest("label")).labelled().labels
    assert find_classes(labels)[1].tolist() == [[False, True, False], [True, True, False]]


def test_a_new_class_from_a_file_is_a_number_if_the_old_ones_are():
    assert find_classes(["1", "2", "0"], [0, 1])[0].tolist() == [0, 1, 2]


def test_it_is_edited_and_measured(several):
    edited = several.remove_prototypes([0], *TRAIN).add_prototype("green station", "odd", *TRAIN)
    assert "odd" in edited.predict(["green station"])[0]
    methods = several.faithfulness(TEXTS, LABELS)["methods"]
    assert methods["protolens"]["comprehensiveness"] > methods["random"]["comprehensiveness"]
    assert several.assess([BOTH])["label"][0] == ["bad", "odd"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.score(TEXTS, matrix(LABELS)[:, :2]), "has 2 columns, and the model has 3"),
        (lambda model: model.update(TEXTS, ["bad"] * 40), "takes a list of labels for each text"),
        (lambda model: model.update(TEXTS, matrix(LABELS)[:, :2]), "has 2 columns"),
        (
            lambda model: ProtoLensClassifier(settings=TREE).fit(*TRAIN),
            "one label for each text",
        ),
    ],
)
def test_the_wrong_form_is_refused_before_encoding(several, call, message, monkeypatch):
    monkeypatch.setattr(VectorEncoder, "read", lambda *_, **__: pytest.fail("encoded"))
    with pytest.raises(ProtoLensError, match=message):
        call(several)


@pytest.mark.parametrize(
    "cells",
    [
        ["a;b", " b ; a;", "", "c"],
        ["['a', 'b']", '["b", "a"]', "[]", "['c']"],
        ["['a' 'b']", "('b', 'a')", "()", "('c',)"],
    ],
)
def test_a_separator_divides_a_cell(cells, tmp_path):
    path = write_csv(tmp_path / "t.csv", [("text here", cell) for cell in cells])
    assert Table(
        path, ColumnRequest("text"), ColumnRequest("label"), ReadOptions(label_separator=";")
    ).labelled().labels == [
        ("a", "b"),
        ("b", "a"),
        (),
        ("c",),
    ]


def test_joined_labels_are_refused_in_python_too():
    for labels in (["delay,staff", "staff,delay", "delay"], ["['a']", "['a', 'b']"]):
        with pytest.raises(ProtoLensError, match="--label-separator ','"):
            find_classes(labels)
    with pytest.raises(ProtoLensError, match="--label-separator"):
        ProtoLensClassifier(encoder=TINY_BERT).fit(TRAIN[0], ["|".join(row) or "none" for row in TRAIN[1]])


def test_the_commands(several, tmp_path, capsys):
    folder, model = tmp_path / "data", str(tmp_path / "run" / "model")
    folder.mkdir()
    write_csv(folder / "train.csv", [(text, "|".join(row)) for text, row in zip(*TRAIN, strict=True)])
    test = str(write_csv(folder / "test.csv", [(7, BOTH, "bad|good"), (8, "old town", "")], ("id", "text", "label")))
    preset = tmp_path / "preset.py"
    preset.write_text(f"def get_config(): return {{'data.path': {str(folder)!r}, 'data.label_separator': '|'}}")
    flags = [f"--config={preset}", f"--workdir={tmp_path / 'run'}", f"--config.encoder.name={TINY_BERT}"]
    assert train_main([*flags, "--config.model.n_prototypes=6"]) == 0
    assert "micro F1" in capsys.readouterr().out
    assert_allclose(ProtoLensClassifier.load(model).predict_proba(TEXTS), several.predict_proba(TEXTS), atol=1e-5)
    assert "not good" in (tmp_path / "run" / "report.html").read_text()
    assert main(["predict", model, test, "--reasons", "2", "--review"]) == 0
    first, second = csv.DictReader(capsys.readouterr().out.splitlines())
    assert (first["predicted_label"], second["predicted_label"]) == ("bad|odd", "")
    assert {first["reason_1_label"], first["reason_2_label"]} == {"bad", "odd"}
    assert main(["predict", model, test, "--out", str(tmp_path / "out.parquet")]) == 0
    assert pd.read_parquet(tmp_path / "out.parquet")["predicted_label"].map(list).tolist() == [["bad", "odd"], []]
    assert main(["explain", model, test]) == 0
    assert "This is a mistake: it is labelled bad, good." in capsys.readouterr().out


def test_cross_val_score_takes_several_labels_as_a_matrix():
    texts, labels = planted_several(120)
    model, matrix = ProtoLensClassifier(encoder=TINY_BERT), MultiLabelBinarizer().fit_transform(labels)
    assert cross_val_score(model, texts, matrix, scoring="f1_micro", cv=2).min() > 0.7


def test_a_label_with_no_words_of_its_own_is_given_only_where_no_other_is():
    has_words = np.arange(100) % 2 == 0
    logits = np.column_stack([np.where(has_words, 3.0, -3.0), np.full(100, -0.4)])
    targets = SeveralLabels().tuned(logits, labels := np.column_stack([has_words, ~has_words]), np.array([-3.0, -0.4]))
    assert (targets.decide(logits) == labels).all()
    assert targets.decide(np.array([[3.0, 1.0]])).all()  # With a reason, it stands beside the other.


def test_a_fallback_is_stored_and_explained(tmp_path):
    model = ProtoLensClassifier.load(FIXTURES / "format-5" / "several")
    first, *others = model.classes_.tolist()
    targets = SeveralLabels((0.9, *[0.5] * len(others)), (0.001, *[0.5] * len(others)))
    model._twin(dataclasses.replace(model._model, targets=targets)).save(tmp_path / "model")
    plain, other = ProtoLensClassifier.load(tmp_path / "model").explain(["", PHRASES[others[0]]])
    assert (plain.label, other.label) == ([first], others[:1])
    assert [one.for_label(first).label for one in (plain, other)] == [first, f"not {first}"]
