"""How version 1 of the rules finds sentences and clauses.

Stored models depend on every cut here, so none may change. A wheel copies this file.
"""

import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from ..text.words import Span, Words, word_spans

_FULL_STOP = re.compile(r"[.!?\u2026\u3002\uff01\uff1f\u061f\u0964]\W*$")
_ABBREVIATION = re.compile(r"\W*(?:[^\W\d]|mr|mrs|ms|dr|st|vs|inc|corp|jr|sr)\.", re.IGNORECASE)
_PAUSE = re.compile(r"[.!?,;:)\u2013\u2014\u3001\uff0c\uff1b\u060c-]\W*$")
_TURNS = re.compile("but|although|though|however|because|whereas|unless|except|yet")
_JOINS = re.compile("and|or|so|which|who|when|while|if|since|until|where|as|that|after|before|then")
_LEADS = re.compile("with|without|for|in|on|at|from|about|by|to|than|like|into|i|we|it|they|you|he|she|there")
_NEEDS_MORE = re.compile(
    f"{_TURNS.pattern}|{_JOINS.pattern}|{_LEADS.pattern}|.*n['\u2019]t|a|an|the|my|our|your|their|his|her|its|of|not|"
    "no|never|very|too|really|is|are|was|were|be|been|am|have|has|had|will|would|could|can|should|more|most"
)
# "But" is left in, since what follows it outweighs what went before. So is any word in capitals, such as "IT".
_FILLER = re.compile(
    "and|or|so|then|also|plus|which|that|the|an?|i|we|it|they|this|there|my|our|is|was|are|were|am|with|for|in|of|"
    "(?:it|that|there)['\u2019]?s|i['\u2019](?:m|ve)|they['\u2019]re"
)
_AMOUNT = re.compile(r"(?:bit|little|few|lot)\W*")
_SHORTEST = 3
_FRAGMENT_COST = 2.0


def _sentences(blanked: str) -> Iterator[list[Span]]:
    """The words of each sentence. Any line break ends one."""
    sentence: list[Span] = []
    for start, end in word_spans(blanked):
        if sentence and blanked.find("\n", sentence[-1][1], start) >= 0:
            yield sentence
            sentence = []
        sentence.append((start, end))
        word = blanked[start:end]
        if _FULL_STOP.search(word) and not _ABBREVIATION.fullmatch(word):
            yield sentence
            sentence = []
    if sentence:
        yield sentence


def _cut_cost(before: str, after: str, *, tight: bool) -> float:
    """How badly a cut between two lower-case words reads. Below zero, it is made even where nothing forces it."""
    if _TURNS.fullmatch(after):
        return -1.0
    if _PAUSE.search(before) or after.startswith("("):
        return -0.25 if tight else 0.25
    if _NEEDS_MORE.fullmatch(before):
        return 6.0
    if _JOINS.fullmatch(after):
        return 1.0
    return 2.0 if _LEADS.fullmatch(after) else 4.0


def _is_filler(word: str, following: str) -> bool:
    if word.lower() == "a" and _AMOUNT.fullmatch(following.lower()):  # "A little" is not "little".
        return False
    return _FILLER.fullmatch(word[0].lower() + word[1:]) is not None


def _without_filler(words: Sequence[str], run: range) -> range:
    """`run` from its first word that is not filler. The last word always stays."""
    start = run.start
    while start < run[-1] and _is_filler(words[start], words[start + 1]):
        start += 1
    return range(start, run.stop)


def _clauses(words: Sequence[str], length: int, *, tight: bool) -> list[range]:
    """Runs of at most `length` words, in order, with the cuts that cost least in total.

    `tight` runs end at every pause that leaves no fragment, and skip the filler that they would start with.
    The word lists are English. Other languages are cut at punctuation, or else into even parts.
    """
    costs = [0.0, *(_cut_cost(a, b, tight=tight) for a, b in itertools.pairwise(map(str.lower, words)))]
    # The square favours parts of even length.
    of_size = [_FRAGMENT_COST * max(_SHORTEST - size, 0) + 0.5 * (size / length) ** 2 for size in range(length + 1)]
    best = [(0.0, 0)]  # For each end: the least cost up to it, and where its last run then starts.
    for end in range(1, len(words) + 1):
        starts = range(max(end - length, 0), end)
        totals = [best[start][0] + costs[start] + of_size[end - start] for start in starts]
        best.append(min(zip(totals, starts, strict=True)))
    runs = []
    end = len(words)
    while end:
        runs.append(range(best[end][1], end))
        end = runs[-1].start
    return [_without_filler(words, run) if tight else run for run in reversed(runs)]


def find_words_by_rules_1(blanked: Sequence[str]) -> Words:
    texts = [list(_sentences(text)) for text in blanked]
    spans = [[span for sentence in text for span in sentence] for text in texts]
    by_text = np.cumsum([0, *map(len, spans)])
    by_sentence = np.cumsum([0, *map(len, itertools.chain(*texts))])
    text_starts = np.cumsum([0, *map(len, blanked)])
    offsets = np.array(list(itertools.chain(*spans)), np.intp).reshape(-1, 2).T
    starts, ends = offsets + np.repeat(text_starts[:-1], np.diff(by_text))
    kinds = np.arange(len(starts))
    traits = np.zeros_like(starts)
    return Words("".join(blanked), starts, ends, kinds, traits, text_starts, by_text, by_sentence)


def find_clauses_by_rules_1(
    words: Words, edges: np.ndarray, length: int, *, tight: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Where each clause starts and stops. None crosses one of `edges`."""
    found = [
        (first + run.start, first + run.stop)
        for first, stop in itertools.pairwise(edges.tolist())
        for run in _clauses(words.spelled(slice(first, stop)), length, tight=tight)
    ]
    firsts, stops = np.array(found, np.intp).reshape(-1, 2).T
    return firsts, stops
