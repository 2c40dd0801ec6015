import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from protolens_jax.encoders.vocabulary import UNKNOWN, Vocabulary
from protolens_jax.text.display import visible
from protolens_jax.text.windows import sentence_spans, span_strings, window_spans
from protolens_jax.text.words import blank_markup, token_keys, token_spans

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


def windows(text, length, stride, within=False, tight=False):
    spans = window_spans(text, length=length, stride=stride, within_sentences=within, tight=tight)
    return [text[a:b] for a, b in spans]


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
    parts = windows(" ".join(words), length, 0)
    assert " ".join(parts).split() == words
    assert all(len(part.split()) <= length for part in parts)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("We waited an hour, and it was not good", ["waited an hour,", "not good"]),
        ("The food was great but the service was not", ["food was great", "but the service was not"]),
        ("a fine, old, quiet inn", ["fine, old, quiet inn"]),
        ("It was a little dry", ["a little dry"]),
        ("IT was down again", ["IT was down again"]),
        ("It\u2019s at best average", ["at best average"]),
        ("So it is", ["is"]),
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
    spans = window_spans(text, length=3, stride=1, within_sentences=False)
    assert [text[a:b] for a, b in spans] == ["very <b>good</b> film"]
    assert span_strings(text, spans) == ["very good film"]
    assert blank_markup("1 <a third of> 2 <script>") == "1 <a third of> 2 <script>"


def test_scripts_without_spaces_get_windows():
    assert windows("房间很脏。服务好", 3, 1, True) == ["房间很", "间很脏。", "服务好"]
    assert len(windows("อาหารอร่อยมาก", 4, 2)) > 2


@pytest.mark.parametrize(("text", "count"), [("", 0), (" \n", 0), ("<br />", 0), ("ok", 1), ("???", 1), ("👍", 1)])
def test_tiny_texts(text, count):
    assert len(windows(text, 5, 2)) == len(sentence_spans(text)) == count


@given(TEXTS, st.integers(1, 6), st.integers(0, 6), st.booleans())
def test_windows_are_ordered_and_cover_every_letter(text, length, stride, within):
    spans = window_spans(text, length=length, stride=min(stride, length), within_sentences=within)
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


def test_an_unknown_word_falls_back_on_its_stem():
    assert Vocabulary(["disappoint", "di", "!"]).encode("DISAPPOINTINGLY dire!!!").tolist() == [2, UNKNOWN, 4]


def test_accents_and_spaces_read_the_same_however_they_are_typed():
    plain, typed = "un caf\xe9 isn't", "un\xa0cafe\u0301 isn&#39;t"
    assert token_keys(typed) == token_keys(plain)
    assert span_strings(typed, [(0, len(typed))]) == [plain]


def test_control_characters_are_spelled_out():
    assert visible("\x1b[31m\x9b\u202e a\rb\r\n\t") == "\\x1b[31m\\x9b\\u202e a\\rb\r\n\t"
