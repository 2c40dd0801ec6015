"""The three properties that make an explanation true, for both networks."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from synthetic import FILLER, PHRASES, planted

from protolens_jax.inference import scorers as scoring

AWKWARD = [
    "",
    " ",
    "ok",
    "???",
    "İİİ ẞ 👩🏽‍💻 e\u0301te\u0301. filthy broken sink\n\n好",
    "a<br />lovely <b>sunny</b> terrace",
    "\ud83d \x00",
]
TEXTS = [*planted(30, seed=1)[0], *AWKWARD, " ".join(planted(5, seed=2)[0])]


def test_bias_and_contributions_add_up_to_the_logit(model):
    margins, chances = model.decision_function(TEXTS), model.predict_proba(TEXTS)
    assert np.isfinite(chances).all()
    for row, explanation in enumerate(model.explain(TEXTS)):
        plain = json.loads(json.dumps(explanation.to_dict(), allow_nan=False))
        assert len(plain["evidence"]) == len(model.prototypes())
        for name in model.classes_:
            total = plain["bias"][name] + sum(item["contributions"][name] for item in plain["evidence"])
            assert total == pytest.approx(plain["logits"][name], abs=1e-4)
        assert plain["logits"]["good"] - plain["logits"]["bad"] == pytest.approx(margins[row], abs=1e-4)
        assert_allclose(list(plain["probabilities"].values()), chances[row], atol=1e-6)
        supports = [
            item.contributions[explanation.label] - item.contributions[explanation.runner_up]
            for item in explanation.evidence
        ]
        assert supports == pytest.approx(sorted(supports, reverse=True))


def test_spans_slice_the_original_text(model):
    spans = [(e.text, span) for e in model.explain(TEXTS) for item in e.evidence for span in item.spans]
    assert len(spans) > len(TEXTS)
    assert all(span.text and span.text == text[span.start : span.end] for text, span in spans)
    assert any("filthy broken" in span.text for text, span in spans if text.startswith("İ"))


def test_the_planted_phrase_is_the_span_found(model):
    texts, labels = planted(60, seed=3)
    long = [f"{' '.join(FILLER[:9])} {text} {' '.join(FILLER[9:18])}" for text in texts]
    assert model.score(texts, labels) >= 0.95
    hits = []
    for explanation, label in zip(model.explain(long), labels, strict=True):
        span = next(item for item in explanation.evidence if item.present).spans[0].text
        hits.append(len(set(span.split()) & set(PHRASES[label].split())) >= 2 and len(span) < len(explanation.text) / 2)
    assert np.mean(hits) >= 0.9


def test_the_result_does_not_depend_on_the_batch(model):
    together = model.decision_function(TEXTS)
    assert_allclose([model.decision_function([text])[0] for text in TEXTS], together, atol=1e-3)
    assert_allclose(model.decision_function(TEXTS[::-1] * 3)[: len(TEXTS)][::-1], together, atol=1e-3)


def test_prototypes_are_distinct_training_text_that_finds_itself(model):
    training, prototypes = planted(240)[0], model.prototypes()
    assert len({prototype.text for prototype in prototypes}) == len(prototypes)
    assert all(any(example.text in text for text in training) for p in prototypes for example in p.examples)
    similarity = model.transform([prototype.text for prototype in prototypes])
    assert_allclose(similarity.diagonal(), [prototype.examples[0].similarity for prototype in prototypes], atol=2e-3)
    assert similarity.diagonal().min() > 0.99
    assert all(p.weights[p.label] == max(p.weights.values()) for p in prototypes)


def test_in_the_papers_network_an_ordinary_score_contributes_nothing(paper):
    model = paper
    explanations = model.explain(planted(240)[0])
    by_id = [sorted(explanation.evidence, key=lambda item: item.prototype) for explanation in explanations]
    contributions = np.array([[item.contributions["good"] for item in row] for row in by_id])
    assert (abs(contributions.mean(axis=0)) <= 0.1 * contributions.std(axis=0)).all()
    owners = [prototype.label for prototype in model.prototypes()]
    assert all(
        item.present == (own > 0)
        for row in by_id
        for item in row
        if (own := item.contributions[owners[item.prototype]])
    )


def test_a_text_without_words_says_so(model):
    explanation = model.explain([""])[0]
    assert not any(item.present or item.spans for item in explanation.evidence)
    assert "no words" in str(explanation)
    assert "resembles" not in str(explanation)


def test_a_very_long_row_is_scored_whole_and_pads_no_other(model, monkeypatch):
    shapes, forward = [], scoring._forward
    monkeypatch.setattr(scoring, "_forward", lambda *args: shapes.append(args[3].shape[:2]) or forward(*args))
    long = "we went to town " * 5000 + PHRASES["bad"]
    explanation = model.explain([*planted(1000)[0], long])[-1]
    assert explanation.label == "bad"
    assert explanation.top()[0].spans[0].end > long.index("filthy")
    assert sum(rows * windows for rows, windows in shapes) < 80_000


def test_new_lengths_need_few_compilations(paper):
    before = scoring._forward._cache_size()
    paper.predict(["road " * n for n in range(1, 400, 3)])
    assert scoring._forward._cache_size() - before <= 10
    before = scoring._forward._cache_size()
    paper.predict(["town " * n for n in range(2, 390, 5)])
    assert scoring._forward._cache_size() == before
