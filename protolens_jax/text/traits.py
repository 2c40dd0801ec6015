"""All that the cutting rules ask of one word, as bits.

The word lists are English. Other languages are cut at punctuation, or else into even parts.
"""

import collections
import re

import numpy as np

from .markup import FILL


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_PAUSE = re.compile(r"[.!?,;:)\u2013\u2014\u3001\uff0c\uff1b\u060c-]\W*$")
_EDGES = re.compile(r"^\W+|\W+$")
_TURNS = _set("but although though however because whereas unless except")
_JOINS = _set("and or so which who when while if since until where as that after before then yet")
_NEW_CLAUSE = _JOINS - {"that", "as", "or"}
_SUBJECTS = _set("i we it they you he she there")
_LEADS = _SUBJECTS | _set("with without for in on at from about by to than like into")
_CONTRACTED = _set("it's its that's thats there's i'm i've they're")
_STARTERS = _SUBJECTS | _CONTRACTED | _set("the this my our i'd i'll we're we've you're so and just please")
_BE = _set("is was are were am")
_NEEDS_MORE = (
    _TURNS | _JOINS | _LEADS | _BE | _CONTRACTED
    | _set("a an the my our your their his her of very too really be been have has had will would could can should")
    | _set("more most do does did")
)  # fmt: skip

_NEGATIONS = _set(
    "not no never nothing nobody none nowhere neither nor without hardly barely scarcely rarely seldom cannot "
    "dont doesnt didnt isnt wasnt arent werent wont wouldnt cant couldnt shouldnt hasnt havent hadnt aint"
)
_NEGATING_PAIRS = {"anything": "but", "far": "from", "yet": "to", "less": "than", "fails": "to"}
_BEFORE_AN_EXCEPTION = _set("nothing anything everything none nobody all help choice option")
"""After these words, "but" means "except" and starts no clause."""
_OPINIONS = _set("think thought believe say said call consider describe imagine feel find expect sure mean seem claim")
"""In "I do not think that ...", the negation belongs to all that follows."""

# "But" is left in, since what follows it outweighs what went before.
_FILLER = _CONTRACTED | _set("and or so then also plus which that the a an i we it they this there my our")
_AMOUNTS = _set("bit little few lot")
"""Before these, "a" stays: "a little" is not "little"."""

_FULL_STOP = re.compile(r"[.!?\u2026\u3002\uff01\uff1f\u061f\u0964]\W*$")
_TITLES = "mr|mrs|ms|mx|dr|prof|rev|capt|lt|col|sgt|gov|sen|mt|vs|cf|approx|incl|esp"
_ABBREVIATIONS = (
    "st|ave|rd|blvd|hwy|ln|apt|ste|inc|corp|ltd|co|bros|dept|jr|sr|etc|min|mins|hr|hrs|ft|sq|oz|lb|lbs|tel|ext|acct|"
    "appt|jan|feb|apr|aug|sep|sept|oct|nov|dec|tue|tues|thur|thurs|fri"
)
_OF_NUMBERS = "no|nos|nr|vol|fig|pp|ch|pt|ep|ref|rm|art|sec|est|ca|max|mar|jun|jul"
_TITLE = re.compile(rf"\W*(?:{_TITLES}|e\.g|i\.e)\.", re.IGNORECASE)
_ABBREVIATION = re.compile(rf"\W*(?:(?:[^\W\d]\.)*[^\W\d]|\d+[ap]\.m|ph\.d|{_ABBREVIATIONS})\.", re.IGNORECASE)
_BEFORE_A_NUMBER = re.compile(rf"\W*(?:{_OF_NUMBERS})\.", re.IGNORECASE)
_OPENERS = "The|This|These|That|There|It|We|They|He|She|You|My|Our|But|However|If|What|When|Please"
_OPENER = re.compile(rf"(?:{_OPENERS})\b")
"""Words whose capital letter shows that a sentence starts."""


(
    STOP, PAUSE, DOT, COMMA, BRACKET, ABBREVIATION, TITLE, BEFORE_A_NUMBER, NUMBER, OPENER, PRONOUN_I, SIGNS, JOIN,
    LEAD, AS_WRITTEN, TURN, YET, NEGATION, BEFORE_AN_EXCEPTION, STARTER, NEW_CLAUSE, OPINION, NEEDS_MORE, FILLER, BE,
    CONJUNCTION, ARTICLE_A, AMOUNT, AND, _FIRST_OF_A_PAIR,
) = (1 << bit for bit in range(30))  # fmt: skip
_PAIRS = len(_NEGATING_PAIRS)


def _bits_of_keys() -> dict[str, int]:
    bits: dict[str, int] = collections.Counter()
    lists = {
        TURN: _TURNS, YET: ["yet"], NEGATION: _NEGATIONS, BEFORE_AN_EXCEPTION: _BEFORE_AN_EXCEPTION, STARTER: _STARTERS,
        NEW_CLAUSE: _NEW_CLAUSE, OPINION: _OPINIONS, NEEDS_MORE: _NEEDS_MORE, FILLER: _FILLER, BE: _BE,
        CONJUNCTION: _set("and or so then"), ARTICLE_A: ["a"], AMOUNT: _AMOUNTS, AND: ["and"],
    }  # fmt: skip
    for number, (first, second) in enumerate(_NEGATING_PAIRS.items()):
        lists |= {_FIRST_OF_A_PAIR << number: [first], _FIRST_OF_A_PAIR << number << _PAIRS: [second]}
    for bit, keys in lists.items():
        for key in keys:
            bits[key] |= bit
    return dict(bits)


_OF_KEY = _bits_of_keys()
FUNCTION_WORDS = _NEEDS_MORE | _NEGATIONS | _FILLER
FILLER_WORDS = _FILLER | _BE
TURN_WORDS = _TURNS | {"yet"}
LISTED = re.findall("[a-z]+", " ".join([*_OF_KEY, _OPENERS.lower(), _TITLES, _ABBREVIATIONS, _OF_NUMBERS, "ph"]))
"""Every word that has traits of its own. Any other word counts by its length and letter case alone."""


def _of_ending(word: str) -> int:
    bits = 0
    if _FULL_STOP.search(word):
        bits |= STOP
    if _PAUSE.search(word):
        bits |= PAUSE
    if word[-1] == ",":
        bits |= COMMA
    if word[-1] == ".":
        bits |= DOT
        if _ABBREVIATION.fullmatch(word):
            return bits | ABBREVIATION
        if _TITLE.fullmatch(word):
            bits |= TITLE
        if _BEFORE_A_NUMBER.fullmatch(word):
            bits |= BEFORE_A_NUMBER
    if not any(map(str.isalnum, word)):
        bits |= SIGNS
    return bits


def _of_listed_word(word: str, key: str) -> int:
    bits = _OF_KEY[key]
    if word.lower() in _JOINS:
        bits |= JOIN
    if word.lower() in _LEADS:
        bits |= LEAD
    if word[0].lower() + word[1:].replace("\u2019", "'").rstrip(".!?") == key:
        bits |= AS_WRITTEN
    return bits


def traits_of(word: str) -> int:
    """Give a word's traits as bits.

    Those up to `AS_WRITTEN` depend on its case and punctuation, and the rest do not.
    """
    word = word.replace(FILL, "") or word
    key = word.lower()
    bits = 0 if word[-1].isalnum() else _of_ending(word)
    if not key.isalpha():
        key = _EDGES.sub("", key).replace("\u2019", "'").replace("&#39;", "'")
        if word[0] == "(":
            bits |= BRACKET
        if word.lstrip("#")[:1].isdigit():
            bits |= NUMBER
        if key.endswith("n't"):
            bits |= NEGATION
    if word == "I":
        bits |= PRONOUN_I
    elif word[0].isupper() and _OPENER.match(word):
        bits |= OPENER
    if key in _OF_KEY:
        bits |= _of_listed_word(word, key)
    return bits


def has(traits: np.ndarray, bits: int) -> np.ndarray:
    """Whether each word has any of `bits`."""
    return (traits & bits) != 0


def negating_pair(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Whether two words negate together, as "far from" does."""
    return has(before & (after >> _PAIRS), _FIRST_OF_A_PAIR * (2**_PAIRS - 1))


def abbreviated(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Whether the word `before` ends in a dot that does not end its sentence."""
    return (
        (has(before, ABBREVIATION) & ~has(after, OPENER | PRONOUN_I))
        | has(before, TITLE)
        | (has(before, BEFORE_A_NUMBER) & has(after, NUMBER))
    )
