"""From descriptions and a few rows to a model, and what to label next."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from synthetic import PHRASES, ROOT, TINY_BERT, check_reasons, planted, planted_several, write_csv

from protolens_jax import ProtoLensClassifier, ProtoLensError, ProtoLensWarning
from protolens_jax.cli.main import main
from protolens_jax.cli.train_script import train_main
from protolens_jax.data.hints import class_name_phrases
from protolens_jax.runtime.arithmetic import normalised
from protolens_jax.training.guesser import Guesser
from protolens_jax.training.suggesting import _spread_out

CLASSES = list(PHRASES)
FEW, MORE, TEST = (planted(n, seed, CLASSES) for seed, n in enumerate((15, 90, 60)))


def make():
    return ProtoLensClassifier(settings={"encoder.name": TINY_BERT, "windows.whole": 48})


@pytest.fixture(scope="module")
def few():
    return make().fit(*FEW, unlabelled=[*MORE[0], *map(str.upper, FEW[0]), " "], descriptions={"odd": PHRASES["odd"]})


def test_a_setting_of_the_epochs_gets_a_notice_where_there_are_none():
    with pytest.warns(ProtoLensWarning, match="train.learning_rate has no effect with so few rows"):
        make().set_params(learning_rate=0.1).fit(*FEW)


def test_every_row_is_learned_and_scored_out_of_fold(few):
    rows, scores = few.info()["rows"], few.validation_
    assert (rows["training"], rows["validation"], scores["rows"], scores["folds"]) == (15, 0, 15, 5)
    assert 0 < rows["guessed"] <= 0.75 * 90 + 2  # The copies of labelled rows are not among them.
    assert scores["interval"][0] < min(scores["accuracy"], few.score(*TEST))
    assert scores["interval"][1] > binomtest(round(15 * scores["accuracy"]), 15).proportion_ci().high - 1e-9
    assert few.score(*TEST) > 0.8
    check_reasons(few.explain(TEST[0])[0])


def test_a_prototype_says_if_it_was_typed_or_guessed(few):
    for one in few.prototypes():
        assert (one.typed, one.guessed) == (one.text in (PHRASES["odd"], *CLASSES), one.text in MORE[0])
    guessed = next(one.text for one in few.prototypes() if one.guessed)
    assert "(from a guessed row)" in str(few.explain([guessed])[0])
    assert "(typed)" in str(few.explain([PHRASES["odd"]])[0])


def test_labels_at_random_score_no_better_than_chance():
    labels = ["1", "1", "2", "2"] * 10  # Each planted phrase has both equally often.
    with pytest.warns(ProtoLensWarning, match="no better than guessing"):
        assert make().fit(planted(40)[0], labels).validation_["accuracy"] < 0.7


def test_an_edit_keeps_its_out_of_fold_scores(few):
    edited = few.remove_prototypes([few.prototypes()[-1].id], *FEW).add_prototype("green old bridge", "bad", *FEW)
    assert (edited.edit_.rows, edited.info()["scores"]["folds"]) == (15, 5)
    assert edited.predict(["green old bridge"]) == ["bad"]


def test_one_row_for_a_class_is_enough():
    with pytest.warns(ProtoLensWarning, match="unmeasured"):
        model = make().fit(list(PHRASES.values()), CLASSES)
    assert model.predict(list(PHRASES.values())).tolist() == CLASSES


def test_several_labels_take_few_rows_too():
    (texts, labels), more = planted_several(40), planted_several(40, seed=1)
    model = ProtoLensClassifier(encoder=TINY_BERT).fit(texts, labels, descriptions=PHRASES)
    assert model.validation_["micro_f1"] > 0.7
    assert model.score(*more) > 0.6
    assert isinstance(model.suggest(more[0], 2).suggested[0], list)


def test_a_name_counts_when_it_means_something():
    names = np.array(["card_arrival", "3", "LABEL_0", "other", "topUpFailed", "A", "class 2"])
    assert class_name_phrases(names) == [("card arrival", 0), ("top up failed", 4)]


def test_texts_of_no_class_get_no_guess():
    rng, truth = np.random.default_rng(0), np.arange(300) % 3
    vectors = normalised(np.eye(3, 16)[truth] + rng.normal(0, 0.1, (300, 16))).astype("f4")
    known = np.flatnonzero(truth[:30] < 2)
    labels, sure = Guesser(vectors, truth < 0, several=False).guess(known, np.eye(2, dtype="f4")[truth[known]])
    assert (labels.argmax(axis=1)[sure].tolist(), sure.sum() > 100) == (truth[sure].tolist(), True)


def test_suggestions_are_unsure_and_unlike_each_other_and_what_is_known():
    subjects = np.eye(4, dtype="f4")[[0, 0, 1, 1, 2, 3]]
    assert _spread_out(subjects, np.array([1, 1, 0.9, 0.9, 0.1, 1]), subjects[5:], 3) == [0, 2, 4]


def test_an_afternoon_on_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_csv("classes.csv", PHRASES.items(), header=("Class", "Description"), delimiter=";")
    write_csv("more.csv", enumerate(MORE[0]), header=["id", "text"])
    first = ["train", "--descriptions=classes.csv", "--unlabelled=more.csv", f"--encoder={TINY_BERT}", "--out=first"]
    assert main([*first, "--set=windows.whole=48"]) == 0
    assert "unmeasured" in capsys.readouterr().out
    assert main(["suggest", "first", "more.csv", "-n", "36", "--out", "next.xlsx"]) == 0
    table = pd.read_excel("next.xlsx")
    assert table.text.tolist() == [MORE[0][row - 2] for row in table.row]
    assert (table.id.astype(int) + 2).tolist() == table.row.tolist()
    table.assign(label=[MORE[1][row - 2] for row in table.row]).to_excel("next.xlsx", index=False)
    assert main(["train", "next.xlsx", "--from", "first", "--out", "second"]) == 0
    assert "by cross-validation" in capsys.readouterr().out
    second = ProtoLensClassifier.load("second")
    assert second.score(*TEST) > 0.85
    assert not set(second.suggest(MORE[0], 54).text) & set(table.text)
    with pytest.raises(ProtoLensError, match="54 are different and not yet labelled"):
        second.suggest(MORE[0], 55)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (FEW, {"descriptions": {"ugly": "a mess"}}, "descriptions of 'ugly'"),
        (FEW, {"descriptions": {"bad": ["a mess", " "]}}, "of 'bad' is empty"),
        (FEW, {"descriptions": ["a mess"]}, "must be a dict"),
        (FEW, {"unlabelled": "one text"}, "not one string"),
        (([], []), {"descriptions": PHRASES}, "needs unlabelled ones"),
        (([], []), {"unlabelled": MORE[0]}, "no labelled rows"),
    ],
)
def test_bad_input_is_refused_before_the_encoder_loads(rows, options, message, tmp_path):
    with pytest.raises(ProtoLensError, match=message):
        ProtoLensClassifier(encoder=tmp_path).fit(*rows, **options)


def test_fit_the_command_and_the_script_give_one_model(tmp_path):
    table = write_csv(tmp_path / "train.csv", zip(*FEW, strict=True))
    write_csv(tmp_path / "test.csv", zip(*TEST, strict=True))
    half = [write_csv(tmp_path / f"part-{at}.csv", list(zip(*FEW, strict=True))[at : at + 8]) for at in (0, 8)]
    options = [f"--encoder={TINY_BERT}", "--set=windows.whole=48"]
    assert main(["train", str(table), *options, f"--out={tmp_path / 'one'}"]) == 0
    assert main(["train", *map(str, half), *options, f"--out={tmp_path / 'two'}"]) == 0
    run = [f"--config={ROOT / 'configs/hotel.py'}", f"--workdir={tmp_path / 'run'}", f"--config.data.path={tmp_path}"]
    assert train_main([*run, f"--config.encoder.name={TINY_BERT}", "--config.windows.whole=48"]) == 0
    expected = make().fit(*FEW).predict_proba(TEST[0])
    for folder in ("one", "two", "run/model"):
        assert ProtoLensClassifier.load(tmp_path / folder).predict_proba(TEST[0]) == pytest.approx(expected, abs=1e-5)
