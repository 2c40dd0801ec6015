"""Splits, notices, calibration, and knowing when to ask a person."""

import csv
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from synthetic import PHRASES, TINY_BERT, planted, settings, write_csv

from protolens_jax import ProtoLensClassifier, ProtoLensError, ProtoLensWarning
from protolens_jax.cli.main import main
from protolens_jax.data.classes import find_classes
from protolens_jax.data.splits import Examples, hold_out, stratified_order
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.runtime.coverage import coverage
from protolens_jax.runtime.heads import CompetingHead, Linear
from protolens_jax.runtime.provenance import Split
from protolens_jax.runtime.review import ReviewThresholds, assess
from protolens_jax.runtime.targets import ONE_LABEL
from protolens_jax.runtime.training_words import TrainingVocabulary
from protolens_jax.text.copies import text_keys
from protolens_jax.training.head_task import Scored
from protolens_jax.training.notices import data_notices, leak_notices
from protolens_jax.training.scaling import calibrate_head

TEXTS, LABELS = planted(240)


def notices(texts, labels):
    classes, numbers = find_classes(labels)
    return " ".join(data_notices(*hold_out(Examples(texts, numbers), 0.1, 0), classes))


@given(st.lists(st.tuples(st.integers(0, 30), st.booleans(), st.integers(0, 2)), min_size=20), st.booleans())
def test_copies_stay_on_one_side_and_every_class_trains(rows, several):
    rows += [(40 + n, False, 0) for n in range(3)]
    texts, labels = [f"Text {n}!" if loud else f"text  {n}" for n, loud, _ in rows], np.array([row[2] for row in rows])
    examples = Examples(texts, np.eye(3, dtype=bool)[labels] if several else labels)
    train, held = hold_out(examples, 0.3, 0)
    assert len(train) + len(held) == len(rows)
    assert not {rows[at - 1][0] for at in train.rows()} & {rows[at - 1][0] for at in held.rows()}
    assert_array_equal(train.classes(), examples.classes())


def test_without_copies_the_split_is_that_of_the_first_release():
    examples = Examples([f"text {n}" for n in range(100)], np.arange(100) % 7)
    assert hold_out(examples, 0.1, 3)[1].rows().tolist() == sorted(stratified_order(examples.labels, 3)[-10:] + 1)


def test_clean_data_gets_no_notice():
    assert notices(TEXTS, LABELS) == ""


@pytest.mark.parametrize(
    ("texts", "labels", "notice"),
    [
        (TEXTS * 2, LABELS * 2, "240 of the 480 rows are copies"),
        ([*TEXTS, TEXTS[0].upper()], [*LABELS, "good"], "contradictory labels in 1 case"),
        ([text + " and so on" * 4 * (row % 2) for row, text in enumerate(TEXTS)], LABELS, "Length alone predicts"),
        ([*TEXTS, "a goat"], [*LABELS, "odd"], "too few to learn or to judge: 'odd'"),
        (TEXTS[:100], LABELS[:100], "Only 10 rows are held out"),
    ],
)
def test_a_fault_in_the_data_gets_its_notice(texts, labels, notice):
    assert notice in notices(texts, labels)


def test_unread_text_gets_a_notice_before_any_encoding(monkeypatch):
    monkeypatch.setattr(VectorEncoder, "read", lambda *_, **__: pytest.fail("encoded"))
    texts = [f"{chr(0x4E00 + row)}很好" for row in range(240)]
    with pytest.raises(ProtoLensWarning, match=r"cannot read 100% .*paraphrase-multilingual"):
        ProtoLensClassifier(encoder=TINY_BERT).fit(texts, LABELS)


def test_copies_with_random_labels_score_about_a_half():
    labels = np.random.default_rng(0).permutation(LABELS).tolist()
    with pytest.warns(ProtoLensWarning) as caught:
        model = ProtoLensClassifier(settings=settings("transformer")).fit(TEXTS * 2, labels * 2)
    assert model.validation_["accuracy"] < 0.75
    assert ["copies" in str(notice.message) or "guessing" in str(notice.message) for notice in caught] == [True] * 2


@pytest.mark.parametrize("error", [0.3, 3.0])
def test_calibration_finds_the_scale(error):
    rng = np.random.default_rng(0)
    scores = rng.exponential(size=(4000, 3)).astype("f4")
    labels = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    head = CompetingHead(Linear(error * np.eye(3, dtype="f4"), np.zeros(3, "f4"), np.zeros(3, "f4")))
    fitted = calibrate_head(head, Scored(scores, labels, np.ones(4000)), ONE_LABEL, lambda head: head)
    assert_allclose(fitted.layer.kernel, np.eye(3), atol=0.08)


def test_coverage_by_hand():
    confidence, correct = np.repeat([0.9, 0.8, 0.7], [5, 20, 20]), np.arange(45) < 26
    assert coverage(confidence, correct, 0.85) == (0.85, 25 / 45, 0.8)  # 0.85 ** 25 is under 5%.
    assert coverage(confidence, correct, 0.9) == (0.9, 0.0, None)


def test_assess_flags_what_is_unfamiliar_or_unsure(transformer):
    texts = [f"we went {PHRASES['bad']}", ""]
    found = transformer.assess(texts)
    assert list(found) == ["label", "confidence", "familiarity", "needs_review"]
    assert found["needs_review"].tolist() == [False, True]
    assert_allclose(found["confidence"], transformer.predict_proba(texts).max(axis=1))
    assert 0.5 < found["familiarity"][0] <= 1
    assert found["familiarity"][1] == 0
    assert not transformer.assess(texts, accuracy=0.85)["needs_review"][0]
    predictor, prediction = transformer._predictor, transformer._predictor.predict(texts[:1])
    bars = [ReviewThresholds(0.5, 0.5), ReviewThresholds(1.1, 0.5), ReviewThresholds(0.5, 1.1)]
    assert [assess(predictor, texts[:1], prediction, bar).needs_review[0] for bar in bars] == [False, True, True]
    with pytest.warns(ProtoLensWarning, match="24 held-out rows cannot show"):
        assert transformer.assess(texts, accuracy=0.999)["needs_review"].all()
    with pytest.raises(ProtoLensError, match="between 0 and 1"):
        transformer.assess(texts, accuracy=98)


def test_review_and_reasons_come_as_last_columns(saved, tmp_path, capsys):
    table = write_csv(tmp_path / "new.csv", [("a1", f"we saw a {PHRASES['bad']}"), ("a2", "")], ("id", "text"))
    assert main(["predict", str(saved), str(table), "--review", "--reasons=1"]) == 0
    first, blank = csv.DictReader(capsys.readouterr().out.splitlines())
    assert list(first)[-6:] == [
        "confidence",
        "familiarity",
        "needs_review",
        "reason_1",
        "reason_1_support",
        "reason_1_phrase",
    ]
    assert "filthy" in first["reason_1"] or "sink" in first["reason_1"]
    assert (blank["predicted_label"], blank["needs_review"]) == ("", "True")


@pytest.mark.parametrize("ending", ["csv", "xlsx", "jsonl"])
def test_explain_keeps_the_other_columns(saved, transformer, ending, tmp_path):
    text = f"=we saw a {PHRASES['bad']}"
    table, out = (
        write_csv(tmp_path / "new.csv", [("007", text, "good")], ("id", "text", "label")),
        tmp_path / f"out.{ending}",
    )
    assert main(["explain", str(saved), str(table), "--out", str(out)]) == 0
    if ending == "jsonl":
        record = json.loads(out.read_text())
        assert (record["id"], record["label"], record["input_label"]) == ("007", "bad", "good")
        return
    frame = (pd.read_csv if ending == "csv" else pd.read_excel)(out, dtype={"id": str})
    assert set(zip(frame["id"], frame["text"], strict=True)) == {("007", "'" * (ending == "csv") + text)}
    assert frame["support"].sum() == pytest.approx(-transformer.decision_function([text])[0], abs=1e-3)


def test_audit_puts_changed_labels_first(tmp_path, capsys):
    labels = ["good" if row in (4, 50, 130) else label for row, label in enumerate(LABELS)]
    labels[130] = "godo"
    table = write_csv(tmp_path / "train.csv", zip(TEXTS, labels, strict=True))
    found = ProtoLensClassifier(settings=settings("transformer")).audit(TEXTS, labels)
    assert (len(found), set(found["row"][:3]), set(found["suggested"][:3])) == (240, {4, 50, 130}, {"bad"})
    assert found["score"].is_monotonic_decreasing
    assert "resembles" in found["reasons"][0]
    assert (
        main(["audit", str(table), *(f"--set={name}={value}" for name, value in settings("transformer").items())]) == 0
    )
    assert [int(row["row"]) - 2 for row in csv.DictReader(capsys.readouterr().out.splitlines())] == found[
        "row"
    ].tolist()


def test_old_rows_keep_their_side_and_few_new_ones_are_held_out():
    texts, labels = [f"text {n}" for n in range(2030)], np.append(np.arange(2000) % 2, [2] * 30)
    train, held = hold_out(Examples(texts[:2000], labels[:2000]), 0.1, 0)
    earlier = Split(text_keys(train.texts), text_keys(held.texts))
    _, now = hold_out(Examples(texts, labels), 0.1, 1, earlier=earlier)
    assert (list(now.texts)[:200], now.labels[200:].tolist()) == (list(held.texts), [2] * 3)
    assert "too high" in leak_notices(earlier, hold_out(train, 0.1, 0, earlier=earlier)[1])[0]


def test_wording_is_the_share_of_rare_words_that_the_class_has_used():
    classes, one = ["card", "loan"], np.eye(2, dtype=bool)
    rows = [f"{text} {n}" for n in range(4) for text in ("my card declined", "my loan rate")] + ["my horoscope"]
    wording = TrainingVocabulary.of(rows, one[np.arange(9) % 2], classes, None)
    texts = ["My CARD, declines", "my card declined", "my horoscope", ""]
    (known, wrong_class, rare, empty), native = wording.coverage(texts, one[[0, 1, 0, 0]], classes)
    assert (known, empty, len(wording.words)) == (pytest.approx(1, abs=1e-4), 0, 5)
    assert (wrong_class, rare) == pytest.approx(np.log(1.1) / np.log([1.1 * 2.2**2, 1.1 * 11]), abs=1e-4)
    assert native[1] == 1 > 0.5 > native[2]
