"""Count how clauses use their words, to tell which words belong to a group of them and which can name it."""

import collections
import itertools
from collections.abc import Sequence

import numpy as np

from protolens_jax.summary.clauses import Clauses, Word
from protolens_jax.summary.subjects import GENERAL
from protolens_jax.summary.terms import stem_of, words_in
from protolens_jax.topics.heads import Role

_LIKELY_A_TOPIC = 0.25
"""A word is a topic from this probability, or if it is its clause's likeliest."""
_OWN_SHARE = 0.82
"""A word is a subject's own if this share of all its uses, as a topic, are in that subject's clauses."""
_FEWEST_USES = 3
"""It needs this many uses there."""
_AS_A_TOPIC = 0.5
"""It must be a topic in this share of its uses."""
_RAREST_WORD = 0.02
"""It must be in this share of the subject's clauses."""
_A_HANDFUL = 4
"""In a group of no more clauses, one use is enough."""
_MOST_WORDS = 12
"""A subject lists at most this many words of its own."""
_COMMON_TOPIC = 0.06
"""A common topic is in this share of the clauses."""
_TOO_FEW_TO_GROUP = 30
"""With more uses than this, its clauses make groups of their own."""
_IN_THE_NAME = 0.35
"""A word is in its subject's name if it has this share of the first word's weight."""
_LONGEST_NAME = 3
"""A name has at most this many words."""
_NAMED = 0.3
"""This share of a subject's clauses must have a word of its name."""
_A_COMPOUND = 0.5
"""Two words are one name if they stand together in this share of the uses of each."""


def _topic_words(words: Sequence[Word], shown: str) -> list[str]:
    """Give the words of a clause that name what it is about, and that are still there as it is `shown`."""
    unmasked = set(words_in(shown))
    likeliest = max((word.roles[Role.TOPIC] for word in words), default=1)
    least = min(_LIKELY_A_TOPIC, likeliest)
    topics = [word.spelling for word in words if word.roles[Role.TOPIC] >= least and word.spelling in unmasked]
    return [word for word in topics if len(word) > 1 and word[0].isalpha() and word != GENERAL]


class WordCounts:
    """How the `chosen` clauses use their words, by stem. A word that is masked in a clause is not counted there."""

    def __init__(self, clauses: Clauses, chosen: np.ndarray, masked: Sequence[str]) -> None:
        self._uses = collections.Counter[str]()
        self._as_a_topic = collections.Counter[str]()
        self._spellings = collections.defaultdict[str, collections.Counter[str]](collections.Counter)
        self._pairs = collections.Counter[tuple[str, str]]()
        self._topics_of_clauses = []
        for clause, shown in zip(chosen.tolist(), masked, strict=True):
            words = clauses.words(clause)
            topics = _topic_words(words, shown)
            for word in topics:
                self._spellings[stem_of(word)][word] += 1
            distinct_topics = list(dict.fromkeys(map(stem_of, topics)))
            self._topics_of_clauses.append(distinct_topics)
            self._as_a_topic.update(distinct_topics)

            stems = [stem_of(word.spelling) for word in words]
            self._uses.update(set(stems))
            self._pairs.update(pair for pair in itertools.pairwise(stems) if pair[0] in self._spellings)

    def _in_group(self, members: np.ndarray) -> dict[str, int]:
        """Count the stems that are topics in a group's clauses, the commonest first."""
        counts = collections.Counter(stem for place in members.tolist() for stem in self._topics_of_clauses[place])
        fewest = max(_RAREST_WORD * len(members), 2 if len(members) > _A_HANDFUL else 1)
        return {stem: count for stem, count in counts.most_common() if count >= fewest and self._is_a_topic(stem)}

    def telling_words(self, members: np.ndarray) -> list[str]:
        """Give the words that most set a group apart: by their uses in it, times its share of all their uses.

        There are none if few of its clauses have them, since they would then be no true name for it.
        """
        weights = {stem: count**2 / self._as_a_topic[stem] for stem, count in self._in_group(members).items()}
        best = sorted(weights, key=lambda stem: -weights[stem])[:_LONGEST_NAME]
        best = [stem for stem in best if weights[stem] >= _IN_THE_NAME * weights[best[0]]]
        n_named = sum(not set(best).isdisjoint(self._topics_of_clauses[place]) for place in members.tolist())
        return [self._spelling(stem) for stem in best] if n_named >= _NAMED * len(members) else []

    def own_words(self, members: np.ndarray) -> list[str]:
        """Give the words that a group's clauses use and others hardly do. Less is asked of a telling one."""
        telling = self.telling_words(members)
        own = []
        for stem, count in self._in_group(members).items():
            word = self._spelling(stem)
            elsewhere = self._as_a_topic[stem] - count
            is_exclusive = count >= _OWN_SHARE * (count + elsewhere)
            is_nearly_so = elsewhere < min(count, _FEWEST_USES)
            if (is_exclusive and count >= _FEWEST_USES) or (word in telling and (is_exclusive or is_nearly_so)):
                own.append(word)
        return own[:_MOST_WORDS]

    def main_word(self, members: np.ndarray) -> str | None:
        """Give a group's most telling word or, if that mostly stands before the next, the next: "customer service"."""
        telling = self.telling_words(members)
        if len(telling) < 2:
            return telling[0] if telling else None
        first, second = telling[:2]
        together = self._pairs[stem_of(first), stem_of(second)]
        return second if together >= _A_COMPOUND * self._as_a_topic[stem_of(first)] else first

    def name(self, words: Sequence[str]) -> str:
        """List words, and join two that mostly stand together, as "front desk" does."""
        for first, second in itertools.permutations(words, 2):
            stems = stem_of(first), stem_of(second)
            if self._pairs[stems] >= _A_COMPOUND * max(self._as_a_topic[stem] for stem in stems):
                return ", ".join([f"{first} {second}", *(word for word in words if word not in (first, second))])
        return ", ".join(words)

    def scattered_words(self, groups: Sequence[np.ndarray]) -> list[str]:
        """Give the common topics of few texts that are no group's own.

        Where each text says something else of one thing, only its word holds them together.
        """
        owned = {word for members in groups for word in self.own_words(members)}
        enough = max(2, _COMMON_TOPIC * len(self._topics_of_clauses))
        common = [stem for stem, count in self._as_a_topic.most_common() if enough <= count <= _TOO_FEW_TO_GROUP]
        return [word for word in map(self._spelling, filter(self._is_a_topic, common)) if word not in owned]

    def _is_a_topic(self, stem: str) -> bool:
        return self._as_a_topic[stem] >= _AS_A_TOPIC * self._uses[stem]

    def _spelling(self, stem: str) -> str:
        return self._spellings[stem].most_common(1)[0][0]
