"""Find words and sentences, by version 2 of the cutting rules. A wrapped line reads as if it were not wrapped."""

import re
from collections.abc import Iterator

import regex

from protolens_jax.text.emoji import EMOJI
from protolens_jax.text.words import CORE, SIGN, Span, blank_markup

_LINE_BREAKS = re.compile(r"\n\s*")
_GAP = r"[^\S\n]{1,80}"
_MARK = rf"(?:(?!{EMOJI}){SIGN})"
_ADDRESS = (
    r"(?i:https?://|www\.)[^\s<>\"]{0,2000}[\w/=]"
    r"|[a-zA-Z\d][\w.+-]{0,63}+@[\w-]{1,63}(?:\.[\w-]{1,63}){1,5}"
)
# A dot with no space after it lies inside a word ("e.g.", "example.org") unless a sentence seems to start there.
_LINK = rf"(?:-(?:{_GAP})?|[_/]|\.(?!\p{{Lu}}\p{{Ll}}|I[\s'\u2019]))"
_WORD = regex.compile(
    rf"(?:{EMOJI}){{1,16}}{_MARK}{{0,8}}"
    rf"|{_MARK}{{0,3}}(?:{_ADDRESS}|{CORE}(?:{_LINK}{CORE}){{0,6}}){_MARK}{{0,8}}(?:{_GAP}{_MARK}{{1,4}}(?!\S)){{0,2}}"
    rf"|{_MARK}{{1,8}}",
    regex.V1,
)

_FULL_STOP = re.compile(r"[.!?\u2026\u3002\uff01\uff1f\u061f\u0964]\W*$")
_TITLE = re.compile(r"\W*(?:mrs?|ms|mx|dr|prof|rev|capt|lt|col|sgt|gov|sen|mt|vs|e\.g|i\.e|cf|approx|incl|esp)\.", re.I)
_ABBREVIATION = re.compile(
    r"\W*(?:(?:[^\W\d]\.)*[^\W\d]|\d+[ap]\.m|ph\.d|st|ave|rd|blvd|hwy|ln|apt|ste|inc|corp|ltd|co|bros|dept|jr|sr|etc|"
    r"mins?|hrs?|ft|sq|oz|lbs?|tel|ext|acct|appt|jan|feb|apr|aug|sept?|oct|nov|dec|tues?|thurs?|fri)\.",
    re.I,
)
_BEFORE_A_NUMBER = re.compile(r"\W*(?:nos?|nr|vol|fig|pp|ch|pt|ep|ref|rm|art|sec|est|ca|max|mar|jun|jul)\.", re.I)
OPENER = re.compile(r"(?:The|This|These|That|There|It|We|They|He|She|You|My|Our|But|However|If|What|When|Please)\b")
"""Words whose capital letter shows that a sentence starts."""


def blank(text: str) -> str:
    """`text` at the same length without its markup. Line breaks stay only where a paragraph ends."""
    return blank_markup(_LINE_BREAKS.sub(lambda gap: gap[0] if "\n" in gap[0][1:] else " " * len(gap[0]), text))


def words(blanked: str) -> list[Span]:
    """Offsets of the words in a text from `blank`. An address is one word, and so is a run of emoji."""
    return [match.span() for match in _WORD.finditer(blanked)]


def is_abbreviation(word: str, following: str) -> bool:
    """Whether `word` ends in a dot that does not end its sentence."""
    if word[-1] != ".":
        return False
    if _ABBREVIATION.fullmatch(word):
        return not (OPENER.match(following) or following == "I")
    return bool(_TITLE.fullmatch(word) or (_BEFORE_A_NUMBER.fullmatch(word) and following.lstrip("#")[:1].isdigit()))


def sentences(blanked: str) -> Iterator[list[Span]]:
    """The words of each sentence."""
    sentence: list[Span] = []
    for start, end in words(blanked):
        if sentence:
            last = blanked[sentence[-1][0] : sentence[-1][1]]
            stops = _FULL_STOP.search(last) and not is_abbreviation(last, blanked[start:end])
            if stops or blanked.find("\n", sentence[-1][1], start) >= 0:
                yield sentence
                sentence = []
        sentence.append((start, end))
    if sentence:
        yield sentence
