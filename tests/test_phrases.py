"""Prototypes are whole phrases that differ in subject, a shortcut shows as itself, and a contrast is flagged."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from synthetic import FIXTURES, PHRASES, TINY_BERT, planted, settings, write_csv

from protolens_jax import ProtoLensClassifier, ProtoLensError, ProtoLensWarning
from protolens_jax.cli.main import main
from protolens_jax.config.settings import AlignConfig
from protolens_jax.data.rare_words import RareWords
from protolens_jax.data.splits import Examples
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.inference.predictors import as_validated
from protolens_jax.runtime.arithmetic import normalised
from protolens_jax.runtime.review import ReviewThresholds, concerns
from protolens_jax.runtime.space import Space
from protolens_jax.text.cutter import Cutter
from protolens_jax.training.alignment import realign_phrases
from protolens_jax.training.candidates import Candidates
from protolens_jax.training.cover import greedy_cover
from protolens_jax.training.grading import Grader
from protolens_jax.training.windows import WindowSample

HEADERS = {"bad": "Queue: long road", "good": "Queue: green river"}
TEXTS, LABELS = planted(240)
ROUTED = [f"{HEADERS[label]} {row}\n\n{text}" for row, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True))]


def test_a_prototype_is_its_phrases_vector_and_only_its_leaning_has_moved_since_it_was_scored(transformer):
    assert_allclose(transformer.transform([p.text for p in transformer.prototypes()]).diagonal(), 1, atol=1e-3)
    now, then = (model.params for model in (transformer._model, as_validated(transformer._model)))
    assert abs(now["prototypes"] - then["prototypes"]).max() > 1e-4
    assert_allclose(*(Space().subjects(params["prototypes"], params) for params in (now, then)), atol=1e-4)


def test_phrases_cover_each_subject_once_and_better_grades_go_first():
    axes = np.eye(4, dtype="f4")
    points, options = axes[[0] * 5 + [1] * 3 + [2]], normalised(np.vstack([axes[:3], axes[0] + 0.1 * axes[3]]))

    def choose(grades, held=axes[:0], **how):
        return greedy_cover(points, np.ones(9), options, np.array(grades), held, 4, **how)

    assert choose([0, 0, 0, 0], exactly=False) == [0, 1, 2]
    assert choose([2, 0, 0, 0], exactly=False) == [3, 1, 2]
    assert choose([0, 0, 0, 0], axes[:1], exactly=False) == [1, 2]
    assert choose([0, 0, 0, 0], exactly=True) == [0, 1, 2, 3]


def test_alignment_moves_a_prototype_to_the_middle_of_its_matches_unless_it_is_pinned():
    angles = np.array([0.0, 0.2, 0.3, 0.4, 0.6, 2.0, 2.2, 2.3, 2.4, 2.6])
    vectors = np.column_stack([np.cos(angles), np.sin(angles)]).astype("f4")
    candidates = Candidates(list("abcdefghij"), np.zeros(10, int), 1)
    assert realign_phrases(np.array([0, 5]), vectors, vectors, candidates, AlignConfig()).tolist() == [0, 7]


def test_a_whole_phrase_runs_from_pause_to_pause_and_says_something():
    text = "The room was filthy, but staff were kind. Help! q . We waited for an hour in the cold hall by the big door."
    cutter = Cutter(8)
    offsets, rows = np.array(cutter.spans(text)), Examples([text], np.zeros(1))
    sample = WindowSample(rows, np.array([len(offsets)]), offsets, np.empty(0), np.zeros(1, int))
    grader = Grader(sample, cutter, RareWords([]))
    assert [sample.string(at) for at in range(len(offsets)) if grader.is_whole(at)] == ["The room was filthy,"]


@pytest.mark.parametrize(
    ("cutter", "windows"),
    [
        (Cutter(whole=9), ["Ticket 12, closed", "It was late, and the box was torn", "More"]),
        (Cutter(whole=9, ignore="ticket 7 closed\nMore"), ["It was late, and the box was torn"]),
        (Cutter(ignore="the box was torn"), ["Ticket 12, closed", "It was late", "More"]),
        (Cutter(whole=9, ignore="the box was torn"), ["Ticket 12, closed", "It was late, and", "More"]),
    ],
)
def test_paragraphs_are_read_whole_and_ignored_clauses_not_at_all(cutter, windows):
    assert cutter.strings_of(["Ticket 12, closed\n\nIt was late, and the box was torn.\n\nMore", ""]) == windows


@pytest.fixture(scope="module")
def routed():
    with pytest.warns(ProtoLensWarning, match="Boilerplate gives the label away"):
        return ProtoLensClassifier(settings=settings("transformer") | {"windows.length": 4}).fit(ROUTED, LABELS)


def test_a_header_that_gives_the_label_away_is_a_prototype_in_its_own_words(routed):
    assert {(x["phrase"].rpartition(" ")[0], x["label"], x["share"]) for x in routed.info()["shortcuts"]} == {
        (header, label, 1) for label, header in HEADERS.items()
    }
    for explanation, label in zip(routed.explain(ROUTED[:2]), LABELS, strict=False):
        assert [r.phrase.startswith(HEADERS[label]) for r in explanation.reasons if "Queue" in r.text] == [True]


def test_one_edit_ignores_it_for_good(routed, tmp_path):
    routed.save(tmp_path / "model")
    table, swapped = (
        write_csv(tmp_path / "t.csv", zip(ROUTED, LABELS, strict=True)),
        [f"{HEADERS['good']} 9\n\n{TEXTS[0]}"],
    )
    assert main(["edit", "ignore", str(tmp_path / "model"), "--data", str(table), "--out", str(tmp_path / "new")]) == 0
    edited = ProtoLensClassifier.load(tmp_path / "new")
    assert_allclose(edited.predict_proba(swapped), edited.predict_proba(TEXTS[:1]), atol=1e-5)
    assert edited.score(*planted(40, seed=1)) > 0.9
    assert not [p for p in edited.prototypes() if "Queue" in p.text]
    assert clone(edited)._configure()[1].windows.ignore == edited._model.cutter.ignore
    with pytest.raises(ProtoLensError, match="No text has 'Queue: old town'"):
        routed.ignore(["Queue: old town"], ROUTED, LABELS)


def test_a_verdict_that_rests_on_one_side_of_a_contrast_or_on_nothing_needs_review(transformer):
    sure = transformer._twin(transformer._model.with_head(transformer._model.head.rescaled(50, 0)))
    bad = PHRASES["bad"]
    found = sure.assess([f"{bad}.", f"{bad}. lovely sunny.", f"{bad}, but {bad}.", "!"])
    assert found["needs_review"].tolist() == [False, True, False, True]
    assert found["confidence"][:3].min() > 0.8


@pytest.mark.parametrize(("as_a_whole", "flagged"), [("bad", False), ("good", True)])
def test_clauses_that_disagree_with_their_whole_sentence_need_review(transformer, monkeypatch, as_a_whole, flagged):
    predictor, asked = transformer._predictor, []
    vector = predictor.embed([PHRASES[as_a_whole]])
    monkeypatch.setattr(type(predictor), "embed", lambda _, sentences: asked.extend(sentences) or vector)
    sentence = f"{PHRASES['bad']}, but {PHRASES['bad']}."
    texts = [f"{PHRASES['bad']}. {PHRASES['bad']}.", sentence]
    causes = concerns(predictor, texts, predictor.predict(texts), ReviewThresholds(0, 0))[1]
    assert (causes["contrast"].tolist(), asked) == ([False, flagged], [sentence])


def test_a_format_3_model_updates_into_todays_network_with_its_phrases():
    old = ProtoLensClassifier.load(FIXTURES / "format-3" / "edited")
    new = old.update(*planted(240, seed=3))
    before, after = ([(p.id, p.text, p.name) for p in model.prototypes()] for model in (old, new))
    assert (after[: len(before)], "leaning" in new.params_) == (before, True)
    assert new.score(*planted(40, seed=1)) > 0.9


@pytest.mark.parametrize("wins", [True, False])
def test_top_layers_are_tuned_on_requests_and_kept_only_if_they_win(wins, monkeypatch, tmp_path):
    from protolens_jax.training import tuning

    scores = iter([0.5, 0.9 if wins else 0.1])
    monkeypatch.setattr(tuning.LogisticRegression, "score", lambda *_: next(scores))
    monkeypatch.setattr(tuning, "_FEWEST_HELD_OUT", 20)
    monkeypatch.setattr(tuning, "_FEWEST_STEPS", 20)
    model = ProtoLensClassifier(settings=settings("transformer") | {"windows.whole": 48}).fit(TEXTS, LABELS)
    model.save(tmp_path / "model")
    loaded, plain = ProtoLensClassifier.load(tmp_path / "model"), load_pretrained(TINY_BERT)
    moved = abs(loaded._model.encoder.params["layers"]["expand"]["kernel"] - plain.params["layers"]["expand"]["kernel"])
    assert (moved.max(axis=(1, 2)) > 1e-3).tolist() == [False, *[wins] * (len(moved) - 1)]
    assert loaded.score(*planted(40, seed=1)) > 0.9
    assert dataclasses.replace(loaded._model.encoder, params=plain.params).fingerprint == plain.fingerprint
