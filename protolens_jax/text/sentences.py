"""Find the words and sentences of many texts at once."""

import functools
import re
import struct
from collections.abc import Sequence

import numpy as np
import regex

from .ragged import lengths, runs
from .traits import LISTED, STOP, abbreviated, has, traits_of
from .words import CORE, EMOJI, SIGN, Memo, Span, Words

# Find the distinct stretches of a buffer with array operations, so that Python sees each only once.

_STRETCH_BYTES = 16
"""Stretches are compared by this many bytes. A longer one is rare, and counts as unlike any other."""
_KEPT = np.array(
    [[(1 << 8 * min(max(size - skip, 0), 8)) - 1 for size in range(_STRETCH_BYTES + 1)] for skip in (0, 8)], "<u8"
)
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F], np.uint64)
_BETWEEN = 0xFF
"""This byte separates stretches, since UTF-8 never holds it."""
_BEFORE_A_T = np.isin(np.arange(256), list(b"'&\xe2"))
_MAY_HIDE_A_LETTER = np.isin(np.arange(256), [0x84, 0xC4, 0xC5, 0xF3])
"""Bytes of the characters that lower-case to ASCII, such as the Kelvin sign, and of the filling after an entity."""


def loaded(data: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Load the first `_STRETCH_BYTES` bytes of each stretch as two 64-bit numbers, [2, N], with zeros past its end."""
    padded = np.append(data, np.zeros(_STRETCH_BYTES, np.uint8))
    eights, sizes = np.ndarray(len(data) + 9, "<u8", padded, strides=(1,)), np.minimum(sizes, _STRETCH_BYTES)
    return np.stack([eights[starts + 8 * half] & _KEPT[half].take(sizes) for half in (0, 1)])


def distinct(halves: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find equal stretches with a hash table. Give the place of one stretch of each kind, and each stretch's kind."""
    same_as, left, (low, high) = np.arange(len(sizes)), np.flatnonzero(sizes <= _STRETCH_BYTES), halves
    hashes = (low * _MIXERS[0] ^ high) * _MIXERS[1]
    while len(left):
        bits = min(len(left).bit_length() + 1, 18)
        table, slots = np.empty(1 << bits, np.intp), (hashes[left] >> np.uint64(64 - bits)).view(np.int64)
        table[slots] = left
        same_as[left] = others = table.take(slots)
        left = left[(low[left] != low[others]) | (high[left] != high[others]) | (sizes[left] != sizes[others])]
        hashes[left] *= _MIXERS[0]
    firsts, kinds = np.flatnonzero(same_as == np.arange(len(sizes))), np.empty_like(same_as)
    kinds[firsts] = np.arange(len(firsts))
    return firsts, kinds.take(same_as)


def first_eight(words: Sequence[str]) -> np.ndarray:
    """Give the first eight bytes of each word as a number, sorted."""
    return np.sort(np.array([word.encode()[:8] for word in words], "S8").view("<u8"))


def generalised(data: np.ndarray, starts: np.ndarray, sizes: np.ndarray, listed: np.ndarray) -> list[bytes]:
    """Replace the letters of ordinary words by "x" or "X", so that words of one shape need parsing only once.

    Words that are `listed`, single letters and "n't" stay as they are.
    """
    places, owners = runs(starts, sizes + 1)
    own = data.take(places, mode="clip")
    own[np.cumsum(sizes + 1) - 1] = _BETWEEN
    is_letter = (own | 32) - 97 < 26
    firsts, stops = np.flatnonzero(np.diff(is_letter, prepend=False)).reshape(-1, 2).T
    words = loaded(own | 32, firsts, stops - firsts)[0]
    ordinary = (stops - firsts > 1) & (listed.take(np.searchsorted(listed, words), mode="clip") != words)
    ordinary &= ~np.isin(owners[firsts], owners[_MAY_HIDE_A_LETTER[own]], kind="table")
    stops = stops - (_BEFORE_A_T[own[stops]] & (own[stops - 1] | 32 == ord("n")))
    letters = runs(firsts[ordinary], (stops - firsts)[ordinary])[0]
    own[letters] = own[letters] & 32 | ord("X")
    return own.tobytes().split(bytes([_BETWEEN]))[:-1]


# Find words and sentences.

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
        rf"(?:{EMOJI}){{1,16}}{_MARK}{{0,8}}"
        rf"|{_MARK}{{0,3}}(?:{_ADDRESS}|{CORE}(?:{link}{CORE}){{0,6}}){_MARK}{{0,8}}"
        rf"(?:{_GAP}{_MARK}{{1,4}}(?!\S)){{0,2}}|{_MARK}{{1,8}}",
        regex.V1,
    )


_PLAIN = re.compile(r"""(["($]?[A-Za-z0-9]{1,64}(?:['-][A-Za-z]{1,16})?[.,!?;:)"]{0,3})[ \n]*""")
"""A fast pattern for the commonest case: one plain word with some punctuation."""
_RUNS_ON = regex.compile(r"(?:^|-)\s*+$")
_RUNS_BACK = regex.compile(rf"\s*+(?:$|{_MARK}{{1,4}}(?!\S))", regex.V1)
_TO_THE_NEXT = 1
"""A flag for a stretch whose last word may go on in the next stretch."""
_TO_THE_LAST = 2
"""A flag for a stretch that may belong to the word before it."""
_RECORD = struct.Struct("=qqq")
_LISTED = first_eight([*LISTED, *_ENDINGS.split("|"), "http", "https", "www", "apos"])
_UTF_8 = ("utf-8", "surrogatepass")


def word_offsets(blanked: str, inner_dot: str) -> list[Span]:
    """Find the words in a text whose markup is blank. An address is one word, and so is a run of emoji."""
    return [match.span() for match in _word(inner_dot).finditer(blanked)]


def _parsed(inner_dot: str, encoded: bytes) -> bytes:
    """Parse one stretch, which is a run of characters with the space after it, into records of three numbers.

    The first record has its length, its number of words, and flags for the neighbours that a word may reach into. Each
    further record has one word's offset, length and traits.
    """
    stretch = encoded.decode(*_UTF_8)
    if plain := _PLAIN.fullmatch(stretch):
        return _RECORD.pack(len(stretch), 1, 0) + _RECORD.pack(0, plain.end(1), traits_of(plain[1]))
    # By default `regex` hands the interpreter to another thread at each match, which takes far longer than the match.
    found = _word(inner_dot).finditer(stretch, concurrent=False)
    records = [_RECORD.pack(word.start(), len(word[0]), traits_of(word[0])) for word in found]
    runs_on, runs_back = _RUNS_ON.search(stretch, concurrent=False), _RUNS_BACK.match(stretch, concurrent=False)
    reaches = _TO_THE_NEXT * bool(runs_on) | _TO_THE_LAST * bool(runs_back)
    return _RECORD.pack(len(stretch), len(records), reaches) + b"".join(records)


@functools.cache
def _memo(inner_dot: str) -> Memo[bytes, bytes]:
    return Memo(functools.partial(_parsed, inner_dot))


def _records(data: np.ndarray, edges: np.ndarray, inner_dot: str) -> tuple[np.ndarray, np.ndarray]:
    """Parse the distinct stretches between `edges`. Give their records, [3, N], and each stretch's first record."""
    starts, sizes = edges[:-1], np.diff(edges)
    firsts, kinds = distinct(loaded(data, starts, sizes), sizes)
    # Ordinary words of one length have the same records, which leaves far fewer to work out.
    parsed = list(map(_memo(inner_dot).__getitem__, generalised(data, starts[firsts], sizes[firsts], _LISTED)))
    sizes, table = lengths(parsed) // _RECORD.size, np.frombuffer(b"".join(parsed), np.int64).reshape(-1, 3)
    return table.T.copy(), (np.cumsum(sizes) - sizes).take(kinds)


def _stretches(blanked: Sequence[str], inner_dot: str) -> tuple[np.ndarray, np.ndarray]:
    """Split texts into stretches at white space, and give `_records` for those."""
    encoded = [text.encode(*_UTF_8) for text in blanked]
    data, text_edges = np.frombuffer(b"".join(encoded), np.uint8), np.cumsum([0, *map(len, encoded)])
    space, begins = (data == 32) | (data - 9 < 5), np.zeros(len(data) + 1, bool)
    begins[1:-1], begins[text_edges] = space[:-1] > space[1:], True
    edges = np.flatnonzero(begins)
    table, places = _records(data, edges, inner_dot)

    # Stretches that a word may cross, as in "well- known" or "great !", are parsed again as one.
    reaches, apart = table[2].astype(np.int8)[places], np.ones(len(edges), bool)
    apart[1:-1] = ~(has(reaches[:-1], _TO_THE_NEXT) | has(reaches[1:], _TO_THE_LAST))
    apart[np.searchsorted(edges, text_edges)] = True
    if apart.all():
        return table, places
    longer, edges, places = np.flatnonzero(~apart[1:][apart[:-1]]), edges[apart], places[apart[:-1]]
    sizes = edges[longer + 1] - edges[longer]
    more, their_places = _records(data[runs(edges[longer], sizes)[0]], np.append(0, np.cumsum(sizes)), inner_dot)
    places[longer] = table.shape[1] + their_places
    return np.hstack([table, more]), places


def all_words(blanked: Sequence[str], inner_dot: str) -> Words:
    """Find the words and sentences of many texts. Each distinct stretch is parsed only once."""
    (table, places), joined = _stretches(blanked, inner_dot), "".join(blanked)
    sizes, text_starts = table[0][places], np.cumsum([0, *map(len, blanked)])
    kinds, stretch = runs(places + 1, table[1][places])
    starts, traits = (np.cumsum(sizes) - sizes)[stretch] + table[0][kinds], table[2][kinds]
    texts, opens = np.searchsorted(starts, text_starts), np.ones(len(starts) + 1, bool)
    stops = np.flatnonzero(has(traits[:-1], STOP))
    opens[1:-1], opens[stops + 1] = False, ~abbreviated(traits[stops], traits[stops + 1])
    opens[np.searchsorted(starts, [line.start() for line in re.finditer("\n", joined)])] = opens[texts] = True
    return Words(joined, starts, starts + table[1][kinds], kinds, traits, text_starts, texts, np.flatnonzero(opens))
