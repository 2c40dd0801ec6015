"""Find words and sentences."""

import functools
import re
import struct
from collections.abc import Sequence

import numpy as np
import regex

from .emoji import EMOJI
from .memo import Memo
from .ragged import lengths, runs
from .stretches import distinct, first_eight, generalised, loaded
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
"""Of a domain or a file's name. None is also a word that starts a sentence."""
_INNER_DOT = (
    rf"\.(?=(?i:{_ENDINGS})(?!\p{{L}})|\d|(?![aiAI]\b)\p{{L}}(?!\p{{L}}))"
    r"|(?<=(?<![\p{L}\d'\u2019])\p{L})\.(?!\p{Lu}\p{Ll})"
)
"""A dot with no space after it ends a sentence, unless it lies within "e.g.", "example.org", "v2.1" or the like."""
_INNER_DOT_OF_RULES_3 = r"\.(?!\p{Lu}\p{Ll}|I[\s'\u2019])"


@functools.cache
def _word(rules: int) -> regex.Pattern[str]:
    link = rf"(?:-(?:{_GAP})?|[_/]|{_INNER_DOT if rules >= 4 else _INNER_DOT_OF_RULES_3})"
    return regex.compile(
        rf"(?:{EMOJI}){{1,16}}{_MARK}{{0,8}}"
        rf"|{_MARK}{{0,3}}(?:{_ADDRESS}|{CORE}(?:{link}{CORE}){{0,6}}){_MARK}{{0,8}}"
        rf"(?:{_GAP}{_MARK}{{1,4}}(?!\S)){{0,2}}|{_MARK}{{1,8}}",
        regex.V1,
    )


_PLAIN = re.compile(r"""(["($]?[A-Za-z0-9]{1,64}(?:['-][A-Za-z]{1,16})?[.,!?;:)"]{0,3})[ \n]*""")
"""A short cut for the commonest stretches."""
_RUNS_ON = regex.compile(r"(?:^|-)\s*+$")
_RUNS_BACK = regex.compile(rf"\s*+(?:$|{_MARK}{{1,4}}(?!\S))", regex.V1)
_TO_THE_NEXT, _TO_THE_LAST = 1, 2
_RECORD = struct.Struct("=qqq")
_LISTED = first_eight([*LISTED, *_ENDINGS.split("|"), "http", "https", "www", "apos"])
_UTF_8 = ("utf-8", "surrogatepass")


def words(blanked: str, rules: int) -> list[Span]:
    """Offsets of the words in a text whose markup is blank. An address is one word, and so is a run of emoji."""
    return [match.span() for match in _word(rules).finditer(blanked)]


def _parsed(rules: int, encoded: bytes) -> bytes:
    """Records of three numbers. The first has a stretch's characters, its words, and the neighbouring stretches that a
    word might reach into. Each other has a word's offset, length and traits.
    """
    stretch = encoded.decode(*_UTF_8)
    if plain := _PLAIN.fullmatch(stretch):
        return _RECORD.pack(len(stretch), 1, 0) + _RECORD.pack(0, plain.end(1), traits_of(plain[1]))
    # By default `regex` hands the interpreter to another thread at each match, which takes far longer than the match.
    found = _word(rules).finditer(stretch, concurrent=False)
    records = [_RECORD.pack(word.start(), len(word[0]), traits_of(word[0])) for word in found]
    runs_on, runs_back = _RUNS_ON.search(stretch, concurrent=False), _RUNS_BACK.match(stretch, concurrent=False)
    reaches = _TO_THE_NEXT * bool(runs_on) | _TO_THE_LAST * bool(runs_back)
    return _RECORD.pack(len(stretch), len(records), reaches) + b"".join(records)


@functools.cache
def _memo(rules: int) -> Memo[bytes, bytes]:
    return Memo(functools.partial(_parsed, rules))


def _records(data: np.ndarray, edges: np.ndarray, rules: int) -> tuple[np.ndarray, np.ndarray]:
    """The records of the distinct stretches between `edges`, [3, N], and the place of each stretch's first."""
    starts, sizes = edges[:-1], np.diff(edges)
    firsts, kinds = distinct(loaded(data, starts, sizes), sizes)
    # Ordinary words of one length have the same records, which leaves far fewer to work out.
    parsed = list(map(_memo(rules).__getitem__, generalised(data, starts[firsts], sizes[firsts], _LISTED)))
    sizes, table = lengths(parsed) // _RECORD.size, np.frombuffer(b"".join(parsed), np.int64).reshape(-1, 3)
    return table.T.copy(), (np.cumsum(sizes) - sizes).take(kinds)


def _stretches(blanked: Sequence[str], rules: int) -> tuple[np.ndarray, np.ndarray]:
    """`_records` for the runs of characters in the texts, each with the space after it."""
    encoded = [text.encode(*_UTF_8) for text in blanked]
    data, text_edges = np.frombuffer(b"".join(encoded), np.uint8), np.cumsum([0, *map(len, encoded)])
    space, begins = (data == 32) | (data - 9 < 5), np.zeros(len(data) + 1, bool)
    begins[1:-1], begins[text_edges] = space[:-1] > space[1:], True
    edges = np.flatnonzero(begins)
    table, places = _records(data, edges, rules)

    # Stretches that a word may cross, as in "well- known" or "great !", are parsed again as one.
    reaches, apart = table[2].astype(np.int8)[places], np.ones(len(edges), bool)
    apart[1:-1] = ~(has(reaches[:-1], _TO_THE_NEXT) | has(reaches[1:], _TO_THE_LAST))
    apart[np.searchsorted(edges, text_edges)] = True
    if apart.all():
        return table, places
    longer, edges, places = np.flatnonzero(~apart[1:][apart[:-1]]), edges[apart], places[apart[:-1]]
    sizes = edges[longer + 1] - edges[longer]
    more, their_places = _records(data[runs(edges[longer], sizes)[0]], np.append(0, np.cumsum(sizes)), rules)
    places[longer] = table.shape[1] + their_places
    return np.hstack([table, more]), places


def all_words(blanked: Sequence[str], rules: int) -> Words:
    """`words` for many texts, with their sentences. Each distinct stretch between spaces is worked out once."""
    (table, places), joined = _stretches(blanked, rules), "".join(blanked)
    sizes, text_starts = table[0][places], np.cumsum([0, *map(len, blanked)])
    kinds, stretch = runs(places + 1, table[1][places])
    starts, traits = (np.cumsum(sizes) - sizes)[stretch] + table[0][kinds], table[2][kinds]
    texts, opens = np.searchsorted(starts, text_starts), np.ones(len(starts) + 1, bool)
    stops = np.flatnonzero(has(traits[:-1], STOP))
    opens[1:-1], opens[stops + 1] = False, ~abbreviated(traits[stops], traits[stops + 1])
    opens[np.searchsorted(starts, [line.start() for line in re.finditer("\n", joined)])] = opens[texts] = True
    return Words(joined, starts, starts + table[1][kinds], kinds, traits, text_starts, texts, np.flatnonzero(opens))
