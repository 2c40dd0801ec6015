"""Find the subjects of English texts: the nouns that many of them use, grouped where they mean the same."""

import collections
import itertools
from collections.abc import Callable, Sequence

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from protolens_jax.runtime.space import normalised
from protolens_jax.summary.subjects import GENERAL, QUALITIES, Subjects, singular, term_of, words_in
from protolens_jax.text.nouns import EMPTY_NOUNS, count_nouns

_VAGUE = EMPTY_NOUNS | frozenset(
    "place area stay visit trip spot stuff item quality size level state status line list name person people guy "  # noqa: SIM905
    "lady everything something nothing course hour date today tomorrow example addition exception plus highlight "
    "lack fault surprise detail option rule term mistake reason idea look feel face hand head eye review star "
    "expectation attention concern purpose knowledge behalf period full total original current negative positive "
    "outside inside above below comment thought feedback opportunity pleasure return piece group order".split()
) | {GENERAL}  # fmt: skip
"""Nouns that are too vague for a subject, since most of their uses are about something else."""
_MOST_NOUNS = 800
_MOST_SUBJECTS = 200
_RAREST = 0.003
"""The share of the texts that must use a subject's words."""
_AS_A_NOUN = 0.08
"""The share of a word's texts in which it must plainly be a noun. Verbs and adjectives have less."""
_A_COMPOUND = 0.25
"""Two words are one name if they stand together in this share of the texts that have the first, or in half of that
share of those that have the rarer one, where the first is a noun too."""
_SAME_MEANING = 0.55
"""The mean cosine distance, between centred embeddings, up to which words are one subject."""
_IN_THE_NAME = 0.15
"""A word is in its subject's name if it has this share of the commonest word's texts."""
_LONGEST_NAME = 3

Term = tuple[str, ...]


def _nouns(texts: Sequence[str], uses: collections.Counter[Term]) -> dict[Term, str]:
    """The nouns and compounds, commonest first, each with its usual spelling."""
    counts, alone, spellings = collections.Counter[Term](), collections.Counter[Term](), dict[Term, str]()
    for phrase, count in count_nouns(texts).most_common():
        alone[term_of(phrase)] += count
        for words in {phrase, phrase.split()[-1]}:
            counts[term_of(words)] += count
            spellings.setdefault(term_of(words), words)

    def is_a_noun(term: Term) -> bool:
        if term[-1] in _VAGUE or not term[-1].strip("x"):  # XXXX is a redaction.
            return False
        if len(term) == 1:  # In "the manager came", the last word is no noun, and never follows "the" by itself.
            return min(counts[term], 4 * alone[term]) >= _AS_A_NOUN * uses[term]
        first, last = term[:1], term[1:]
        if first[0] in ("best", "worst", "good", "bad"):
            return False
        if not is_a_noun(last) and uses[term] < _A_COMPOUND * uses[last]:
            return False
        of_nouns = is_a_noun(first) and uses[term] >= _A_COMPOUND / 2 * min(uses[first], uses[last])
        return bool(first[0].strip("x")) and uses[term] > 4 and (of_nouns or uses[term] >= _A_COMPOUND * uses[first])

    nouns = [term for term in counts if uses[term] > 1 and is_a_noun(term)]
    return {term: spellings[term] for term in sorted(nouns, key=lambda term: (-uses[term], term))[:_MOST_NOUNS]}


def _groups(terms: list[Term], embeddings: np.ndarray) -> list[list[Term]]:
    """By average linkage. A word that the encoder does not know has no embedding, and stays alone."""
    vectors = normalised(embeddings - embeddings.mean(axis=0)) * embeddings.any(axis=1, keepdims=True)
    distances = (1 - vectors @ vectors.T)[np.triu_indices(len(terms), 1)].clip(0)
    numbers = fcluster(linkage(distances, "average"), _SAME_MEANING, "distance") if len(terms) > 1 else [1] * len(terms)
    groups = collections.defaultdict(list)
    for term, number in zip(terms, numbers, strict=True):
        groups[number].append(term)
    return list(groups.values())


def _name(group: list[Term], spellings: dict[Term, str], uses: collections.Counter[Term]) -> str:
    """Its commonest words, less any that only spells or lengthens an earlier one."""
    shown: list[str] = []
    for term in group:
        letters = "".join(term).replace("-", "")
        if uses[term] >= _IN_THE_NAME * uses[group[0]] and not any(singular(x) in letters for x in shown):
            shown.append(spellings[term])
    return ", ".join(shown[:_LONGEST_NAME])


def find_subjects(texts: Sequence[str], embed: Callable[[Sequence[str]], np.ndarray]) -> Subjects:
    """`embed` gives a vector for each word."""
    uses = collections.Counter[Term]()
    for text in texts:
        words = list(map(singular, words_in(text)))
        uses.update({*zip(words), *itertools.pairwise(words)})
    qualities = {name: own.split() for name, own in QUALITIES.items()}
    taken = {term_of(word) for own in qualities.values() for word in own}
    spellings = {term: word for term, word in _nouns(texts, uses).items() if term not in taken}
    groups = _groups(list(spellings), embed(list(spellings.values())).astype(np.float32)) if spellings else []

    # A word that is mostly part of a compound, as "desk" is, must not name the subject in its place.
    own_uses = uses.copy()
    for term in (term for term in spellings if len(term) > 1):
        own_uses.subtract({(word,): uses[term] for word in term})
    found = {}
    for group in groups:
        group.sort(key=lambda term: -own_uses[term])
        found[_name(group, spellings, own_uses) or spellings[group[0]]] = [spellings[term] for term in group]
    found |= qualities
    sizes = {name: sum(own_uses[term] for term in set(map(term_of, own))) for name, own in found.items()}
    common = [name for name in found if sizes[name] >= max(_RAREST * len(texts), 2)]
    return Subjects({name: found[name] for name in sorted(common, key=lambda name: -sizes[name])[:_MOST_SUBJECTS]})
