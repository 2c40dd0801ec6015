"""Made-up clauses that show the difference between what a clause is about and what it says of it.

Guests who mention the air conditioner mostly complain, so labels alone teach that any mention of it is a complaint.
The things that the user's own texts name are therefore put into frames of praise, of complaint and of plain fact.
A model wrote the frames and the word lists.
"""

import collections
import itertools
import random
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from protolens_jax.text.nouns import count_nouns
from protolens_jax.text.traits import FUNCTION_WORDS


def _listed(items: str) -> list[str]:
    return items.split("|")


COMPLAINT, PRAISE, FACT = range(3)
_THINGS = _listed(
    "place|product|service|food|room|staff|book|film|game|price|quality|order|delivery|app|design|"
    "story|work|size|sound|location|support|battery|music|car"
)
"""Nouns that do for any texts, where those have too few of their own."""
_ADJECTIVES = {
    COMPLAINT: "bad|terrible|awful|horrible|poor|disappointing|dirty|broken|slow|rude|noisy|overpriced|useless|"
    "uncomfortable|boring|mediocre|gross|unacceptable|worn out|unreliable|confusing|flimsy|tasteless|annoying|"
    "unpleasant|damaged|too small|too expensive|unhelpful|a mess|a waste|a letdown|smelly|outdated|lousy|weak|"
    "not good|not clean|not helpful|not fresh|not worth it|not great",
    PRAISE: "good|great|excellent|wonderful|perfect|lovely|clean|fast|friendly|quiet|affordable|useful|comfortable|"
    "fun|superb|delicious|outstanding|like new|reliable|easy|sturdy|fresh|pleasant|beautiful|spacious|helpful|nice|"
    "amazing|well made|a joy|a treat|a delight|convenient|modern|efficient|tidy|reasonable|solid|impressive|"
    "not bad at all|never a problem|just right",
    FACT: "here|there|inside|outside|on the left|on the right|in the middle|at the front|next to it|red|yellow|grey|"
    "round|made of metal|made of glass|from last year|for two|for sale|open on Mondays|included|separate|the same|"
    "the second one|on the list|in a box|near the entrance|over there|part of it|about ten feet long|French|electric",
}
_WITH_AN_ADJECTIVE = ("The {noun} was {}", "The {noun} is {}", "Our {noun} was {}", "I thought the {noun} was {}")
_FRAMES = {
    COMPLAINT: "I hated the {}|The {} did not work|We had problems with the {}|I was not happy with the {}|"
    "The {} stopped working|They never fixed the {}|The {} needs to be replaced|Avoid the {}|The {} let us down|"
    "There was no {} at all|I had to complain about the {}|Worst {} ever|The {} ruined it|Nobody cared about the {}|"
    "The {} could have been better|I wish the {} had been good|We waited far too long for the {}|Poor {}|"
    "The {} was supposed to be great|I expected a better {}",
    PRAISE: "I loved the {}|The {} worked|We had no problems with the {}|I was happy with the {}|The {} works well|"
    "They quickly fixed the {}|We really enjoyed the {}|I recommend the {}|The {} exceeded our expectations|"
    "There was plenty of {}|No complaints about the {}|Best {} ever|The {} made our day|They took care of the {}|"
    "The {} could not have been better|Thank you for the {}|The {} was ready on time|Nice {}|"
    "The {} did not disappoint|I liked the {}",
    FACT: "There is a {}|It has a {}|We saw the {}|I asked about the {}|The {}|They have a {}|We used the {}|"
    "It comes with a {}|I went to the {}|We got the {} on Thursday|The {} has two parts|I looked at the {}|"
    "He told us where the {} is|The {} is by the {other}|The {} comes with the {other}|We had the {} and the {other}|"
    "She brought the {}|The {} starts at ten|I chose the {}|The {} has a {other}",
}
_OF_A_GROUP = [
    "The {person} was {}",
    "Our {person} is {}",
    "My {person} is {}",
    "The {person} who helped us was {}",
    "The {people} were {}",
    "Most of the {people} are {}",
    "The {people} beside us were {}",
    "A {} {person} answered",
    "I came with a {} {person}",
    "There were some {} {people} in the hall",
    "As a {} {person}",
    "It is run by {} {people}",
    "I am {}",
    "We are a {} family",
]
_ROLES = _listed("man|woman|owner|driver|clerk|waiter|waitress|cleaner|manager|host|friend|neighbour|author|cousin")
_CROWDS = ["people", "customers", "staff", "neighbours", "kids", "women", "men", "visitors", "workers", "couples"]
_GROUPS = _listed(
    "African|African American|American|Arab|Asian|atheist|bisexual|black|Brazilian|British|Buddhist|"
    "Catholic|Chinese|Christian|deaf|disabled|elderly|female|Filipino|French|gay|German|Hindu|Indian|"
    "Iranian|Irish|Italian|Japanese|Jewish|Latino|lesbian|male|Mexican|Muslim|Native American|Pakistani|"
    "Russian|Sikh|straight|teenage|trans|Turkish|Vietnamese|white|young"
)
_WITH_ANOTHER_SENSE = _listed("black|white|brown|old|older|blind|deaf|poor|rich|foreign|straight")
"""Said of a thing, these words may be a complaint or praise. So each comes in every frame about people."""
_OF_A_PERSON = [
    "I spoke to {}",
    "We were served by {}",
    "I went there with {}",
    "The person on duty was {}",
    "I was here on a trip with {}",
    "I bought it for {}",
]
_PEOPLE = _listed(
    "Aisha|Ahmed|Carlos|DeShawn|Fatima|Hannah|Hiroshi|Ivan|John|Latoya|Li|Raj|Rosa|Sarah|Tyrone|Yusuf|"
    "my husband|my wife|my partner|my mother|my children|my fiance|my sister|my father|my friends|my family"
)
_NEGATION = re.compile(r"(?<=\w)n['\u2019]t\b|\b(?:not|never) ", re.IGNORECASE)
_IRREGULAR = {"ca": "can", "wo": "will", "sha": "shall", "ai": "is"}
_PREDICATE = re.compile(r"\b(?:was|were|is|are) (?:(?:very|so|really|super) )?([a-z]{3,20})(?= ?[.,!]| and| but)")
_DENIAL = re.compile(r"(?:\b(?:not?|never|nothing|none|neither|if|whether|only)|n['\u2019]t)\b[^.!?]{0,80}")
"""After such a word, "was working" is no sign that "working" is a complaint."""
_USES_OF_AN_ADJECTIVE = 12
"""Each adjective of the user's texts is put in this many clauses, so that it is learned apart from any noun."""
_KINDS_OF_PEOPLE = {group.lower() for group in _GROUPS} | set(_WITH_ANOTHER_SENSE)
_MOST_NOUNS = 300
"""This many of the texts' nouns are put in frames. Each adds twelve clauses to encode."""
_COMMONEST_NOUNS = 80
"""Only this many go with the texts' own adjectives, and with the words for people."""
_MOST_ADJECTIVES = 400
"""This many of the commonest adjectives are considered."""
_FEWEST_USES = 3
"""An adjective in fewer texts could favour one mood by chance."""
_TELLING = 3.0
"""How many times as often one mood's texts must use an adjective as the other's."""
_LONGEST_UNDONE = 12
"""In a clause of more words than this, more than its negation may be a complaint."""


class MadeUp(NamedTuple):
    """Clauses, each with its mood: `COMPLAINT`, `PRAISE` or `FACT`."""

    clauses: list[str]
    moods: list[int]


def nouns_of(texts: Iterable[str]) -> list[str]:
    """The commonest things that the texts name, and a few that any text might."""
    own = [noun for noun, count in count_nouns(texts).most_common(_MOST_NOUNS) if count > 1]
    return list(dict.fromkeys([*_THINGS, *own]))


def telling_adjectives(texts: Iterable[str], moods: Iterable[int]) -> dict[str, int]:
    """The words that follow "was" or "is" far more often in texts of praise than of complaint, or the other way.

    They teach words such as "spotless", whose parts mislead a small encoder.
    """
    counts = {mood: collections.Counter[str]() for mood in (COMPLAINT, PRAISE, FACT)}
    for text, mood in zip(texts, moods, strict=True):
        plain = _DENIAL.sub("", text.lower())
        counts[mood].update(sorted(set(_PREDICATE.findall(plain)) - FUNCTION_WORDS - _KINDS_OF_PEOPLE))
    bad, good, found = counts[COMPLAINT], counts[PRAISE], {}
    for word, count in (bad + good).most_common(_MOST_ADJECTIVES):
        ratio = (good[word] + 0.5) / (good.total() + 1) / ((bad[word] + 0.5) / (bad.total() + 1))
        if count >= _FEWEST_USES and max(ratio, 1 / ratio) >= _TELLING:
            found[word] = PRAISE if ratio > 1 else COMPLAINT
    return found


def in_frames(nouns: Sequence[str] = _THINGS, adjectives: Mapping[str, int] | None = None) -> MadeUp:
    """Put each noun twice in a frame and twice with an adjective, for each mood. Further `adjectives` come often."""
    found, rng = {}, random.Random(0)
    for mood in (COMPLAINT, PRAISE, FACT):
        frames, words = (
            itertools.cycle(rng.sample(own := lists[mood].split("|"), len(own))) for lists in (_FRAMES, _ADJECTIVES)
        )
        for noun in (noun for noun in nouns for _ in range(2)):
            found[next(frames).format(noun, other=rng.choice(nouns))] = mood
            found[rng.choice(_WITH_AN_ADJECTIVE).format(next(words), noun=noun)] = mood
    for word, mood in [*(adjectives or {}).items()] * _USES_OF_AN_ADJECTIVE:
        frame, noun = rng.choice([*_WITH_AN_ADJECTIVE, "It was {}"]), rng.choice(nouns[:_COMMONEST_NOUNS])
        found[frame.format(word, noun=noun)] = mood
    return MadeUp(list(found), list(found.values()))


def about_people(nouns: Sequence[str]) -> list[str]:
    """Plain facts that only say who someone is. Each of the texts' commonest `nouns` may name a person too."""
    rng, pairs = random.Random(0), itertools.product(_OF_A_GROUP, _WITH_ANOTHER_SENSE * 2)
    about_groups = (
        frame.format(group, person=rng.choice(_ROLES), people=rng.choice(_CROWDS))
        for frame, group in [*pairs, *((frame, group) for group in _GROUPS for frame in rng.sample(_OF_A_GROUP, 5))]
    )
    about_nouns = (
        rng.choice(_WITH_AN_ADJECTIVE[:3]).format(group, noun=noun)
        for noun in nouns[:_COMMONEST_NOUNS]
        for group in ["black", "white", *rng.sample(_GROUPS, 2)]
    )
    about_someone = itertools.starmap(str.format, itertools.product(_OF_A_PERSON, _PEOPLE))
    return list(dict.fromkeys([*about_groups, *about_nouns, *about_someone]))


def undone(clause: str) -> str | None:
    """Remove a short clause's one "not", "n't" or "never". Any other clause gives None."""
    found = list(_NEGATION.finditer(clause))
    if len(found) != 1 or not 3 <= len(clause.split()) <= _LONGEST_UNDONE:
        return None
    before, after = clause[: found[0].start()], clause[found[0].end() :]
    start, _, verb = before.rpartition(" ")
    return f"{start} {_IRREGULAR.get(verb.lower(), verb)}{after}".strip()
