import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import FILLER, PHRASES, planted, write_csv

from protolens_jax import ProtoLensError
from protolens_jax.cli.main import main
from protolens_jax.evaluate.marks import marked_spans
from protolens_jax.evaluate.rationales import DeletableWords, at_random, by_lime, chosen_runs

SHORT, LABELS = planted(30, seed=3)
TEXTS = [f"{' '.join(FILLER[:14])} {text} {' '.join(FILLER[14:])}" for text in SHORT]


def test_words_are_kept_whole_and_in_order():
    words = DeletableWords("One, two<br />three four five.")
    chosen = words.under([(1, 2), (16, 21)])
    assert (words.only(chosen), words.only(~chosen)) == ("One, three four", "two five.")
    assert DeletableWords("").only(DeletableWords("").under([])) == ""


@given(st.lists(st.booleans(), max_size=40))
def test_random_spans_hold_as_many_words_in_no_more_runs(flags):
    chosen = np.array(flags, bool)
    moved = at_random(chosen, np.random.default_rng(0))
    assert (len(moved), moved.sum()) == (len(chosen), chosen.sum())
    assert len(chosen_runs(moved)) <= len(chosen_runs(chosen))


def test_a_random_span_is_equally_likely_anywhere():
    rng = np.random.default_rng(0)
    starts = [chosen_runs(at_random(np.arange(6) < 3, rng))[0, 0] for _ in range(2000)]
    assert np.bincount(starts) / 2000 == pytest.approx([0.25] * 4, abs=0.04)


def test_lime_finds_the_words_that_a_known_model_uses():
    def probability(texts):
        return np.array([0.5 + 0.3 * ("sink" in t) + 0.1 * ("road" in t) - 0.4 * ("town" in t) for t in texts])

    words = DeletableWords("we saw the town sink near that road today")
    assert words.only(by_lime(words, 2, probability, 200, np.random.default_rng(0))) == "sink road"


def test_the_measures_are_those_of_deleting_and_keeping_by_hand(transformer):
    text = TEXTS[0]
    explanation = transformer.explain([text])[0]
    span = explanation.reasons[0]
    column = transformer.classes_.tolist().index(explanation.label)
    whole, without, alone = transformer.predict_proba([text, text[: span.start] + text[span.end :], span.text])[
        :, column
    ]
    found = transformer.faithfulness([text], top=1)
    expected = {"comprehensiveness": whole - without, "sufficiency": whole - alone, "same_label": float(alone > 0.5)}
    assert found["methods"]["protolens"] == pytest.approx(expected, abs=1e-5)
    assert found["share_of_words"] == len(span.text.split()) / len(text.split())
    assert found["words_per_span"] == len(span.text.split())


def test_by_default_it_measures_the_rows_of_the_display(model):
    text = f"{PHRASES['bad']} {' '.join(FILLER)} {PHRASES['good']} {' '.join(FILLER)} {PHRASES['bad']}"
    quoted = re.findall(r'^ +[+-][\d.]+  \(\d+\) "(.*)"$', str(model.explain([text])[0]), re.MULTILINE)
    assert len(quoted) > 1
    assert model.faithfulness([text])["share_of_words"] == len(" ".join(quoted).split()) / len(text.split())


def test_the_top_spans_beat_random_ones(transformer):
    found = transformer.faithfulness(TEXTS, LABELS, top=1, lime_samples=40)
    ours, chance = found["methods"]["protolens"], found["methods"]["random"]
    assert ours["comprehensiveness"] > 3 * chance["comprehensiveness"]
    assert ours["sufficiency"] < chance["sufficiency"]
    assert found["methods"]["lime"]["comprehensiveness"] > chance["comprehensiveness"]
    flipped = transformer.faithfulness(TEXTS, LABELS[1:] + LABELS[:1])["prototypes"]["purity"]
    assert found["prototypes"] == pytest.approx({"count": 6, "distinct": 6, "cosine": 1, "purity": 1 - flipped}, 1e-3)
    assert flipped < 0.3


def test_texts_without_words_give_plain_json(model):
    found = json.loads(json.dumps(model.faithfulness(["", " "], lime_samples=10), allow_nan=False))
    assert found["share_of_words"] is None
    assert found["methods"]["protolens"]["comprehensiveness"] == pytest.approx(0, abs=1e-6)


def test_overlap_counts_words(transformer):
    text = TEXTS[0]
    span = transformer.explain([text])[0].reasons[0]
    n, total = len(span.text.split()), len(text.split())
    found = transformer.rationale_overlap([text], [[(span.start, span.start + 1), (0, 2)]], top=1)
    assert found == pytest.approx(
        {"texts": 1, "precision": 1 / n, "recall": 0.5, "f1": 2 / (n + 2), "chance": 2 / total}
    )
    with pytest.raises(ProtoLensError, match="1 texts and 2 lists"):
        transformer.rationale_overlap([text], ["we", "we"])


def test_marks_are_whole_words_in_any_case_and_spacing():
    text = "Bad badge, it\u2019s bad<br />service. 很好吃"
    found = marked_spans(text, ["bad", "IT'S  bad", "bad service", "", None, "好吃"], "Here")
    assert [text[a:b] for a, b in found] == ["Bad", "bad", "it\u2019s bad", "bad<br />service", "好吃"]
    for wrong in ("badg", (5, 999), 3):
        with pytest.raises(ProtoLensError, match="Here"):
            marked_spans(text, [wrong], "Here")


def test_the_command_measures_and_names_a_bad_row(saved, tmp_path, capsys):
    data = write_csv(tmp_path / "test.csv", zip(TEXTS, LABELS, strict=True))
    rows = [(text, PHRASES[label].replace(" ", " | ", 1)) for text, label in zip(TEXTS, LABELS, strict=True)]
    marks = write_csv(tmp_path / "marks.csv", rows + rows[:1], header=("Text", "Rationale"), delimiter=";")
    command = ["eval", str(saved), str(data), "--faithfulness", "--sample=10", f"--rationales={marks}"]
    assert main([*command, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["rows"], found["faithfulness"]["texts"], found["rationales"]["texts"]) == (30, 10, 30)
    assert found["rationales"]["precision"] > 2 * found["rationales"]["chance"]
    assert main(command) == 0
    assert f"precision {found['rationales']['precision']:.3f}" in capsys.readouterr().out
    write_csv(marks, [rows[0], (TEXTS[1], "no such words")], header=("text", "rationale"))
    assert main(command) == 1
    assert "Row 3" in capsys.readouterr().err
