"""Find the words and sentences of many texts at once."""

import functools
import itertools
import re
from collections.abc import Sequence

import numpy as np
import regex

from .emoji import EMOJI
from .memo import BatchMemo, Memo
from .ragged import lengths, spread
from .stretches import distinct, first_eight, loaded, shapes_of
from .traits import LISTED, STOP, abbreviated, has, traits_of
from .words import CORE, SIGN, Span, Words

_GAP = r"[^\S\n]{1,80}"
_MARK = rf"(?:(?!{EMOJI}){SIGN})"
_ADDRESS = (
    r"(?i:https?://|www\.)[^\s<>\"]{0,2000}[\w/=]"
    r"|[a-zA-Z\d][\w.+-]{0,63}+@[\w-]{1,63}(?:\.[\w-]{1,63}){1,5}"
)
_ENDINGS = (
    "com|org|net|edu|gov|info|biz|io|co|uk|de|fr|nl|eu|au|ca|ch|es|nz|tv|fm|ai|js|py|txt|pdf|doc|docx|xls|xlsx|csv|jpg|"
    "jpeg|png|gif|zip|exe|dll|ini|cfg|htm|html|php|xml|json"
)
"""The endings of domains and of file names. None is also a word that could start a sentence."""
INNER_DOT = (
    rf"\.(?=(?i:{_ENDINGS})(?!\p{{L}})|\d|(?![aiAI]\b)\p{{L}}(?!\p{{L}}))"
    r"|(?<=(?<![\p{L}\d'\u2019])\p{L})\.(?!\p{Lu}\p{Ll})"
)
"""A dot with no space after it ends a sentence, unless it lies within "e.g.", "example.org", "v2.1" or the like."""


@functools.cache
def _word(inner_dot: str) -> regex.Pattern[str]:
    link = rf"(?:-(?:{_GAP})?|[_/]|{inner_dot})"
    return regex.compile(
        rf"((?:{EMOJI}){{1,16}}{_MARK}{{0,8}}"
        rf"|{_MARK}{{0,3}}(?:{_ADDRESS}|{CORE}(?:{link}{CORE}){{0,6}}){_MARK}{{0,8}}"
        rf"(?:{_GAP}{_MARK}{{1,4}}(?!\S)){{0,2}}|{_MARK}{{1,8}})",
        regex.V1,
    )


_RUNS_BACK = regex.compile(rf"\s*+(?:$|{_MARK}{{1,4}}(?!\S))", regex.V1)
_TO_THE_NEXT = 1
"""A flag for a stretch whose last word may go on in the next stretch."""
_TO_THE_LAST = 2
"""A flag for a stretch that may belong to the word before it."""
_RECORD_BYTES = 3 * 8
_LISTED = first_eight([*LISTED, *_ENDINGS.split("|"), "http", "https", "www", "apos"])
_UTF_8 = ("utf-8", "surrogatepass")


def word_offsets(blanked: str, inner_dot: str) -> list[Span]:
    """Find the words in a text whose markup is blank. An address is one word, and so is a run of emoji."""
    return [match.span() for match in _word(inner_dot).finditer(blanked)]


_traits = Memo(traits_of)


def _reaches(stretch: str) -> int:
    """Flag the neighbours that a word of this stretch may reach into."""
    ending = stretch.rstrip()[-2:]
    runs_on = not ending or (ending[-1] == "-" and ending[0] != "-")
    runs_back = not stretch[0].isalnum() and _RUNS_BACK.match(stretch, concurrent=False)
    return (_TO_THE_NEXT if runs_on else 0) | (_TO_THE_LAST if runs_back else 0)


def _parse(inner_dot: str, encoded: Sequence[bytes]) -> list[bytes]:
    """Parse stretches, each a run of characters with the space after it, into records of three numbers.

    A stretch's first record has its length, its number of words and its `_reaches`. Each further record has one word's
    offset, length and traits.
    """
    stretches = [stretch.decode(*_UTF_8) for stretch in encoded]
    split = _word(inner_dot).split
    pieces: list[str] = []  # Each word comes after the gap before it.
    piece_edges = [0]
    for stretch in stretches:
        # By default `regex` hands the interpreter to another thread at each match, which takes longer than the match.
        pieces += split(stretch, concurrent=False)[:-1]
        piece_edges.append(len(pieces))
    words = pieces[1::2]
    first_words = np.array(piece_edges) // 2
    counts = np.diff(first_words)
    so_far = np.append(0, np.cumsum(lengths(pieces)))
    offsets = so_far[1::2] - np.repeat(so_far[piece_edges[:-1]], counts)

    traits = np.fromiter(map(_traits.__getitem__, words), np.int64, len(words))
    reaches = np.fromiter(map(_reaches, stretches), np.int64, len(stretches))
    of_words = np.column_stack([offsets, lengths(words), traits])
    of_stretches = np.column_stack([lengths(stretches), counts, reaches])
    records = np.insert(of_words, first_words[:-1], of_stretches, axis=0).tobytes()
    bounds = (first_words + np.arange(len(first_words))) * _RECORD_BYTES
    return [records[start:stop] for start, stop in itertools.pairwise(bounds.tolist())]


@functools.cache
def _memo(inner_dot: str) -> BatchMemo:
    return BatchMemo(functools.partial(_parse, inner_dot))


def _records(data: np.ndarray, edges: np.ndarray, inner_dot: str) -> tuple[np.ndarray, np.ndarray]:
    """Parse the distinct stretches between `edges`. Give their records, [3, N], and each stretch's first record."""
    starts = edges[:-1]
    sizes = np.diff(edges)
    firsts, kinds = distinct(*loaded(data, starts, sizes))
    # Ordinary words of one length have the same records, which leaves far fewer to work out.
    shapes, their_shapes = shapes_of(data, starts[firsts], sizes[firsts], _LISTED)
    parsed = _memo(inner_dot).look_up(shapes)
    table = np.frombuffer(b"".join(parsed), np.int64).reshape(-1, 3)
    n_records = lengths(parsed) // _RECORD_BYTES
    first_records = np.cumsum(n_records) - n_records

    # Each distinct stretch gets records of its own, so that a word's record says how it is spelled.
    counts = n_records.take(their_shapes)
    own_table = table.T.take(spread(first_records.take(their_shapes), counts), 1)
    return own_table, (np.cumsum(counts) - counts).take(kinds)


def _stretches(blanked: Sequence[str], inner_dot: str) -> tuple[np.ndarray, np.ndarray]:
    """Split texts into stretches at white space, and give `_records` for those."""
    encoded = [text.encode(*_UTF_8) for text in blanked]
    data = np.frombuffer(b"".join(encoded), np.uint8)
    text_edges = np.cumsum([0, *map(len, encoded)])
    is_space = (data == 32) | (data - 9 < 5)  # The bytes from 9 to 13 are tabs and line breaks.
    begins = np.zeros(len(data) + 1, bool)
    begins[1:-1] = is_space[:-1] > is_space[1:]
    begins[text_edges] = True
    edges = np.flatnonzero(begins)
    table, places = _records(data, edges, inner_dot)

    # Stretches that a word may cross, as in "well- known" or "great !", are parsed again as one.
    reaches = table[2].astype(np.int8).take(places)
    apart = np.ones(len(edges), bool)
    apart[1:-1] = ~(has(reaches[:-1], _TO_THE_NEXT) | has(reaches[1:], _TO_THE_LAST))
    apart[np.searchsorted(edges, text_edges)] = True
    if apart.all():
        return table, places
    kept = np.flatnonzero(apart)
    longer = np.flatnonzero(np.diff(kept) > 1)
    edges = edges.take(kept)
    places = places.take(kept[:-1])
    sizes = edges[longer + 1] - edges[longer]
    joined = data[spread(edges[longer], sizes)]
    more, their_places = _records(joined, np.append(0, np.cumsum(sizes)), inner_dot)
    places[longer] = table.shape[1] + their_places
    return np.hstack([table, more]), places


def all_words(blanked: Sequence[str], inner_dot: str) -> Words:
    """Find the words and sentences of many texts. Each distinct stretch is parsed only once."""
    table, places = _stretches(blanked, inner_dot)
    sizes = table[0].take(places)
    counts = table[1].take(places)
    kinds = spread(places + 1, counts)
    starts = np.repeat(np.cumsum(sizes) - sizes, counts) + table[0].take(kinds)
    ends = starts + table[1].take(kinds)
    traits = table[2].take(kinds)

    joined = "".join(blanked)
    line_breaks = [found.start() for found in re.finditer("\n", joined)]
    text_starts = np.append(0, np.cumsum(lengths(blanked)))
    texts = np.searchsorted(starts, text_starts)
    stops = np.flatnonzero(has(traits[:-1], STOP))
    opens_a_sentence = np.zeros(len(starts) + 1, bool)
    opens_a_sentence[stops + 1] = ~abbreviated(traits[stops], traits[stops + 1])
    opens_a_sentence[np.searchsorted(starts, line_breaks)] = True
    opens_a_sentence[texts] = True
    return Words(joined, starts, ends, kinds, traits, text_starts, texts, np.flatnonzero(opens_a_sentence))
