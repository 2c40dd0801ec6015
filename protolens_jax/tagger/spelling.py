"""Texts as the tagger takes them in: words laid end to end, and how each distinct one is written."""

import collections
import itertools
import re
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer, models, normalizers

from protolens_jax.tagger.network import GAP, Spellings
from protolens_jax.text.markup import FILL
from protolens_jax.text.memo import Memo
from protolens_jax.text.ragged import lengths, spread
from protolens_jax.text.words import tidy

GRAM_BUCKETS = 4096
SHAPES = 20
MOST_PIECES = 6
MOST_GRAMS = 12
_WORD = re.compile(rf"([^\W_](?:[^\W_]|[\u0300-\u036f{FILL}]){{0,39}}|\n\s*|\S{FILL}*)")
"""A run of letters and digits, a line break, or one other sign."""
_LINE_BREAK = "\u00b6"
_LONGEST_NUMBER = 6


class Places(NamedTuple):
    """The words of some texts, with a gap after each text.

    Attributes:
        distinct: Each word that occurs, once. The first is the empty one, which fills the gaps.
        words: The number of the word at each place.
        texts: The text that each place belongs to.
        offsets: Each place's start and end in its text, [places, 2].
    """

    distinct: list[str]
    words: np.ndarray
    texts: np.ndarray
    offsets: np.ndarray


def lay_end_to_end(texts: Sequence[str]) -> Places:
    numbers = collections.defaultdict(itertools.count(1).__next__, {"": 0})
    words: list[int] = []
    offsets = []
    for text in texts:
        spaces_and_words = _WORD.split(text)
        words += map(numbers.__getitem__, spaces_and_words[1::2])
        offsets.append(np.cumsum(lengths(spaces_and_words))[:-1].reshape(-1, 2))

    counts = lengths(offsets)
    rooms = counts + GAP
    filled = spread(np.cumsum(rooms) - rooms, counts)
    all_words = np.zeros(rooms.sum(), np.int32)
    all_words[filled] = words
    all_offsets = np.zeros((rooms.sum(), 2), np.int32)
    all_offsets[filled] = np.concatenate(offsets)
    return Places(list(numbers), all_words, np.repeat(np.arange(len(texts)), rooms), all_offsets)


def _case(word: str) -> int:
    """Tell lower case, an initial, a short and a long word in capitals, a title, mixed case and a word with no case."""
    if word.islower():
        return 0
    if word.isupper():
        if len(word) == 1:
            return 1
        return 2 if len(word) <= 3 else 3
    if word.istitle():
        return 4
    return 5 if word != word.lower() else 6


def _shape(word: str) -> int:
    """Number a word's pattern of capitals and digits, from 0 up to `SHAPES`."""
    if word.isdigit():
        return min(len(word), _LONGEST_NUMBER) - 1
    has_a_digit = any(map(str.isdigit, word))
    return _LONGEST_NUMBER + 2 * _case(word) + has_a_digit


def _grams(word: str) -> list[int]:
    marked = f"<{word.lower()}>".encode()
    return [1 + zlib.crc32(marked[at : at + 3]) % (GRAM_BUCKETS - 1) for at in range(len(marked) - 2)]


def _fitted(numbers: list[int], size: int) -> list[int]:
    """Pad with zeros, or keep both ends, since a word's start and its ending say most of it."""
    if len(numbers) > size:
        return numbers[: size // 2] + numbers[-size // 2 :]
    return numbers + [0] * (size - len(numbers))


class Speller:
    """Describes words by the pieces of a WordPiece `vocabulary`, which is in lower case and starts with its padding."""

    def __init__(self, vocabulary: Sequence[str]) -> None:
        numbered = {piece: number for number, piece in enumerate(vocabulary)}
        self._tokenizer = Tokenizer(models.WordPiece(numbered, unk_token="[UNK]"))
        self._tokenizer.normalizer = normalizers.BertNormalizer(handle_chinese_chars=False, lowercase=True)
        self._rows = Memo(self._describe)

    def _describe(self, written: str) -> bytes:
        word = _LINE_BREAK if written.startswith("\n") else tidy(written)
        pieces = self._tokenizer.encode(word).ids
        row = [*_fitted(pieces, MOST_PIECES), *_fitted(_grams(word), MOST_GRAMS), _shape(word)]
        return np.array(row, np.int32).tobytes()

    def spell(self, words: Sequence[str]) -> Spellings:
        rows = np.frombuffer(b"".join(map(self._rows.__getitem__, words)), np.int32).reshape(len(words), -1)
        return Spellings(rows[:, :MOST_PIECES], rows[:, MOST_PIECES:-1], rows[:, -1])
