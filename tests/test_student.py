import dataclasses
import json
import multiprocessing
import pickle
import types

import jax
import numpy as np
import pytest
from compiled import apply
from numpy.testing import assert_allclose, assert_array_equal
from synthetic import FIXTURES, PHRASES, check_reasons, planted, settings, write_csv

from protolens_jax import ProtoLensClassifier, ProtoLensError, ProtoLensWarning
from protolens_jax.cli.main import main
from protolens_jax.inference.predictors import predictor_of
from protolens_jax.model.student import StudentNetwork
from protolens_jax.recipes.choosing import configure
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.student import token_runs
from protolens_jax.runtime.tokenizer import Tokens
from protolens_jax.text.ragged import runs
from protolens_jax.text.words import token_keys
from protolens_jax.training.calibration import student_losses, uncertainty_threshold
from protolens_jax.training.labelled import fit_labelled
from protolens_jax.training.lessons import more_windows

TRAIN, (NEW, NEW_LABELS) = planted(240), planted(40, seed=1)
STRANGE = "zzyx qwfp vvkj, filthy broken sink"


def test_the_student_learns_the_teachers_answers_and_reasons(alone, transformer):
    assert (alone.predict(NEW) == transformer.predict(NEW)).mean() >= 0.95
    assert [p.examples for p in alone.prototypes()] == [p.examples for p in transformer.prototypes()]
    ours, theirs = (model.embed_windows(NEW) for model in (alone, transformer))
    assert all(np.array_equal(a.offsets, b.offsets) for a, b in zip(ours, theirs, strict=True))
    assert np.mean([(a.vectors * b.vectors).sum(axis=1).mean() for a, b in zip(ours, theirs, strict=True)]) > 0.8
    for explanation in alone.explain([*NEW, "", "...", "\ud800 好"], key_words=True):
        assert explanation.reader == "student"
        check_reasons(explanation)


def test_the_tables_are_the_network_folded(alone):
    encoder = alone._model.student
    tokens = token_runs(alone._model.cutter.cut(NEW), encoder.vocabulary)
    places, windows = runs(tokens.starts, tokens.sizes)
    weights = dict(encoder.weights)
    inputs = Tokens((weights.pop("table") * weights.pop("scales"))[tokens.ids[places]], windows)
    network = jax.jit(StudentNetwork(encoder.basis.shape[1], 2).apply, static_argnums=2)
    expected = network({"params": weights}, inputs, len(tokens.sizes))
    assert_allclose(np.concatenate([text.vectors for text in alone.embed_windows(NEW)]), expected, atol=1e-4)
    logits = apply(alone.network_, alone.params_, *alone.network_inputs(NEW)).logits
    assert_allclose(logits[:, 1] - logits[:, 0], alone.decision_function(NEW), atol=1e-4)


def test_a_window_is_read_alone_and_a_batch_changes_nothing(alone):
    first, second = (
        text.vectors[-1] for text in alone.embed_windows(["old road. lovely terrace", "sink. lovely terrace"])
    )
    assert_allclose(first, second, atol=1e-6)
    many = NEW * 150  # Enough for several threads.
    assert_allclose(
        alone.decision_function(many), [alone.decision_function([text])[0] for text in NEW] * 150, atol=1e-4
    )


def test_unknown_words_go_to_the_transformer_or_match_nothing(sped_up, alone, transformer):
    strange, sure = sped_up.explain([STRANGE, NEW[np.abs(alone.decision_function(NEW)).argmax()]])
    assert (strange.reader, sure.reader) == ("transformer", "student")
    assert strange.logits == pytest.approx(transformer.explain([STRANGE])[0].logits)
    assert not alone.explain(["zzyx qwfp!"])[0].reasons
    assert alone.assess(["zzyx qwfp!"])["needs_review"].all()


def test_the_bar_keeps_as_many_texts_as_the_loss_allows():
    doubts, losses = np.array([0.1, 0.4, 0.2, 0.3]), np.array([0.0, 0.5, 0.1, 0.3])
    kept = [(doubts <= uncertainty_threshold(doubts, losses, loss)).sum() for loss in (0, 0.05, 0.11, 0.5)]
    assert kept == [1, 2, 3, 4]


def test_edits_apply_to_both_readers(sped_up):
    edited = sped_up.add_prototype("green market bridge", "bad", *TRAIN)
    for model in (edited._model.student_alone(), dataclasses.replace(edited._model, student=None)):
        (explanation,) = edited._twin(model).explain(["green market bridge"])
        assert (explanation.label, explanation.reasons[0].typed) == ("bad", True)


def test_it_saves_and_pickles_with_or_without_the_transformer(sped_up, alone, tmp_path):
    for model, heavy in ((sped_up, True), (alone, False)):
        model.save(tmp_path / "model")
        assert (tmp_path / "model" / "encoder.safetensors").exists() == heavy
        for copy in (ProtoLensClassifier.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
            assert_array_equal(copy.predict_proba([*NEW, STRANGE]), model.predict_proba([*NEW, STRANGE]))


def test_bad_requests_are_refused_before_any_work(transformer, alone):
    light = ProtoLensClassifier.load(FIXTURES / "format-1" / "light")
    for model, texts, loss, message in [
        (light, NEW, 0.003, "the light encoder"),
        (alone, NEW, 0.003, "a student of"),
        (transformer, NEW, 3, "share of accuracy"),
        (transformer, NEW[:5] * 9, None, "at least 20 different"),
    ]:
        with pytest.raises(ProtoLensError, match=message):
            model.speed_up(texts, loss)
    with pytest.raises(ProtoLensError, match="student alone"):
        alone.update(*TRAIN)


def test_an_update_says_that_the_student_goes(sped_up):
    with pytest.raises(ProtoLensWarning, match="has no student"):
        sped_up.update(*TRAIN)


def test_the_command_takes_texts_without_labels(transformer, tmp_path, capsys):
    transformer.save(tmp_path / "model")
    data = write_csv(tmp_path / "texts.csv", ([text] for text in TRAIN[0][:60]), header=["text"])
    assert main(["speed-up", f"{tmp_path}/model", f"--data={data}", f"--out={tmp_path}/fast", "--max-loss=none"]) == 0
    assert "Replaced the transformer" in capsys.readouterr().out
    assert main(["explain", f"{tmp_path}/fast", PHRASES["bad"], "--format=jsonl"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["label"], found["reader"]) == ("bad", "student")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_a_fork_the_runtime_answers_and_jax_gives_an_error(transformer, paper):
    expected = [model.predict(NEW) for model in (transformer, paper)]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(transformer.predict, [NEW]).get(30), expected[0])
        with pytest.raises(ProtoLensError, match=r"forked.*spawn"):
            pool.apply_async(paper.predict, [NEW]).get(30)


def test_a_typed_word_that_the_student_does_not_know_goes_to_the_transformer(sped_up, alone):
    edited, text = sped_up.add_prototype("old ptomaine", "bad", *TRAIN), f"we went to the {PHRASES['good']}. old %s"
    typed, other = edited.explain([text % "Ptomaine", text % "khachapuri"])
    assert (typed.reader, other.label) == ("transformer", "good")
    assert [reason.text for reason in typed.reasons if reason.typed] == ["old Ptomaine"]
    assert edited.predict(["old Ptomaine"]) == ["bad"]
    with pytest.raises(ProtoLensError, match="does not know every word"):
        alone.add_prototype("old ptomaine", "bad", *TRAIN)


def test_the_light_recipe_teaches_on_a_sample_and_keeps_the_student_alone(monkeypatch, tmp_path):
    monkeypatch.setattr("protolens_jax.training.light._TEACHER_WINDOWS", 500)
    fitted = fit_labelled(*configure(None, settings("light")), *TRAIN, verbose=False, show_notices=False)
    assert len(fitted.task.train) < fitted.model.provenance.rows["training"] == 216
    assert (fitted.model.encoder, fitted.model.edited) == (None, False)
    assert predictor_of(fitted.model).logits(NEW).argmax(axis=1).tolist() == [0, 1] * 20


def test_the_expected_loss_keeps_its_promise(transformer):
    texts, labels = planted(1200, seed=5, classes=list(PHRASES))
    labels = [label if label != "odd" else ("bad", "good")[at % 2] for at, label in enumerate(labels)]
    (edit,) = transformer.speed_up(texts, 0.003, y=labels).info()["edits"]
    assert 0 <= edit["expected_loss"] <= 0.002


def test_only_a_student_of_moods_learns_from_the_written_opinions(transformer, monkeypatch):
    own = {word for text in TRAIN[0] for word in token_keys(text)}

    def new_words():
        windows = more_windows(transformer._model, TRAIN[0], 50)
        assert len(windows) <= 600
        return {word for window in windows for word in token_keys(window)} - own

    assert not new_words()
    monkeypatch.setattr(Model, "moods", ["complaint", "praise"])
    assert len(new_words()) > 300
    assert "{" not in new_words()


def test_a_sure_student_that_differs_from_an_unsure_transformer_loses_nothing(sped_up):
    model = dataclasses.replace(sped_up._model, head=types.SimpleNamespace(logits=lambda scores: scores))
    theirs, ours = [[0, 0.5], [0, 4], [0, 4]], [[4, 0], [0.5, 0], [0, 1]]
    losses = student_losses(model, types.SimpleNamespace(scores=np.array([theirs, ours])))
    assert losses == pytest.approx([0, np.tanh(1.25), 0])
