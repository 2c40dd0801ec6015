"""The opinion reader in summaries. These tests download its encoder. A model wrote the texts."""

import numpy as np
import pandas as pd
import pytest
from browsing import WIDTHS, check_access, opened, shown
from synthetic import ROOT, finish, write_csv

from protolens_jax import ProtoLensError, ProtoLensWarning, summarise
from protolens_jax.cli.main import main
from protolens_jax.encoders.language import foreign_share
from protolens_jax.reader import reader
from protolens_jax.reader.decoding import CHANGE, OUTPUTS, choose_kinds, decode_clauses, find_replies
from protolens_jax.reader.kinds import Kind
from protolens_jax.reader.tokens import MOST_WORDS, passage_edges

SUBJECTS = {"subject": ["kettle", "balcony", "invoice", "courier"], "words": None}


def themes(texts, **options):
    """Each text's pairs of subject and label."""
    rows = summarise(texts, subjects=SUBJECTS, verbose=False, **options).rows.dropna(subset="label")
    return [
        sorted(zip(own.subject, own.label, strict=True)) for own in (rows[rows.row == n] for n in range(len(texts)))
    ]


EXPECTED = {
    "The balcony was immaculate.": [("balcony", "positive")],
    "The kettle leaked all over the worktop.": [("kettle", "negative")],
    "The invoice is dated the third of June.": [("invoice", "neutral")],
    "Could you please let us download the invoice as a PDF?": [("invoice", "request")],
    "It would be lovely if the balcony had a chair.": [("balcony", "request")],
    "The courier was delightful and the kettle was filthy.": [("courier", "positive"), ("kettle", "negative")],
    "Dreadful kettle, beautiful balcony.": [("balcony", "positive"), ("kettle", "negative")],
    "The kettle and the balcony were excellent.": [("balcony", "positive"), ("kettle", "positive")],
    "My previous kettle was hopeless.": [("kettle", "neutral")],
    "The kettle has stopped leaking.": [("kettle", "positive")],
    "The courier gets 1/10 from me.": [("courier", "negative")],
}


def test_praise_complaints_and_requests_count_for_their_own_subjects():
    assert dict(zip(EXPECTED, themes(list(EXPECTED)), strict=True)) == EXPECTED


@pytest.mark.parametrize(
    ("asked_for", "mention", "nothing"),
    [(None, "neutral", []), ("complaints", "negative", []), ("praise", "positive", [("general", "negative")])],
)
def test_the_question_gives_a_bare_answer_its_mood(asked_for, mention, nothing):
    found = themes(["the balcony", "Nothing that I could name", "The kettle is rubbish."], asked_for=asked_for)
    assert found == [[("balcony", mention)], nothing, [("kettle", "negative")]]


def test_a_wrong_question_is_refused(saved, tmp_path, capsys):
    with pytest.raises(ProtoLensError, match="'complaints', 'praise' or None"):
        summarise(["The balcony"], asked_for="cons")
    table = write_csv(tmp_path / "t.csv", [["The balcony"]], ["text"])
    assert main(["summary", str(saved), str(table), "--asked-for=praise"]) == 1
    assert "with no model" in capsys.readouterr().err


def test_placeholders_are_in_no_share_with_a_model_or_without(transformer):
    answers = ["The kettle broke.", "Not recommended.", "Parking", "👍"]
    texts = ["N/A", "n/a.", "No comment", " - ", "<p>NULL</p>", "", *answers]
    for summary in (summarise(texts, subjects=SUBJECTS), transformer.summarise(texts, subjects=SUBJECTS)):
        assert (summary.unanswered, summary.subjects.set_index("subject").share["kettle"]) == (6, 0.25)
        assert summary.rows.row.unique().tolist() == list(range(10))


def test_a_businesss_reply_is_no_opinion_and_a_customers_thanks_are():
    reply = "Dear guest, thank you for your review. We are delighted that you enjoyed our balcony. Do visit us again."
    thanks = "We loved the balcony. Thank you for a wonderful week, and we hope to be back soon."
    with pytest.warns(ProtoLensWarning, match=r"^1 text\(s\) end in .* reply"):
        found = themes([f"The kettle was broken. {reply}", f"The kettle was broken. {thanks}"])
    assert found == [
        [("kettle", "negative")],
        [("balcony", "positive"), ("general", "positive"), ("kettle", "negative")],
    ]


def test_impacts_add_up_to_the_clauses_of_a_text():
    summary = summarise(list(EXPECTED), subjects=SUBJECTS)
    assert summary.overall.groupby("label").impact.sum().to_dict() == pytest.approx(summary.mean)
    assert summary.mean["request"] == 2 / len(EXPECTED)


def test_odd_texts_are_read_whole(tmp_path):
    texts = ["word " * 500 + "and the kettle was awful", "x" * 3000 + " 😀" * 40, "\ud800 a \u200b b", "<br>a", "…"]
    reading = reader.shipped_reader().read(texts, tmp_path)
    for number, text in enumerate(texts):
        spans = reading.offsets[reading.texts == number]
        words = reader.CUTTER.word_spans(text)
        assert (spans[0, 0], spans[-1, 1]) == (words[0][0], words[-1][1])
    assert len(reader.shipped_reader().read(["", "<p></p>"], tmp_path).kinds) == 0


def test_a_few_foreign_texts_get_a_notice():
    texts = ["The kettle leaked all over the worktop."] * 4 + ["Maten var kald og servitøren var veldig sur."]
    with pytest.warns(ProtoLensWarning, match="20% of the texts are not in English"):
        summarise(texts, subjects=SUBJECTS)


def test_one_long_foreign_text_does_not_outvote_short_english_ones():
    foreign = "Das Essen war kalt und der Kellner unfreundlich."
    english = ["Too expensive.", "Very good", "It keeps crashing.", "Easy to use."]
    assert foreign_share([*english, foreign]) == (0.2, "de")
    assert foreign_share(["Zu teuer.", "Sehr gut", "nicht schlecht", foreign]) == (1, "de")


def test_a_sentence_is_encoded_once_and_reads_alike_in_any_company(tmp_path, monkeypatch):
    texts = list(EXPECTED)
    together = reader.shipped_reader().read(texts, tmp_path / "one")
    alone = reader.shipped_reader().read(texts[:1], tmp_path / "other")
    assert alone.probabilities[0] == pytest.approx(together.probabilities[0], abs=1e-3)
    monkeypatch.delattr(reader.OpinionReader, "_encode")
    assert reader.shipped_reader().read(texts, tmp_path / "one").kinds.tolist() == together.kinds.tolist()


def test_a_first_summary_imports_no_jax(python, tmp_path):
    table = write_csv(tmp_path / "t.csv", [["The balcony"], ["N/A"], ["The balcony is lovely."]], ["text"])
    command = ["summary", str(table), "--asked-for=complaints", f"--out={tmp_path / 's.csv'}"]
    code = f"import sys; from protolens_jax.cli.main import main; print(main({command}), 'jax' in sys.modules)"
    assert finish(python("-c", code, PROTOLENS_CACHE=str(tmp_path / "cache"))).split()[-2:] == ["0", "False"]
    assert pd.read_csv(tmp_path / "s-rows.csv").label.fillna("").tolist() == ["negative", "", "positive"]


@pytest.mark.parametrize("width", WIDTHS)
def test_the_page_sets_requests_beside_complaints_and_praise(width, chromium, tmp_path):
    table = write_csv(tmp_path / "t.csv", [[text] for text in EXPECTED], ["text"])
    assert main(["summary", str(table), f"--out={tmp_path / 's.html'}"]) == 0
    page = opened(chromium, (tmp_path / "s.html").as_uri() + "#view=subjects", width)
    (balcony,) = [row for row in shown(page, ".subject") if row.startswith("balcony")]
    assert "request" in balcony
    assert "if the balcony had a chair" in balcony
    check_access(page, width)


def test_the_shipped_weights_are_small():
    sizes = {path.stem: path.stat().st_size for path in (ROOT / "protolens_jax").rglob("*.safetensors")}
    assert set(sizes) == {"reader", "tagger", "topics"}
    assert sizes["reader"] + sizes["tagger"] <= 5_000_000
    assert sizes["topics"] <= 1_800_000


def test_only_a_long_sentence_is_cut_and_then_at_its_pauses():
    short = "It rained, but we went out."
    long = ", ".join(" ".join(["word"] * size) for size in (13, 22, 20))
    assert passage_edges(reader.CUTTER.words([short])).tolist() == [0, 6]
    assert passage_edges(reader.CUTTER.words([short, long, short])).tolist() == [0, 6, 19, 41, 61, 67]


@pytest.mark.parametrize("word", ["word", "not", "never,", "of", "\U0001f600"])
def test_no_passage_is_longer_than_the_reader_takes(word):
    edges = passage_edges(reader.CUTTER.words([" ".join([word] * 500)]))
    assert edges[-1] == 500
    assert np.diff(edges).max() <= MOST_WORDS


@pytest.mark.parametrize(
    ("probabilities", "kind"),
    [
        ([0.35, 0.2, 0.45, 0], Kind.NEUTRAL),
        ([0.45, 0.5, 0.05, 0], Kind.NEGATIVE),
        ([0.05, 0.5, 0.45, 0], Kind.NEUTRAL),
        ([0.1, 0.2, 0.7, 0], Kind.POSITIVE),
        ([0.45, 0.05, 0, 0.5], Kind.REQUEST),
    ],
)
def test_a_doubtful_clause_is_neutral_and_a_complaint_needs_less_than_praise(probabilities, kind):
    assert choose_kinds(np.array([probabilities])).tolist() == [kind]


def logits_of(kinds):
    return 6 * np.eye(OUTPUTS)[kinds] - 3 * np.eye(OUTPUTS)[CHANGE]


def test_a_passage_is_divided_once_where_it_changes_kind():
    logits = logits_of([Kind.POSITIVE] * 3 + [Kind.NEGATIVE] * 3 + [Kind.REQUEST] * 2)
    logits[[0, 3, 4, 6, 7], CHANGE] = [9, 2, 1, 9, 1]
    clauses = decode_clauses(logits, np.array([0, 6, 8]))
    assert list(zip(clauses.firsts, clauses.kinds, strict=True)) == [(0, 2), (3, 0), (6, 3), (7, 3)]


def test_a_reply_is_the_end_of_a_text_and_never_all_of_it():
    own, reply = Kind.POSITIVE, Kind.REPLY
    texts = [[own, reply, reply, own, reply], [reply, reply], [own, reply, own, own], [reply], []]
    logits = logits_of([kind for text in texts for kind in text])
    edges = np.cumsum([0, *map(len, texts)])
    assert (find_replies(logits, np.arange(len(logits) + 1), edges) - edges[:-1]).tolist() == [1, 1, 4, 1, 0]
