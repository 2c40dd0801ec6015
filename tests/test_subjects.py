"""Subjects that are found by meaning, and a table of them that is their whole definition. A model wrote the texts."""

import pandas as pd
import pytest
from synthetic import planted, write_csv

from protolens_jax import ProtoLensError, summarise
from protolens_jax.cli.main import main
from protolens_jax.summary.subjects import read_subjects
from protolens_jax.summary.terms import TermFinder, words_in

LISTED = [
    "towel",
    "battery",
    "box",
    "front desk",
    "desk",
    "hotel",
    "staff",
    "clean",
    "freeze",
    "refunds",
    "goods",
    "order",
]
OF_A_BICYCLE = {
    "saddle": ["The saddle is agony.", "I adore the saddle.", "The saddle tilts forward.", "Lovely soft saddle."],
    "brakes": ["The brakes squeal.", "The brakes are excellent.", "Please fit better brakes.", "Weak brakes."],
    "quality": ["The quality is poor.", "Outstanding quality.", "I expected better quality.", "The quality is fine."],
}
BICYCLE_TEXTS = [text for texts in OF_A_BICYCLE.values() for text in texts]


def subjects_of(texts, table):
    rows = summarise(texts, subjects=table, verbose=False).rows.dropna(subset="subject")
    return [sorted(set(rows.subject[rows.row == row]) - {"general"}) for row in range(len(texts))]


def test_a_listed_word_counts_in_any_form_and_only_in_its_own_sense():
    expected = {
        "The Towels and smell": ["towel"],
        "No batteries or boxes.": ["battery", "box"],
        "The front desk was slow.": ["front desk"],
        "The desk wobbled.": ["desk"],
        "The hotel staff": ["staff"],
        "The staff at the hotel": ["staff"],
        "We stayed at the hotel.": ["hotel"],
        "A clean hotel": ["clean", "hotel"],
        "It was not clean.": ["clean"],
        "They never cleaned.": ["clean"],
        "It froze twice.": ["freeze"],
        "It keeps freezing.": ["freeze"],
        "They wouldn't refund a penny.": ["refunds"],
        "I was refunded quickly.": ["refunds"],
        "The goods were dented.": ["goods"],
        "The tea was good.": [],
        "Our order was cold.": ["order"],
        "You must queue in order to get a towel.": ["towel"],
    }
    found = subjects_of(list(expected), {"subject": LISTED, "words": None})
    assert dict(zip(expected, found, strict=True)) == expected


def test_a_subject_counts_by_its_examples_too():
    table = {
        "subject": ["connectivity", "the money that we ask for it"],
        "examples": ["The wifi is slow. | I cannot get a signal.", ["It costs too much."]],
    }
    texts = ["The internet kept dropping.", "Far too expensive.", "The soup was cold.", "Never again."]
    assert subjects_of(texts, table) == [["connectivity"], ["the money that we ask for it"], [], []]


def test_an_opinion_counts_for_the_thing_named_just_before_it():
    texts = [
        "We sat on the terrace. It was wonderful.",
        "I ordered the risotto. It was cold. I hated it.",
        "We sat on the terrace. The risotto was awful.",
        "We sat on the terrace. I will never go back.",
        "It was awful.",
    ]
    summary = summarise(texts, subjects={"subject": ["terrace", "risotto"], "words": None}, verbose=False)
    opinions = summary.rows[summary.rows.label != "neutral"]
    assert list(zip(opinions.row, opinions.subject, opinions.label, strict=True)) == [
        (0, "terrace", "positive"),
        (1, "risotto", "negative"),
        (2, "risotto", "negative"),
        (3, "general", "negative"),
        (4, "general", "negative"),
    ]


def test_subjects_are_found_by_meaning_and_bare_verdicts_make_none():
    texts = [
        *BICYCLE_TEXTS,
        "Terrible.",
        "Never again!",
        "I love it.",
        "😡😡",
        "😡😡😡",
        "XXXX XXXX.",
        "XXXX XXXX XXXX.",
    ]
    summary = summarise(texts, verbose=False)
    rows = summary.rows.dropna(subset="subject").query("subject != 'general'")
    found = {subject.split(",")[0]: [texts[row] for row in own.row] for subject, own in rows.groupby("subject")}
    assert found == OF_A_BICYCLE


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_an_unedited_table_repeats_the_counts(ending, tmp_path):
    texts = [*BICYCLE_TEXTS, "The seat is rock hard.", "It takes ages to stop.", "-brakes rub | badly"]
    table = write_csv(tmp_path / "t.csv", [[text] for text in texts], ["text"])
    assert main(["summary", str(table), f"--out={tmp_path / f'first.{ending}'}"]) == 0
    given = tmp_path / {"csv": "first-subjects.csv", "xlsx": "first.xlsx"}[ending]
    assert main(["summary", str(table), f"--subjects={given}", f"--out={tmp_path / 'again.csv'}"]) == 0
    first = pd.read_csv(given) if ending == "csv" else pd.read_excel(given, "subjects")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "again-subjects.csv"), first)
    assert first.examples.str.contains(" | ", regex=False).any()


def test_a_file_of_subjects_may_have_examples_alone(tmp_path):
    path = write_csv(tmp_path / "s.csv", [["Noise", "It was loud. | We could not sleep."]], ["Subject", "Examples"])
    subjects = read_subjects(path)
    assert (subjects.words, subjects.examples) == (
        {"Noise": []},
        {"Noise": ["It was loud.", "We could not sleep."]},
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"name": ["a"]}, "columns `subject` and `words`"),
        ({"subject": ["a", "b"], "words": ["bed", "Beds"]}, "'Beds' is in both 'a' and 'b'"),
        ({"subject": [None], "words": ["bed"]}, "no subject beside them"),
        ({"subject": ["a"], "words": ["bed pillow sheet duvet cover"]}, "Put commas"),
        ({"subject": ["General"], "words": ["bed"]}, "Take another name"),
        ({"subject": [], "words": []}, "and has 0"),
        ({"subject": ["a"], "examples": [list(map(str, range(20_001)))]}, "limit is 20,000"),
    ],
)
def test_a_bad_table_of_subjects_is_refused_before_any_work(table, message):
    with pytest.raises(ProtoLensError, match=message):
        summarise(["a text"], subjects=table)


@pytest.mark.parametrize(
    ("word", "clause", "other"),
    [
        ("cafe\u0301", "Un bon CAFÉ.", "cafe"),
        ("インターネット", "部屋のインターネットが遅い", "部屋"),
        ("कमरा", "कमरा गंदा था", "कमरों"),
    ],
)
def test_a_subjects_word_is_found_in_any_script(word, clause, other):
    finder = TermFinder(read_subjects({"subject": ["one"], "words": [word]}).terms, lambda *_: 0.0)
    assert [[found.subject for found in finder.find(words_in(text))] for text in (clause, other)] == [[0], []]


def test_texts_in_another_language_are_counted_by_words_alone(transformer):
    texts = ["Maten var kald og servitøren var veldig sur.", "Rommet var skittent, og det luktet røyk i gangen."]
    summary = transformer.summarise(texts, subjects={"subject": ["mat"], "words": ["maten"], "examples": ["Kald mat."]})
    assert (summary.subjects.texts.tolist(), len(summary.key_points)) == ([1], 0)


def test_a_subject_that_training_had_is_not_new_for_matching_more_by_its_examples(transformer):
    subjects = {"subject": ["terrace"], "words": ["patio"], "examples": ["lovely sunny terrace"]}
    summary = transformer.summarise(planted(60, seed=6)[0], subjects=subjects)
    assert (summary.subjects.texts[0] > 10, summary.emerging.subject.tolist()) == (True, [])


@pytest.mark.parametrize(
    ("clause", "subjects"),
    [
        ("The bed/staff were awful.", [0, 1]),
        ("The night-staff were slow.", [1]),
        ("Check in took an hour.", [2]),
        ("Checkin took an hour.", [2]),
        ("The wi-fi was down.", [3]),
        ("A well-known place.", []),
    ],
)
def test_a_hyphen_or_a_slash_hides_no_listed_word(clause, subjects):
    finder = TermFinder({("bed",): 0, ("staff",): 1, ("check-in",): 2, ("wifi",): 3}, likeness=lambda *_: 1.0)
    assert [found.subject for found in finder.find(words_in(clause))] == subjects
