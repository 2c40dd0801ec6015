import random
import textwrap
import zlib

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from protolens_jax.legacy.cutters import cutter_of
from protolens_jax.runtime.visible import visible
from protolens_jax.text.clauses import Gaps, _cheapest_cuts, _longest_runs, clause_cuts
from protolens_jax.text.cutter import Cutter
from protolens_jax.text.simple_markup import blank_markup
from protolens_jax.text.traits import traits_of
from protolens_jax.text.vocabulary import UNKNOWN, Vocabulary
from protolens_jax.text.words import token_keys, token_spans

AWKWARD = [
    "<br />",
    "[b]",
    "&amp;",
    " ",
    "\n",
    "\xa0",
    "\x1c",
    "İ",
    "ß",
    "e\u0301",
    "👩🏽‍💻",
    "好",
    "ดี",
    "don't",
    "3.5",
    "a-b",
    "!!",
    "\u200d",
    "\ud83d",
]
TEXTS = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=4), max_size=25).map("".join)


def window_spans(text, **settings):
    return cutter_of(settings).spans(text)


def windows(text, length, stride, within=False, tight=False, rules=2):
    spans = window_spans(text, length=length, stride=stride, within_sentences=within, tight=tight, rules=rules)
    return [text[a:b] for a, b in spans]


def read(text, length=12, rules=2):
    cutter = cutter_of({"length": length, "rules": rules})
    return cutter.strings(cutter.cut([text]))


def test_windows_slide_by_whole_words_to_the_last():
    assert windows("one two, three four five!", 3, 2) == ["one two, three", "three four five!"]
    assert windows("a b c d", 3, 3) == ["a b c", "b c d"]
    assert windows("too-tepid , really", 1, 1) == ["too-tepid ,", "really"]


def test_windows_can_stay_inside_sentences():
    assert windows("Dr. No was dull.The end<br />Bye now", 5, 2, True) == ["Dr. No was dull.", "The end", "Bye now"]


def test_clauses_end_where_a_reader_would_pause():
    assert windows("The food was great but the service was not", 12, 0) == [
        "The food was great",
        "but the service was not",
    ]
    assert windows("We waited for an hour, and it was not very good", 8, 0) == [
        "We waited for an hour,",
        "and it was not very good",
    ]
    assert windows("a fine, old, quiet inn", 12, 0) == ["a fine, old, quiet inn"]


@given(st.lists(st.sampled_from(["but", "and", "not", "so,", "inn", "end."]), max_size=40), st.integers(1, 12))
def test_clauses_hold_each_word_once_and_are_never_too_long(words, length):
    for rules in (1, 2):
        parts = [part.split() for part in windows(" ".join(words), length, 0, rules=rules)]
        assert [word for part in parts for word in part] == words
        assert all(len(part) <= length * (2 if rules == 2 and "not" in words else 1) for part in parts)


@pytest.mark.parametrize(
    "text",
    [
        "Service is not yet a great one.",
        "Nothing but a joy.",
        "Staff were anything but charming and helpful.",
        "Rooms were not clean, quiet or cheap.",
        "Guests have yet to see a clean towel.",
        "Nobody could say that anyone would call this a calm, spacious and well kept old inn.",
        "Do not believe that any of our friends would find it a warm, cosy and pleasant place.",
        "Write to front.desk@example.org or see https://example.com/a.b/C.Html?x=1, please.",
        "Prof. Lee and Mrs. Wu took room No. 4.",
        "Parcel left at 12 Main St. at 5 p.m. on Friday.",
        "Bought v2.1.3 on example.co.uk, e.g. last year.",
    ],
)
def test_negations_addresses_and_abbreviations_are_not_cut(text):
    assert windows(text, 12, 0, True) == [text]


def test_a_negation_ends_with_its_clause_and_a_real_full_stop_still_cuts():
    assert read("It was not cheap, but the view was great") == ["not cheap,", "but the view was great"]
    assert read("We did not wait long, the staff were kind") == ["did not wait long,", "staff were kind"]
    assert read("I said no. Staff left.Rooms etc. The end") == ["said no.", "Staff left.", "Rooms etc.", "end"]
    assert read("A title\n\nNice view") == ["title", "Nice view"]


WORDS = ["I", "would", "not", "well-known", "Dr.", "The", "inn,", "-", "but", "good.", "😍", "a@b.org", "(so)", "!"]


@given(st.lists(st.sampled_from(WORDS), max_size=40), st.integers(10, 40), st.sampled_from(["\n", "\r\n", " \n  "]))
def test_wrapping_lines_changes_nothing(words, width, ending):
    text = " ".join(words)
    assert read(ending.join(textwrap.wrap(text, width, break_long_words=False))) == read(text)


def test_emoji_are_spelled_out():
    assert read("Late again😭") == ["Late again loudly crying face"]
    assert read("👍🏽👍 ❤️") == ["thumbs up x2 heart"]


def test_the_first_rules_cut_as_they_did():
    text = "It is not yet\ngood. Prof. Lee 😍 is at a.b@c.org"
    assert read(text, rules=1) == ["not yet", "good.", "Prof.", "Lee 😍 is at a.", "b@c.org"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("We waited an hour, and it was not good", ["waited an hour,", "not good"]),
        ("The food was great but the service was not", ["food was great", "but the service was not"]),
        ("a fine, old, quiet inn", ["fine, old, quiet inn"]),
        ("It was a little dry", ["a little dry"]),
        ("IT was down again", ["IT was down again"]),
        ("It\u2019s at best average", ["at best average"]),
        ("So it is", ["So it is"]),
        ("Is there a fee", ["Is there a fee"]),
    ],
)
def test_tight_clauses_skip_filler_and_keep_their_meaning(text, expected):
    assert windows(text, 12, 0, tight=True) == expected


@given(st.lists(st.sampled_from(["but", "and", "not", "it", "so,", "inn", "end."]), max_size=40), st.integers(1, 12))
def test_tight_clauses_lose_nothing_but_filler(words, length):
    kept = " ".join(windows(" ".join(words), length, 0, tight=True)).split()
    assert [word for word in kept if word not in ("and", "it")] == [word for word in words if word not in ("and", "it")]


def test_markup_is_skipped_but_not_deleted():
    text = "very <b>good</b> film<br /><br />"
    spans = window_spans(text, length=3, stride=1, within_sentences=False, tight=False, rules=2)
    assert [text[a:b] for a, b in spans] == ["very <b>good</b> film"]
    assert read(text) == ["very good film"]
    assert blank_markup("1 <a third of> 2 <script>") == "1 <a third of> 2 <script>"


def test_scripts_without_spaces_get_windows():
    assert windows("房间很脏。服务好", 3, 1, True) == ["房间很", "间很脏。", "服务好"]
    assert len(windows("อาหารอร่อยมาก", 4, 2)) > 2


@pytest.mark.parametrize(("text", "count"), [("", 0), (" \n", 0), ("<br />", 0), ("ok", 1), ("???", 1), ("👍", 1)])
def test_tiny_texts(text, count):
    assert len(windows(text, 5, 2)) == len(Cutter().sentence_spans(text)) == count


@given(TEXTS, st.integers(1, 6), st.integers(0, 6), st.booleans(), st.integers(1, 2))
def test_windows_are_ordered_and_cover_every_letter(text, length, stride, within, rules):
    spans = window_spans(
        text, length=length, stride=min(stride, length), within_sentences=within, tight=False, rules=rules
    )
    assert spans == sorted(set(spans))
    covered = {place for start, end in spans for place in range(start, end)}
    assert {place for place, c in enumerate(blank_markup(text)) if c.isalnum()} <= covered <= set(range(len(text)))


@given(TEXTS)
@example('(Good), "bad"!! ok?! wait... 3.5, a.b. ' + "x" * 65 + ".")
def test_the_fast_lookup_agrees_with_the_offsets(text):
    blanked = blank_markup(text)
    words = list(dict.fromkeys(token_keys(blanked)))
    found = [words[number - 2] for number in Vocabulary(words).encode(text)]
    assert found == [token_keys(blanked[start:end])[0] for start, end in token_spans(blanked)]


@given(st.lists(st.text("aZ9'&#3;.,/:-!_ \x00\u2019\xe9", min_size=1, max_size=24) | TEXTS.filter(bool), max_size=8))
@example(["don&#39;t", "3.5", "rock'n'roll", "a'" + "b" * 17, "Wow!!?", "'tis", "x" * 65, "zaza9"])
def test_many_words_have_the_tokens_of_each_alone(words):
    keys = list(map(token_keys, words))
    vocabulary = Vocabulary(list(dict.fromkeys(key[:5] for own in keys[::2] for key in own)))
    edges = np.cumsum([0, *map(len, words)])
    ids, starts, sizes = vocabulary.encode_spans("".join(words), edges[:-1], edges[1:])
    found = [ids[start : start + size].tolist() for start, size in zip(starts, sizes, strict=True)]
    assert found == [list(vocabulary._encode_stretch(word)) for word in words]


def test_a_list_may_be_numbered_in_other_digits():
    assert Cutter().strings_of(["1. good food\n\uff12. bad wine"]) == ["good food", "bad wine"]


def test_an_unknown_word_falls_back_on_its_stem():
    assert Vocabulary(["disappoint", "di", "!"]).encode("DISAPPOINTINGLY dire!!!").tolist() == [2, UNKNOWN, 4]


def test_accents_and_spaces_read_the_same_however_they_are_typed():
    plain, typed = "un caf\xe9 isn't", "un\xa0cafe\u0301 isn&#39;t"
    assert token_keys(typed) == token_keys(plain)
    assert Cutter().phrase(typed) == plain


def test_control_characters_are_spelled_out():
    assert visible("\x1b[31m\x9b\u202e a\rb\r\n\t") == "\\x1b[31m\\x9b\\u202e a\\rb\r\n\t"


PARTS = [
    *'-.,!()"\n\xa0\x1c\u200d\u0301好😭',
    *[" "] * 14,
    "www.a.b",
    "<br>",
    "&#39;",
    "n't",
    "Mr.",
    "No.",
    "3",
    "etc.",
]
PARTS += ["not", "but", "a", "bit", "I", "The", "far", "from", "yet", "to", "think", "and", "is", "IT", "it's", "we"]


@given(st.lists(st.lists(st.sampled_from(PARTS), max_size=30).map("".join) | TEXTS, max_size=4))
def test_a_batch_has_the_words_and_cuts_of_each_text_alone(texts):
    cutter = Cutter(length=4)
    words = [cutter.blanked(text)[start:end] for text in texts for start, end in cutter.word_spans(text)]
    assert cutter.words(texts).spelled(slice(None)) == words
    assert cutter.words(texts).traits.tolist() == list(map(traits_of, words))
    assert len(set(zip(words, kinds := cutter.words(texts).kinds, strict=True))) == len(set(kinds))
    assert [list(map(tuple, found.tolist())) for found in cutter.offsets(texts)] == list(map(cutter.spans, texts))
    sentences = [list(map(tuple, found.tolist())) for found in cutter.sentence_offsets(texts)]
    assert sentences == list(map(cutter.sentence_spans, texts))


@given(st.lists(st.sampled_from(PARTS), max_size=60).map(" ".join), st.integers(1, 12), st.booleans())
def test_the_sentences_that_are_not_searched_have_the_cheapest_cuts_too(text, length, tight):
    words = Cutter().words([text])
    gaps, edges = Gaps(words.traits, words.sentences), words.sentences
    ties = gaps.ties()
    searched = _cheapest_cuts(ties + gaps.costs(tight=tight), _longest_runs(ties, edges, length), edges, length)
    assert clause_cuts(gaps, edges, length, tight=tight).tolist() == np.flatnonzero(searched).tolist()


def test_the_cuts_of_version_2_never_change():
    """The digest is from a plain implementation that took one sentence at a time."""
    rng = random.Random(0)
    texts = [gap.join(rng.choices(PARTS, k=rng.randint(0, 80))) for gap in ("", " ") for _ in range(1000)]
    cuts = [found.tolist() for found in cutter_of({"length": 6, "rules": 2}).offsets(texts)]
    assert zlib.crc32(str(cuts).encode()) == 2885980845
