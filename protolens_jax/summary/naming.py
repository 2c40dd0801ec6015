"""Name a key point by one of its clauses: short, whole, and true of as many of the others as can be."""

import collections
import functools
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from wordfreq import zipf_frequency

from protolens_jax.summary.clauses import NONE, Clauses
from protolens_jax.summary.masked import MaskedTexts
from protolens_jax.summary.terms import stem_of, words_in
from protolens_jax.text.markup import FILL, rendered
from protolens_jax.text.traits import AND, PRONOUN_I, TURN, YET, traits_of
from protolens_jax.topics.heads import Reach, Role

LONGEST_NAME = 15
"""In words."""
_CANDIDATES = 100
"""This many clauses are looked at closely."""
_COMPARED = 200
"""A candidate's words are looked for in this many clauses."""
_REMEMBERED = 4096
"""The words of this many clauses are kept, since each is looked at as a candidate and as one of the others."""
_BULLET = re.compile(r"^[-+*\u2022]+(?=[^\W\d])")

# What each quality of a name is worth.
_CLOSENESS = 1.4
_NEARLY_AS_CLOSE = 0.11
_BEING_OFF_THE_POINT = -3.0
"""A name that is further than that behind the closest may say something else, however well it reads."""
_STANDING_ALONE = 0.2
_BEING_A_SENTENCE = 0.06
_ONLY_JUDGING = 0.13
"""A name such as "The pool was poor." fits any complaint of the pool. One that says more must fit them better."""
_EACH_ODDITY = -0.04
"""This is for each comma or capital within it, which also keeps out shouting and a redaction such as XXXX."""
_EACH_WORD_TOO_MANY = -0.012
_EACH_WORD_TOO_FEW = -0.05
_GOOD_LENGTH = (3, 5)
_EACH_UNSHARED_CLAIM = -0.22
"""A name claims too much if it has a telling word that few of the other clauses have, such as "indoor" for any pool."""
_TELLING = {2.0: 1.0, 4.5: 0.25, 6.2: 0.2, 6.8: 0.0}
"""How much a word that is no topic tells, at these frequencies on Zipf's scale."""
_SHARED = 0.5
"""A word that this share of the clauses have is fully shared."""
_EACH_UNSHARED_PAIR = -0.045
"""Two words that stand together in no other clause are often a typing error, or an aside."""
_HAVING_A_MASK = -0.5


def _count_oddities(words: Sequence[str]) -> int:
    """Count the capitals and the commas inside a clause."""
    capitalised = [word for word in words[1:] if word[0].isupper()]
    n_capitals = sum(not traits_of(word) & PRONOUN_I for word in capitalised)
    n_commas = sum(word.endswith(",") for word in words[:-1])
    return n_capitals + n_commas


def _quick_worth(clauses: Clauses, members: np.ndarray) -> np.ndarray:
    strings = [clauses.strings[member] for member in members.tolist()]
    n_words = np.array([len(string.split()) for string in strings])
    n_oddities = np.array([_count_oddities(string.split()) for string in strings])
    is_a_sentence = np.array([string[:1].isupper() and string[-1:] in ".!" for string in strings])
    reaches = clauses.topics.reaches[members].astype(np.float32)
    fewest, most = _GOOD_LENGTH
    return np.asarray(
        _STANDING_ALONE * (reaches[:, Reach.HEADLINE] + reaches[:, Reach.JUDGEMENT])
        + _ONLY_JUDGING * reaches[:, Reach.JUDGEMENT]
        + _BEING_A_SENTENCE * is_a_sentence
        + _EACH_ODDITY * n_oddities
        + _EACH_WORD_TOO_MANY * (n_words - most).clip(0)
        + _EACH_WORD_TOO_FEW * (fewest - n_words).clip(0)
    )


def _can_name(clauses: Clauses, members: np.ndarray) -> np.ndarray:
    """Say which are short enough to be the name. One that needs its antecedent serves only if no other does."""

    def words_in_quote(member: int) -> int:
        antecedent = clauses.antecedents[member]
        first = member if antecedent == NONE else antecedent
        return sum(len(string.split()) for string in clauses.strings[first : member + 1])

    is_short = np.array([words_in_quote(member) <= LONGEST_NAME for member in members.tolist()])
    stands_alone = is_short & (clauses.antecedents[members] == NONE)
    return stands_alone if stands_alone.any() else is_short


@functools.lru_cache(maxsize=100_000)
def _rarity(word: str) -> float:
    """This is from 0 for a common word to 1 for a rare one, or for a figure."""
    if not word[0].isalpha():
        return 1.0
    return float(np.interp(zipf_frequency(word, "en"), list(_TELLING), list(_TELLING.values())))


def _is_a_tie(word: str, following: str) -> bool:
    """Say whether a clause's first word is a bullet, or only ties it to the clause before."""
    if not any(map(str.isalnum, word)):
        return not following[0].isdigit()
    return bool(traits_of(word) & (AND | TURN | YET))


def _tidy(clause: str) -> str:
    """Take away what only ties a clause to its neighbours. A sign before a figure is part of that."""
    words = rendered(clause).replace(FILL, "").split()
    while len(words) > 1 and _is_a_tie(words[0], words[1]):
        del words[0]
    return _BULLET.sub("", " ".join(words)).rstrip(",;:- ")


class Name(NamedTuple):
    """A name's `place` among the clauses that it names, its masked `text`, and how much it says that they do not."""

    place: int
    text: str
    unshared_claims: float


class Namer:
    """Names groups of these `clauses`."""

    def __init__(self, clauses: Clauses, masked_texts: MaskedTexts) -> None:
        self._clauses = clauses
        self._starts = clauses.starts
        self._masked_texts = masked_texts
        self._claims_in = functools.lru_cache(_REMEMBERED)(self._find_claims)
        self._pairs_in = functools.lru_cache(_REMEMBERED)(self._find_pairs)

    def _find_claims(self, clause: int) -> dict[str, float]:
        """Say how much each of a clause's stems tells: as much as it is a topic, or as it is rare."""
        words = self._clauses.words(clause)
        return {stem_of(word.spelling): max(word.roles[Role.TOPIC], _rarity(word.spelling)) for word in words}

    def _find_pairs(self, clause: int) -> set[tuple[str, str]]:
        return set(itertools.pairwise(words_in(self._clauses.strings[clause])))

    def _unshared_claims(self, candidates: np.ndarray, members: np.ndarray) -> np.ndarray:
        compared = members[:_COMPARED].tolist()
        uses = collections.Counter(stem for member in compared for stem in self._claims_in(member))

        def unshared(stem: str) -> float:
            share = max(uses[stem] - 1, 0) / len(compared)
            return max(1 - share / _SHARED, 0)

        claims = map(self._claims_in, candidates.tolist())
        return np.array([sum(weight * unshared(stem) for stem, weight in own.items()) for own in claims])

    def _unshared_pairs(self, candidates: np.ndarray, members: np.ndarray) -> np.ndarray:
        others = np.union1d(members[:_COMPARED], candidates).tolist()
        uses = collections.Counter(pair for other in others for pair in self._pairs_in(other))
        pairs = map(self._pairs_in, candidates.tolist())
        return np.array([sum(uses[pair] == 1 for pair in own) for own in pairs])

    def choose(self, members: np.ndarray, closeness: np.ndarray) -> Name | None:
        """Give the one of the `members` that names them best, unless none is short enough."""
        worth = np.where(_can_name(self._clauses, members), _quick_worth(self._clauses, members), -np.inf)
        shortfall = closeness[np.isfinite(worth)].max(initial=0) - closeness
        worth += _CLOSENESS * closeness + _BEING_OFF_THE_POINT * (shortfall - _NEARLY_AS_CLOSE).clip(0)
        places = np.argsort(-worth, kind="stable")[:_CANDIDATES]
        places = places[np.isfinite(worth[places])]
        if not len(places):
            return None

        candidates = members[places]
        labelled = self._clauses.labelled
        starts = self._starts[candidates].tolist()
        ends = labelled.offsets[candidates, 1].tolist()
        shown = self._masked_texts.parts(labelled.texts[candidates].tolist(), starts, ends)
        has_a_mask = np.array(["[" in clause for clause in shown])
        claims = self._unshared_claims(candidates, members)
        best = np.argmax(
            worth[places]
            + _EACH_UNSHARED_CLAIM * claims
            + _EACH_UNSHARED_PAIR * self._unshared_pairs(candidates, members)
            + _HAVING_A_MASK * has_a_mask
        )
        return Name(int(places[best]), _tidy(shown[best]), float(claims[best]))
