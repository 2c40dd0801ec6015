"""Reasons, key words and what a display makes of them."""

import json
import pickle
import random
import re
import textwrap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from synthetic import FILLER, PHRASES, TINY_BERT, check_reasons, planted

from protolens_jax import ProtoLensClassifier
from protolens_jax.evaluate.metrics import measure
from protolens_jax.evaluate.reporting import commonest_confusions
from protolens_jax.report.metrics_text import metrics_text
from protolens_jax.runtime.display import account_of
from protolens_jax.runtime.explanation import Explanation
from protolens_jax.runtime.heads import Linear, LinearHead
from protolens_jax.runtime.model import StoredPrototype
from protolens_jax.runtime.model_parts import ModelParts
from protolens_jax.runtime.reasons import Shares, TextScores
from protolens_jax.runtime.records import Example
from protolens_jax.runtime.targets import ONE_LABEL
from protolens_jax.text.cutter import Cutter

CLASSES = ("bad", "good", "good", "odd")


def reviews(n, seed):
    """Two sentences of filler, and one with the planted phrase."""
    rng, (texts, labels) = random.Random(seed), planted(n, seed, CLASSES)
    for text, label in zip(texts, labels, strict=True):
        sentences = [" ".join(rng.choices(FILLER, k=5)) for _ in range(2)] + [f"{text.split()[0]} {PHRASES[label]}"]
        yield ". ".join(rng.sample(sentences, 3)) + ".", label


TRAIN, TRAIN_LABELS = map(list, zip(*reviews(240, 0), strict=True))
TEXTS, LABELS = map(list, zip(*reviews(24, 1), strict=True))


@pytest.fixture(scope="module")
def plain():
    """Every setting but the encoder is the default."""
    return ProtoLensClassifier(encoder=TINY_BERT).fit(TRAIN, TRAIN_LABELS)


@pytest.mark.parametrize("name", ["plain", "paper", "transformer"])
def test_reasons_are_exact_and_apart_for_every_encoder(name, request):
    model = request.getfixturevalue(name)
    phrases = {prototype.id: prototype.text for prototype in model.prototypes()}
    explanations = model.explain([*TEXTS, " ".join(TEXTS), "", "???", "a<br />lovely <b>sunny</b> terrace 😍"], True)
    for explanation in explanations:
        check_reasons(explanation)
        assert explanation.reader == "transformer"
        assert all(reason.phrase == phrases[reason.prototype] for reason in explanation.reasons)
        assert explanation.baseline == pytest.approx(model.explain([""])[0].logits, abs=1e-5)
    rows = [(text, label) for text, label in reviews(400, 1) if label != "odd"]  # Enough that no one text decides.
    hits = []
    for explanation, (_, label) in zip(model.explain([text for text, _ in rows], True), rows, strict=True):
        key_words = explanation.reasons[0].key_words if explanation.reasons else ()
        hits.append(bool(key_words) and key_words[0].text in PHRASES[label])
    assert np.mean(hits) > 0.8


def test_no_match_gives_the_prior_and_no_absence_counts(plain):
    assert plain.score(TEXTS, LABELS) >= 0.95
    assert_allclose(plain.predict_proba([""])[0], [0.25, 0.5, 0.25], atol=1e-5)
    for explanation in plain.explain(TEXTS):
        assert explanation.top(present=False) == []
        assert all(value >= 0 for reason in explanation.reasons for value in reason.contributions.values())


def test_a_clause_that_is_no_reason_can_be_replaced(plain):
    clauses = [sentence for text in TRAIN for sentence in re.findall(r"\w[^.]*\.", text)]
    idle = [clause for clause, found in zip(clauses, plain.explain(clauses), strict=True) if not found.reasons][:5]
    assert len(idle) > 1
    logits = plain.decision_function([f"{PHRASES['bad']}. {clause} {PHRASES['odd']}." for clause in idle])
    assert_allclose(logits, logits[[0] * len(idle)], atol=1e-4)


def test_wrapped_lines_give_the_same_probabilities(plain):
    assert_allclose(plain.predict_proba([textwrap.fill(t, 16) for t in TEXTS]), plain.predict_proba(TEXTS), atol=1e-6)


def test_every_prototype_has_a_weight_and_counts_its_texts(plain):
    for model in (plain, plain.remove_prototypes([0], TRAIN, TRAIN_LABELS)):
        assert all(
            p.weights[p.label] >= 0.1 and sum(p.weights.values()) == p.weights[p.label] for p in model.prototypes()
        )
        named = [{reason.prototype for reason in e.reasons} for e in model.explain(TRAIN)]
        missing = [sum(p.id in ids for ids in named) - p.n_texts for p in model.prototypes()]
        assert 0 <= np.sum(missing) < 0.2 * sum(map(len, named))  # A tenth of the rows was held out.


@pytest.mark.filterwarnings("ignore:Only .* rows are held out")
def test_emoji_alone_can_be_learned():
    texts = [f"{word} {emoji}" for word in FILLER for emoji in "😭👍"]
    model = ProtoLensClassifier(4, encoder=TINY_BERT).fit(texts, ["sad", "glad"] * len(FILLER))
    assert model.predict(["old town 😭", "old town 👍"]).tolist() == ["sad", "glad"]


def test_an_explanation_is_small_plain_data(plain):
    explanation = plain.explain(TEXTS, key_words=True)[0]
    assert len(pickle.dumps(explanation)) < 6000
    copy = pickle.loads(pickle.dumps(explanation))
    assert (copy.to_dict(), str(copy)) == (explanation.to_dict(), str(explanation))
    assert len(pickle.dumps(plain.explain(TEXTS))) < 2000 * len(TEXTS)


def by_hand(effects, bias, rival=None, length=1):
    """One word for each row of `effects`, under windows of `length` words, each with a prototype of its own."""
    effects, bias = np.array(effects, "f4"), np.array(bias, "f4")
    numbers, ones = np.arange(len(effects)), np.ones(len(effects), "f4")
    prototypes = [StoredPrototype(n, 0, (Example(f"phrase {n}", 1.0),)) for n in numbers.tolist()]
    classes, head = list("abcde")[: len(bias)], LinearHead(Linear(effects, bias, 0 * ones))
    parts = ModelParts(classes, "light", prototypes, head, ONE_LABEL, Cutter(), None, None)
    windows = np.column_stack([4 * numbers, 4 * (numbers + length) - 1])
    shares = Shares(numbers, numbers, ones, ones)
    scoring = TextScores(bias + effects.sum(axis=0), ones, ones, shares, numbers, windows)
    (verdict,) = ONE_LABEL.verdicts(scoring.logits[None], classes, [rival])
    return Explanation(" ".join(f"w{n:02}" for n in range(len(effects) + length - 1)), scoring, parts, verdict)


EFFECTS = st.lists(st.integers(0, 40).map(lambda n: n * (n > 15) / 8), min_size=3, max_size=3)


@given(st.lists(EFFECTS, min_size=1, max_size=25), EFFECTS, st.sampled_from([None, "a", "c"]), st.integers(1, 4))
def test_the_rows_listed_and_the_baseline_give_the_verdict(effects, bias, rival, length):
    explanation = by_hand(effects, bias, rival, length)
    check_reasons(explanation)
    summary = account_of(explanation)
    logits = {name: x + sum(r.contributions[name] for r in summary.rows) for name, x in explanation.baseline.items()}
    assert max(logits, key=logits.get) == explanation.label
    assert abs(summary.rest) <= max((abs(row.support) for row in summary.rows), default=0)
    assert "".join(piece.text for piece in summary.pieces) == explanation.text
    marked = " ".join(piece.text for piece in summary.pieces if piece.reason).split()
    assert {f"w{n + at:02}" for n, row in enumerate(effects) if any(row) for at in range(length)} == set(marked)


def test_the_display_by_hand():
    explanation = by_hand([[0, 0.1, 0], [3, 0, 0], [0, 0, 0], [0, 1, 0.5]], [0, 0.5, 0])
    assert str(explanation).splitlines() == [
        'a (75.3%) is the answer, mainly because of "w01".',
        "  | [w00]- [w01](1) w02 [w03](2)",
        "  Evidence for a (+) or for b (-):",
        '   +3.00  (1) "w01"',
        '              resembles "phrase 1" (prototype 1, similarity 1.00)',
        '   -1.00  (2) "w03"',
        '              resembles "phrase 3" (prototype 3, similarity 1.00)',
        "   -0.10  1 weaker reason, marked above",
        "   -0.50  baseline",
        "   +1.40  total",
    ]


def test_a_mistake_is_compared_with_its_true_class():
    explanation = by_hand([[3, 0, 0], [0, 1, 0.5]], [0, 0, 0], rival="c")
    assert (explanation.runner_up, [reason.support for reason in explanation.reasons]) == ("b", [3, -0.5])
    assert "for a (+) or for c (-)" in str(explanation)


def test_the_compact_form_has_the_leading_classes_and_stays_exact():
    explanation = by_hand([[3, 0, 0, 1, 0], [0, 0.5, 0, 0, 0], [0, 0, 2, 0, 0.1]], [0] * 5)
    compact = json.loads(json.dumps(explanation.to_dict(compact=True)))
    assert compact["logits"] == {"a": 3, "c": 2, "d": 1}
    assert [reason["contributions"] for reason in compact["reasons"]] == [
        {"a": 3, "c": 0, "d": 1},
        {"a": 0, "c": 2, "d": 0},
    ]
    assert "evidence" not in compact


def test_a_spans_weight_is_its_share_of_the_score():
    other = by_hand([[1, 0]], [0, 0])
    shares = Shares(np.array([0, 2]), np.array([0, 0]), np.array([0.08, 0.92]), np.ones(2))
    extents, windows = np.array([2]), np.array([[0, 1], [2, 3], [4, 5]])
    scoring = TextScores(np.array([1.0, 0]), np.ones(1), np.ones(1), shares, extents, windows)
    explanation = Explanation("x y z", scoring, other._parts, other._verdict)
    assert [(span.text, round(span.weight, 6)) for span in explanation.evidence[0].spans] == [("z", 0.92), ("x", 0.08)]


def test_neighbours_with_one_prototype_are_one_reason(plain):
    (reason,) = plain.explain([f"{PHRASES['bad']}. {PHRASES['bad']}."])[0].reasons
    assert reason.text.count(PHRASES["bad"]) == 2


def test_with_many_classes_the_terminal_gives_the_rows_of_confused_pairs():
    classes, labels = np.array([f"c{n}" for n in range(20)]), np.array([3, 3, 5, 7])
    logits = np.eye(20)[[4, 4, 5, 1]]
    printed = metrics_text(
        measure(ONE_LABEL, logits, labels, classes),
        "",
        commonest_confusions(logits.argmax(axis=1), labels, classes, np.arange(2, 6)),
    )
    assert [line.split() for line in printed.splitlines()[-2:]] == [
        ["c3", "c4", "2", "2,", "3"],
        ["c7", "c1", "1", "5"],
    ]
