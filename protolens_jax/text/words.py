"""Find words and tokens without moving a character.

A *token* is a run of letters, a number, a mark of punctuation, or one character of a script that is
written without spaces. A *word* is a token, or a hyphenated group, with the punctuation around it.
"""

import hashlib
import itertools
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import regex

from .markup import FILL

# Spell emoji out, since most tokenizers turn them all into one unknown token.

# Latin-1 and the letter-like signs hold the copyright and trade mark signs, which are better left as they are.
_PICTURE = r"[[\u213a-\U0010ffff]&&[\p{Extended_Pictographic}\p{Regional_Indicator}\u2605\u2606\u2713\u2717]]"
EMOJI = rf"(?:{_PICTURE}[\p{{M}}\p{{Emoji_Modifier}}\u200d]{{0,4}})"
"""A pattern for one picture, with any skin tone and the joiner that ties it to the next."""
_RUN = regex.compile(f"{EMOJI}+", regex.V1)
_PICTURES = regex.compile(_PICTURE, regex.V1)


def _name(picture: str) -> str:
    name = unicodedata.name(picture, picture).lower().replace("regional indicator symbol letter", "flag")
    # In Unicode's names these words describe the glyph, as in "heavy black heart" for a red heart.
    return " ".join(word for word in name.split() if word not in ("heavy", "black", "white", "medium", "sign")) or name


def _spelled(run: regex.Match[str]) -> str:
    groups = ((picture, len(list(copies))) for picture, copies in itertools.groupby(_PICTURES.findall(run[0])))
    return " " + ", ".join(_name(picture) + f" x{count}" * (count > 1) for picture, count in groups) + " "


def spell_emoji(text: str) -> str:
    """Replace each emoji by its Unicode name, since most tokenizers turn them all into one unknown token."""
    return text if text.isascii() else _RUN.sub(_spelled, text)


# Words and tokens.

_BLOCK_TAGS = "br|p|div|li|ul|ol|hr|tr|h[1-6]|list|quote|blockquote"
_INLINE_TAGS = "a|b|i|u|em|strong|span|font|img|sub|sup|td|table|url|spoiler|strike"
_VALUE = r"""(?>"[^"<>]{0,500}+"(?=[ />])|'[^'<>]{0,500}+'(?=[ />])|[^\s<>]{1,500}+)"""
_ATTRIBUTES = rf"(?: ++[\w-]{{1,30}}+={_VALUE}){{0,10}}+"
_APOSTROPHE = "&(?:apos|#0?39|#x27|#8217);"  # Within a word it is not markup: "don&#39;t" must stay a negation.
# Only known tags count, so that "price <a third" or "<nothing>" stays text.
# Each branch starts with a plain character, which lets the search skip ahead.
_MARKUP = re.compile(
    rf"</?(?:({_BLOCK_TAGS})|{_INLINE_TAGS}){_ATTRIBUTES} ?/?>"
    rf"|\[/?(?:({_BLOCK_TAGS})|{_INLINE_TAGS})(?:=[^\s\]]{{1,500}})?\]"
    rf"|&(?!(?<=[a-z]&){_APOSTROPHE[1:]}[a-z])(?:amp|quot|lt|gt|nbsp|apos|#\d{{1,6}}|#x[\da-f]{{1,5}});",
    re.IGNORECASE,
)

UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]&&\p{L}]"
LETTER = rf"[a-zA-Z[[\p{{L}}\p{{N}}\p{{M}}]--{UNSPACED}]]"  # The commonest letters come first, for speed.
_LETTERS = rf"{LETTER}{{1,64}}(?:(?:['\u2019]|{_APOSTROPHE}){LETTER}{{1,16}})?"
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
        joined, spans = self.joined, zip(self.starts[places].tolist(), self.ends[places].tolist(), strict=True)
        return [joined[start:end] for start, end in spans]


def blank_markup(text: str) -> str:
    """Put spaces for simple markup, and a line break for a block tag. The text keeps its length."""
    if "<" not in text and "[" not in text and "&" not in text:
        return text
    return _MARKUP.sub(lambda tag: ("\n" if tag.lastindex else " ").ljust(len(tag[0])), text)


def word_spans(blanked: str) -> list[Span]:
    """Offsets of the words in a text whose markup is already blank."""
    return [match.span() for match in _WORD.finditer(blanked)]


def token_spans(blanked: str) -> list[Span]:
    """Offsets of the tokens in a text whose markup is already blank. None holds white space."""
    return [match.span() for match in _TOKEN.finditer(blanked)]


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", (re.sub(_APOSTROPHE, "'", text) if "&" in text else text).replace(FILL, ""))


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


# Tell copies of a text from other texts.

_NOT_A_WORD = re.compile(r"""[\s.,;:!?'"\u2018\u2019\u201c\u201d]+""")


def text_keys(texts: Iterable[str]) -> np.ndarray:
    """A number for each text that its copies share. A copy may differ in letter case, spaces and punctuation."""
    plain = (_NOT_A_WORD.sub("", text.casefold()) or text for text in texts)
    digests = (hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).digest() for text in plain)
    return np.frombuffer(b"".join(digests), "<u8")
