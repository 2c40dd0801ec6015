"""Find words and tokens without moving a character.

A *token* is a run of letters, a number, a mark of punctuation, or one character of a script that is
written without spaces. A *word* is a token, or a hyphenated group, with the punctuation around it.
"""

import re
import unicodedata
from typing import NamedTuple

import numpy as np
import regex

from .markup import FILL
from .simple_markup import APOSTROPHE

UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]&&\p{L}]"
LETTER = rf"[a-zA-Z[[\p{{L}}\p{{N}}\p{{M}}]--{UNSPACED}]]"  # The commonest letters come first, for speed.
_LETTERS = rf"{LETTER}{{1,64}}(?:(?:['\u2019]|{APOSTROPHE}){LETTER}{{1,16}})?"
CORE = rf"(?:\d{{1,16}}(?:[.,/:]\d{{1,16}}){{1,4}}(?!{LETTER})|{_LETTERS}|{UNSPACED}\p{{M}}{{0,8}})"
_VISIBLE = r"[^\s\p{Cc}\p{Cs}\p{L}\p{N}\p{M}\u200b\ufeff]"
# A mark of punctuation or an emoji, with its modifiers and whatever is joined to it.
SIGN = rf"(?:{_VISIBLE}(?:[\p{{M}}\p{{Emoji_Modifier}}]|\u200d{_VISIBLE}){{0,12}})"

_TOKEN = regex.compile(rf"{CORE}|({SIGN})\1{{0,63}}", regex.V1)
_WORD = regex.compile(
    rf"{SIGN}{{0,3}}{CORE}(?:-{CORE}){{0,3}}{SIGN}{{0,8}}(?: {SIGN}{{1,4}}(?!\S)){{0,2}}|{SIGN}{{1,8}}",
    regex.V1,
)
_SURROGATE = re.compile("[\ud800-\udfff]")

Span = tuple[int, int]


class Words(NamedTuple):
    """The words of many texts, as offsets into the texts `joined` together.

    Words that have the same entry in `kinds` are spelled alike. `texts` and `sentences` give the place of each one's
    first word, and end with the number of words.
    """

    joined: str
    starts: np.ndarray
    ends: np.ndarray
    kinds: np.ndarray
    traits: np.ndarray
    text_starts: np.ndarray
    texts: np.ndarray
    sentences: np.ndarray

    def spelled(self, places: np.ndarray | slice) -> list[str]:
        spans = zip(self.starts[places].tolist(), self.ends[places].tolist(), strict=True)
        return [self.joined[start:end] for start, end in spans]


def word_spans(blanked: str) -> list[Span]:
    """Offsets of the words in a text whose markup is already blank."""
    return [match.span() for match in _WORD.finditer(blanked)]


def token_spans(blanked: str) -> list[Span]:
    """Offsets of the tokens in a text whose markup is already blank. None holds white space."""
    return [match.span() for match in _TOKEN.finditer(blanked)]


def _composed(text: str) -> str:
    if "&" in text:
        text = re.sub(APOSTROPHE, "'", text)
    return unicodedata.normalize("NFC", text.replace(FILL, ""))


def token_keys(blanked: str) -> list[str]:
    """The tokens of `token_spans` as a vocabulary lists them: lower case, composed, and "!!!" as "!"."""
    tokens = (match[1] or match[0] for match in _TOKEN.finditer(blanked, concurrent=False))
    return [_composed(token.lower()).replace("\u2019", "'") for token in tokens]


def without_surrogates(text: str) -> str:
    """Replace each lone surrogate by a space, so that the text is valid Unicode of the same length."""
    return _SURROGATE.sub(" ", text)


def tidy(blanked: str) -> str:
    """Prepare a stretch of text for a tokenizer, with single spaces and valid, composed Unicode."""
    return _composed(" ".join(without_surrogates(blanked).split()))
