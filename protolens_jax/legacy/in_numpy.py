"""What earlier models need of the runtime: their cutting rules, their spaces and their form of vocabulary.

Stored models depend on every cut and every number here, so none may change. A wheel copies this file.
"""

import dataclasses
import functools
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from ..runtime.model import Model
from ..runtime.provenance import CHARACTERS_COMPARED, TrainingVocabulary
from ..runtime.score import Space, centred, class_probabilities, dense, gelu, normalised, subjects_of
from ..runtime.tensors import Params
from ..text import traits
from ..text.clauses import Cutter, Gaps, clause_cuts, sliding_windows, spelled_out
from ..text.layout import itemised, unwrapped
from ..text.markup import NOT_A_TAG, TAG_FLAGS, TAG_NAMES, TAG_VALUE, rendered
from ..text.traits import has
from ..text.words import Span, Words, blank_markup, tidy, word_spans
from .quotes import quoted_by_rules_4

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
    return 1.0 if _JOINS.fullmatch(after) else 2.0 if _LEADS.fullmatch(after) else 4.0


def _is_filler(word: str, following: str) -> bool:
    if word.lower() == "a" and _AMOUNT.fullmatch(following.lower()):  # "A little" is not "little".
        return False
    return _FILLER.fullmatch(word[0].lower() + word[1:]) is not None


def _without_filler(words: Sequence[str], run: range) -> range:
    """`run` from its first word that is not filler. The last word always stays."""
    start = next((at for at in run[:-1] if not _is_filler(words[at], words[at + 1])), run[-1])
    return range(start, run.stop)


def _clauses(words: Sequence[str], length: int, *, tight: bool) -> list[range]:
    """Runs of at most `length` words, in order, with the cuts that cost least in total.

    `tight` runs end at every pause that leaves no fragment, and skip the filler that they would start with.
    The word lists are English. Other languages are cut at punctuation, or else into even parts.
    """
    costs = [0.0, *(_cut_cost(a, b, tight=tight) for a, b in itertools.pairwise(map(str.lower, words)))]
    # The square favours parts of even length.
    of_size = [_FRAGMENT_COST * max(_SHORTEST - size, 0) + 0.5 * (size / length) ** 2 for size in range(length + 1)]
    best = [(0.0, 0)]
    for end in range(1, len(words) + 1):
        starts = range(max(end - length, 0), end)
        best.append(min((best[start][0] + costs[start] + of_size[end - start], start) for start in starts))
    runs, end = [], len(words)
    while end:
        runs.append(range(best[end][1], end))
        end = runs[-1].start
    return [_without_filler(words, run) if tight else run for run in reversed(runs)]


def _all_words(blanked: Sequence[str]) -> Words:
    texts = [list(_sentences(text)) for text in blanked]
    spans = [[span for sentence in text for span in sentence] for text in texts]
    by_text, by_sentence, text_starts = (
        np.cumsum([0, *map(len, x)]) for x in (spans, itertools.chain(*texts), blanked)
    )
    offsets = np.array(list(itertools.chain(*spans)), np.intp).reshape(-1, 2).T
    starts, ends = offsets + np.repeat(text_starts[:-1], np.diff(by_text))
    kinds, traits = np.arange(len(starts)), np.zeros_like(starts)
    return Words("".join(blanked), starts, ends, kinds, traits, text_starts, by_text, by_sentence)


def _all_clauses(words: Words, edges: np.ndarray, length: int, *, tight: bool) -> tuple[np.ndarray, np.ndarray]:
    """Where each clause starts and stops. None crosses one of `edges`."""
    found = [
        (first + run.start, first + run.stop)
        for first, stop in itertools.pairwise(edges.tolist())
        for run in _clauses(words.spelled(slice(first, stop)), length, tight=tight)
    ]
    firsts, stops = np.array(found, np.intp).reshape(-1, 2).T
    return firsts, stops


@functools.cache
def _tags_of_rules_3() -> re.Pattern[str]:
    return re.compile(
        rf"<(?:{NOT_A_TAG}|(?P<closing>/?)(?P<name>{TAG_NAMES})"
        rf"(?P<attributes>(?:\s++(?>[\w:.-]++{TAG_VALUE}|(?:{TAG_FLAGS})(?=[\s/>]))){{0,64}}+)\s*+/?>)",
        re.IGNORECASE,
    )


def _after_filler(gaps: Gaps, firsts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Move each run's start past all filler, such as "and it was". A word in capitals, like "IT", is none."""
    found, going, skipped = firsts.copy(), np.arange(len(firsts)), 0
    while len(going):
        at = firsts[going] + skipped
        word = gaps.word[at]
        filler = has(word, traits.FILLER) | (
            has(word, traits.BE) & ~has(gaps.before[at], traits.CONJUNCTION) & (skipped > 0)
        )
        filler &= has(word, traits.AS_WRITTEN) & ~(has(word, traits.ARTICLE_A) & has(gaps.after[at], traits.AMOUNT))
        found[going[~filler]] = at[~filler]
        going, skipped = going[filler & (at + 1 < stops[going])], skipped + 1
    return found


class FourthRulesCutter(Cutter):
    """Version 4 of the rules. It takes more for quoted mail, and does not know ">" as a bullet."""

    def quotes(self, text: str) -> list[Span]:
        return quoted_by_rules_4(text)

    def _itemised(self, text: str) -> str:
        return itemised(text)


class EarlierCutter(Cutter):
    """Versions 2 and 3 of the rules. They know no lists and no quoted mail, and version 2 knows little HTML."""

    inner_dot: ClassVar[str] = r"\.(?!\p{Lu}\p{Ll}|I[\s'\u2019])"

    def quotes(self, text: str) -> list[Span]:
        return []

    def without_markup(self, text: str) -> str:
        return blank_markup(rendered(text, _tags_of_rules_3()) if self.rules == 3 else text)

    def blanked(self, text: str) -> str:
        return self.without_markup(unwrapped(text))

    def _read(self, blanked: str) -> str:
        return spelled_out(blanked)

    def _clauses(self, words: Words, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gaps = Gaps(words.traits, edges)
        cuts = clause_cuts(gaps, edges, self.length, tight=self.tight)
        return _after_filler(gaps, cuts[:-1], cuts[1:]) if self.tight else cuts[:-1], cuts[1:]

    def _short_windows(self, words: Words, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return sliding_windows(edges, self.short, 1)


class FirstRulesCutter(EarlierCutter):
    """Version 1 of the rules, which the functions at the top of this file apply."""

    def blanked(self, text: str) -> str:
        return self.without_markup(text)

    def _read(self, blanked: str) -> str:
        return tidy(blanked)

    def _clauses(self, words: Words, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _all_clauses(words, edges, self.length, tight=self.tight)

    def words(self, texts: Sequence[str]) -> Words:
        return _all_words(list(map(self.blanked, texts)))

    def word_spans(self, text: str) -> list[Span]:
        return word_spans(self.blanked(text))


def cutter_of(windows: Mapping[str, Any]) -> Cutter:
    """Make the cutter for a model's `windows.*` settings, in whichever version of the rules they name."""
    earlier = {1: FirstRulesCutter, 2: EarlierCutter, 3: EarlierCutter, 4: FourthRulesCutter}
    return earlier.get(windows["rules"], Cutter)(**windows)


class _ResidualSpace(Space):
    """Format 3 adds an MLP's output to the centred embedding."""

    def _vectors(self, embeddings: np.ndarray, params: Params) -> np.ndarray:
        x = centred(embeddings, params)
        adapter, scale = params["adapter"], math.sqrt(x.shape[-1])
        return normalised(x + dense(gelu(dense(x * scale, adapter["expand"])), adapter["contract"]) / scale)


class _AdditiveSpace(Space):
    """In format 4, a neutral window's subject has the same coordinates as any other's."""

    def _vectors(self, embeddings: np.ndarray, params: Params) -> np.ndarray:
        x = centred(embeddings, params)
        leanings = class_probabilities(embeddings, params)
        share = params["constants"]["class_share"]
        subjects = np.sqrt(1 - share * leanings.sum(axis=1, keepdims=True)) * subjects_of(x, params)
        return np.hstack([subjects, np.sqrt(share * leanings)])

    def subjects(self, vectors: np.ndarray, params: Params) -> np.ndarray:
        return normalised(vectors[:, : params["whitening"].shape[1]] if "whitening" in params else vectors)

    def as_prototypes(self, vectors: np.ndarray, *_: Any, **__: Any) -> np.ndarray:
        return vectors


class _VocabularyOfFormat3(TrainingVocabulary):
    """It counts numbers as words, and reads markup as text."""

    def _words_of(self, text: str) -> set[str]:
        return set(re.findall(r"\b\w{1,5}|[\u2600-\U0001faff]", text[:CHARACTERS_COMPARED].lower()))


def with_old_runtime(model: Model) -> Model:
    """Give a model the cutter, the space and the vocabulary that it was trained with."""
    settings, provenance = model.settings, model.provenance
    space = (
        _ResidualSpace
        if settings.get("model.residual")
        else _AdditiveSpace
        if settings.get("model.additive")
        else Space
    )
    if provenance.vocabulary is not None and provenance.vocabulary.usual is None:
        provenance = dataclasses.replace(provenance, vocabulary=_VocabularyOfFormat3(*provenance.vocabulary))
    return dataclasses.replace(model, cutter=cutter_of(vars(model.cutter)), space=space(), provenance=provenance)
