"""Find the words that name things in English texts, from where they stand. It needs no tagger and no dictionary."""

import collections
import re
from collections.abc import Iterable

from .traits import FUNCTION_WORDS

_WORD = r"[a-z]{2,20}(?:-[a-z]{2,20})?"
_ENDS_A_PHRASE = r"(?= ?[.,!?;:)\n]| (?:was|is|were|are|has|had|and|but|in|on|at|for|with|to|did|that|of)\b|\Z)"
_NOUN_PHRASE = re.compile(rf"\b(?:the|our|my|their|your) (?:({_WORD}) )??({_WORD}){_ENDS_A_PHRASE}")
EMPTY_NOUNS = frozenset(
    "thing things one ones best worst most least rest same other others way ways time times day days night nights end "  # noqa: SIM905
    "fact point lot bit kind sort type part parts side top bottom middle back front first second third last next only "
    "past future reason reasons case issue issues problem problems whole entire morning evening afternoon week weekend "
    "month months year years moment minute opinion idea mind life world matter situation experience experiences own "
    "right left beginning start half majority number amount following latter former two three better worse good bad "
    "favorite favourite usual opposite truth question answer result chance need use choice".split()
)
"""These words stand where nouns do, but name nothing that a text could be about."""


def count_nouns(texts: Iterable[str]) -> collections.Counter[str]:
    """Count the texts in which each word, or pair of words, follows "the", "our" or "my" and ends its phrase."""
    counts = collections.Counter[str]()
    for text in texts:
        found = set()
        for first, last in _NOUN_PHRASE.findall(text.lower()):
            if last not in FUNCTION_WORDS and first not in FUNCTION_WORDS:
                found.add(f"{first} {last}".lstrip())
        counts.update(sorted(found))
    return collections.Counter({noun: n for noun, n in counts.items() if noun.split()[-1] not in EMPTY_NOUNS})
