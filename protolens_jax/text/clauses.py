"""Cut a sentence where a reader would pause, by version 2 of the cutting rules.

The word lists are English. Other languages are cut at punctuation, or else into even parts.
"""

import functools
import itertools
import operator
import re
from collections.abc import Sequence

from protolens_jax.text.sentences import OPENER, is_abbreviation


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
_NEGATING_PAIRS = {("anything", "but"), ("far", "from"), ("yet", "to"), ("less", "than"), ("fails", "to")}
_BEFORE_AN_EXCEPTION = _set("nothing anything everything none nobody all help choice option")
"""After these words, "but" means "except" and starts no clause."""
_OPINIONS = _set("think thought believe say said call consider describe imagine feel find expect sure mean seem claim")
"""In "I do not think that ...", the negation belongs to all that follows."""
_NEAR, _REACH = 3, 20
_NEAR_COST, _FAR_COST = 12.0, 2.5

# "But" is left in, since what follows it outweighs what went before.
_FILLER = _CONTRACTED | _set("and or so then also plus which that the a an i we it they this there my our")
_AMOUNTS = _set("bit little few lot")
"""Before these, "a" stays: "a little" is not "little"."""

_SHORTEST = 3
_FRAGMENT_COST, _OVERFLOW_COST = 2.0, 1.0


def _key(word: str) -> str:
    key = word.lower()
    return key if key.isalpha() else _EDGES.sub("", key).replace("\u2019", "'").replace("&#39;", "'")


def _is_negation(key: str) -> bool:
    return key in _NEGATIONS or key.endswith("n't")


def _pauses(words: Sequence[str]) -> list[bool]:
    """Whether punctuation stands before each word."""
    return [False] + [
        after[0] == "("
        or (not before[-1].isalnum() and bool(_PAUSE.search(before)) and not is_abbreviation(before, after))
        for before, after in itertools.pairwise(words)
    ]


def _turns(keys: Sequence[str], pauses: Sequence[bool]) -> list[bool]:
    """Whether each word starts a clause that contrasts with the last or gives its cause."""
    return [False] + [
        (key in _TURNS or key == "yet")
        if pause
        else key in _TURNS and not (_is_negation(before) or before in _BEFORE_AN_EXCEPTION)
        for before, key, pause in zip(keys, keys[1:], pauses[1:], strict=False)
    ]


def _ties(words: Sequence[str], keys: Sequence[str], pauses: Sequence[bool], turns: Sequence[bool]) -> list[float]:
    """The cost of cutting each word off from a negation before it. A negation reaches to the end of its clause."""
    ties, distance, opinion = [0.0] * len(words), _REACH, False
    for at in range(1, len(words)):
        if _is_negation(keys[at - 1]) or (at > 1 and (keys[at - 2], keys[at - 1]) in _NEGATING_PAIRS):
            distance, opinion = _REACH if pauses[at] else 0, False
        if distance >= _REACH:
            continue
        listed = words[at - 1][-1] == "," and keys[at] not in _STARTERS  # As in "not clean, quiet or cheap".
        joined = keys[at] in _NEW_CLAUSE and not _STARTERS.isdisjoint(keys[at + 1 : at + 2])
        if turns[at] or (pauses[at] and not listed) or (joined and distance and not opinion):
            distance = _REACH
            continue
        ties[at] = _NEAR_COST if opinion or distance < _NEAR else _FAR_COST
        opinion = opinion or (distance < _NEAR and keys[at] in _OPINIONS)
        distance += 1
    return ties


def _cut_cost(before: str, after: str) -> float:
    """How badly a cut reads where there is no pause. `before` is a key, and `after` a word as written."""
    if OPENER.match(after):
        return 0.25
    if before in _NEEDS_MORE or not any(map(str.isalnum, after)):  # An emoji belongs to the words before it.
        return 6.0
    return 1.0 if after.lower() in _JOINS else 2.0 if after.lower() in _LEADS else 4.0


@functools.cache
def _size_costs(length: int) -> list[float]:
    """The cost of a run by its size, from twice `length` down to one. The square favours parts of even length."""
    return [
        _FRAGMENT_COST * max(_SHORTEST - size, 0) + 0.5 * (size / length) ** 2 + _OVERFLOW_COST * max(size - length, 0)
        for size in range(2 * length, 0, -1)
    ]


def _without_filler(words: Sequence[str], keys: Sequence[str], run: range) -> range:
    """`run` from its first word that is not filler. A word in capitals, like "IT", is not."""
    for at in run:
        key = keys[at]
        filler = key in _FILLER or (key in _BE and at > run.start and keys[at - 1] not in ("and", "or", "so", "then"))
        as_written = words[at][0].lower() + words[at][1:].replace("\u2019", "'").rstrip(".!?") == key
        if not (filler and as_written) or (key == "a" and not _AMOUNTS.isdisjoint(keys[at + 1 : at + 2])):
            return range(at, run.stop)
    return run


def clauses(words: Sequence[str], length: int, *, tight: bool) -> list[range]:
    """Runs of up to `length` words, in order, with the cuts that cost least in total.

    A run may be up to twice as long where that keeps a negation with what it negates. `tight` runs end at every
    pause that leaves no fragment, and skip the filler that they would start with.
    """
    keys, pauses = [_key(word) for word in words], _pauses(words)
    turns = _turns(keys, pauses)
    ties = _ties(words, keys, pauses, turns)
    at_pause = -0.25 if tight else 0.25
    costs = [0.0] + [
        ties[at] + (-1.0 if turns[at] else at_pause if pauses[at] else _cut_cost(keys[at - 1], words[at]))
        + _NEAR_COST * ((keys[at - 1], keys[at]) in _NEGATING_PAIRS or (words[at - 1][-1] == "." and not pauses[at]))
        for at in range(1, len(words))
    ]  # fmt: skip
    tied = list(itertools.accumulate(map(bool, ties), initial=0))
    of_size = _size_costs(length)
    # For each word, the least cost of all before it and of cutting there, and where the run before it starts.
    before, starts = [0.0], [0]
    for end in range(1, len(words) + 1):
        first = max(end - length, 0)
        # Each word that is tied to a negation lets a run be one word longer.
        while first and end - first < 2 * length and end - first - length < tied[end] - tied[first]:
            first -= 1
        totals = list(map(operator.add, before[first:], of_size[first - end :]))
        starts.append(first + totals.index(least := min(totals)))
        before.append(least + costs[end % len(words)])
    runs, end = [], len(words)
    while end:
        runs.append(range(starts[end], end))
        end = starts[end]
    return [_without_filler(words, keys, run) if tight else run for run in reversed(runs)]
