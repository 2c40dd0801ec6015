"""Subjects: each is a name and some words. This finds them in texts, reads them from a table, and matches clauses."""

import collections
import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import regex
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.feature_extraction import DictVectorizer
from sklearn.preprocessing import KernelCenterer, normalize

from protolens_jax.data.header import ColumnRequest
from protolens_jax.data.source import ReadOptions, UndecodableError
from protolens_jax.data.tables import Table
from protolens_jax.runtime.errors import ProtoLensError, one_line
from protolens_jax.runtime.inputs import is_blank
from protolens_jax.runtime.score import normalised
from protolens_jax.text.nouns import EMPTY_NOUNS, count_nouns
from protolens_jax.text.words import LETTER, UNSPACED

# Subjects, each of which is a name and some words, and which of them a clause names.

GENERAL = "general"
"""The subject of a clause that names none."""
QUALITIES = {
    "noise": "noise noisy loud loudly quiet soundproofing",
    "cleanliness": "cleanliness clean dirty filthy spotless immaculate stain stained dusty mold moldy mould grimy",
    "smell": "smell smelled smelly smelt odor odour stink stank stench musty",
    "price": "price priced overpriced expensive inexpensive pricey pricy affordable",
    "comfort": "comfort comfortable comfy uncomfortable cozy cosy",
    "speed": "slow slowly quick prompt promptly speedy",
    "friendliness": "friendly unfriendly rude rudely polite courteous",
    "taste": "taste tasted tasty tasteless delicious bland flavor flavour flavorful yummy",
}
"""Subjects that people mostly give as adjectives. A model wrote the lists."""
_ADJECTIVES = frozenset(" ".join(QUALITIES.values()).split())
MAX_SUBJECTS = 1000
"""A table with more rows is probably not a table of subjects."""
_LONGEST_TERM = 4
"""A subject's word may be a run of this many words. A longer one has probably lost its commas."""
_WORD = regex.compile(rf"{LETTER}+(?:[-/'\u2019]{LETTER}+)*|{UNSPACED}\p{{M}}*", regex.V1)
"""In a script without spaces, each character is a word."""
_ASCII_WORD = re.compile(r"[a-z0-9]+(?:[-/'][a-z0-9]+)*")
"""The same for the commonest case, several times as fast."""
_WORD_OR_STOP = re.compile(rf"{_ASCII_WORD.pattern}|[.,!?]")
_PLURAL = re.compile(r"(?<=ss|ch|sh)es$|(?<=x)es$|(?<=[^siu])s$|(?<=nu|au)s$")
_BEFORE_A_VERB = frozenset(
    "i we they you he she who will would could can should must not don't didn't doesn't wouldn't couldn't won't "  # noqa: SIM905
    "can't never please i'd i'll we'll".split()
)
_OF_A_PLACE = frozenset("in into inside at to from on near by outside behind across".split())  # noqa: SIM905
_ARTICLES = frozenset("the a an our my your their this that".split())  # noqa: SIM905


@functools.lru_cache(maxsize=100_000)
def singular(word: str) -> str:
    """The form by which a word is matched. It need not be a real word, if both numbers give the same."""
    word = word.replace("\u2019", "'").removesuffix("'s")
    return word if len(word) < 3 else re.sub("(?<=...)ie$", "y", _PLURAL.sub("", word))


def words_in(text: str) -> list[str]:
    text = text.lower()
    return _ASCII_WORD.findall(text) if text.isascii() else _WORD.findall(unicodedata.normalize("NFC", text))


def term_of(words: str) -> tuple[str, ...]:
    return tuple(map(singular, words_in(words)))


class Subjects:
    """Each subject's `words`, by its name. A word may be a run of up to four, and matches in either number."""

    def __init__(self, words: Mapping[str, Iterable[str]]) -> None:
        self.words = {name: list(dict.fromkeys(own)) for name, own in words.items()}
        self.names = list(self.words)
        self._terms: dict[tuple[str, ...], int] = {}
        for number, (name, own) in enumerate(self.words.items()):
            for word in own:
                if not (term := term_of(word)) or len(word.split()) > _LONGEST_TERM:
                    raise ProtoLensError(
                        f"{one_line(word, 60)!r}, of the subject {one_line(name, 60)!r}, must be one to "
                        f"{_LONGEST_TERM} words. Put commas between a subject's words."
                    )
                if (other := self._terms.setdefault(term, number)) != number:
                    raise ProtoLensError(
                        f"The word {one_line(word, 60)!r} is in both {one_line(self.names[other], 60)!r} and "
                        f"{one_line(name, 60)!r}. Keep it in one."
                    )
        self._longest = {term[0]: len(term) for term in sorted(self._terms, key=len)}

    def named_in(self, clause: str) -> set[int]:
        """The places of the subjects that a clause names.

        A subject is passed over where its word is a verb ("we book"). It gives way to any other where it only says
        which or where: "the hotel staff" and "the staff at the hotel" are both about the staff.
        """
        words = tuple(map(singular, words_in(clause)))
        main, asides, end, last = set[int](), set[int](), 0, -1
        for start, word in enumerate(words):
            if start < end or word not in self._longest or (start and words[start - 1] in _BEFORE_A_VERB):
                continue
            for stop in range(min(start + self._longest[word], len(words)), start, -1):
                if (subject := self._terms.get(words[start:stop])) is not None:
                    if start == end and last in main and words[start - 1] not in _ADJECTIVES:
                        main.remove(last)
                    is_a_place = start > 1 and words[start - 1] in _ARTICLES and words[start - 2] in _OF_A_PLACE
                    (asides if is_a_place else main).add(subject)
                    end, last = stop, subject
                    break
        return main or asides


def _unescaped(name: Any) -> Any:
    """Without the apostrophe that a summary's CSV puts before what a spreadsheet would run."""
    return re.sub("^'(?=[=+@-])", "", name) if isinstance(name, str) else name


def _rows_in_file(path: Path, encoding: str) -> list[tuple[Any, Any]]:
    table = Table(path, ColumnRequest("description", ("words",)), ColumnRequest("label"), ReadOptions(encoding))
    column = table.columns(ColumnRequest("description", "subject"))[0]
    return [(_unescaped(record.cells[column]), record.text) for record in table.records()]


def _rows_of(table: Any, encoding: str) -> Iterable[tuple[Any, Any]]:
    if isinstance(table, str | Path):
        try:  # A summary writes its own table of subjects in UTF-8, whatever the encoding of its texts.
            return _rows_in_file(Path(table), "utf-8")
        except UndecodableError:
            return _rows_in_file(Path(table), encoding)
    try:
        frame = pd.DataFrame(table).rename(columns=lambda name: str(name).strip().lower())
        return zip(frame["subject"], frame["words"], strict=True)
    except (KeyError, TypeError, ValueError) as error:
        raise ProtoLensError("The subjects must be a table with the columns `subject` and `words`.") from error


def read_subjects(table: Any, encoding: str = "utf-8") -> Subjects:
    """Read a file or a data frame with `subject` and `words`. Rows of one name merge, and no words means the name."""
    words, spellings = collections.defaultdict[str, list[str]](list), dict[str, str]()
    for name, own in _rows_of(table, encoding):
        if isinstance(own, list | tuple | set):
            own = ",".join(map(str, own))
        if is_blank(name) and is_blank(own):
            continue
        if is_blank(name):
            raise ProtoLensError(f"The words {one_line(own, 60)!r} have no subject beside them.")
        name = spellings.setdefault((name := str(name).strip()).casefold(), name)
        if name.casefold() == GENERAL:
            raise ProtoLensError(f"{GENERAL!r} stands for the clauses that have no subject. Take another name.")
        words[name] += filter(None, map(str.strip, re.split(r"[,;|\n]", name if is_blank(own) else str(own))))
    if not 0 < len(words) <= MAX_SUBJECTS:
        raise ProtoLensError(f"The table must have from 1 to {MAX_SUBJECTS:,} subjects, and has {len(words):,}.")
    return Subjects(words)


# Find the subjects of English texts: the nouns that many of them use, grouped where they mean the same.

_VAGUE = EMPTY_NOUNS | frozenset(
    "place area stay visit trip spot stuff item quality size level state status line list name person people guy "  # noqa: SIM905
    "lady everything something nothing course hour date today tomorrow example addition exception plus highlight "
    "lack fault surprise detail option rule term mistake reason idea look feel face hand head eye review star "
    "expectation attention concern purpose knowledge behalf period full total original current negative positive "
    "outside inside above below comment thought feedback opportunity pleasure return piece group order".split()
) | {GENERAL}  # fmt: skip
"""Nouns that are too vague for a subject, since most of their uses are about something else."""
_MOST_NOUNS = 800
"""At most this many nouns are grouped, since each is encoded and compared with all the others."""
_MOST_SUBJECTS = 200
"""A longer list of subjects would not be read."""
_RAREST = 0.003
"""The share of the texts that must use a subject's words."""
_AS_A_NOUN = 0.08
"""The share of a word's texts in which it must plainly be a noun. Verbs and adjectives have less."""
_A_COMPOUND = 0.25
"""Two words are one name if they stand together in this share of the texts that have the first, or in half of that
share of those that have the rarer one, where the first is a noun too. They are also one if the second is mostly
found after the first, as in "air conditioner"."""
_SAME_MEANING = 0.55
"""The mean cosine distance, between centred embeddings, up to which words are one subject."""
_SAME_USE = 0.25
"""Synonyms stand among the same words. Where the cosine of two words' contexts falls short of this, the shortfall is
added to their distance. That parts "restaurant" from "waiter", which the encoder finds close."""
_KNOWN_USE = 30
"""The shortfall counts half for a word that is used this often. A rare word's contexts say little."""
_IN_THE_NAME = 0.15
"""A word is in its subject's name if it has this share of the commonest word's texts."""
_LONGEST_NAME = 3
"""A subject's name lists at most this many of its words."""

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
        together = of_nouns or uses[term] >= _A_COMPOUND * uses[first] or 2 * uses[term] > uses[last]
        return bool(first[0].strip("x")) and uses[term] > 4 and together

    nouns = [term for term in counts if uses[term] > 1 and is_a_noun(term)]
    return {term: spellings[term] for term in sorted(nouns, key=lambda term: (-uses[term], term))[:_MOST_NOUNS]}


def _unlike_in_use(terms: list[Term], texts: Sequence[str]) -> np.ndarray:
    """Measure how far the contexts of each pair of terms are from those of synonyms, [terms, terms]."""
    contexts = {term: collections.Counter[str]() for term in terms}
    firsts = {term[0] for term in terms}
    for text in texts:
        words = ["", "", *map(singular, _WORD_OR_STOP.findall(text.lower())), "", "", ""]
        for start in (at for at, word in enumerate(words) if word in firsts):
            for stop in (start + 1, start + 2):
                if (found := contexts.get(tuple(words[start:stop]))) is not None:
                    around = (words[start - 2], words[start - 1], words[stop], words[stop + 1])
                    found.update(f"{side} {word}" for side, word in enumerate(around))
    counts = DictVectorizer(dtype=np.float32).fit_transform(contexts.values())
    roots = normalize(counts, "l1").sqrt()
    products = KernelCenterer().fit_transform((roots @ roots.T).toarray())
    norms = np.sqrt(products.diagonal().clip(1e-9))
    uses = np.asarray(counts.sum(axis=1)).ravel() / 4
    known = uses / (uses + _KNOWN_USE)
    return np.minimum.outer(known, known) * (_SAME_USE - products / np.outer(norms, norms)).clip(0)


def _groups(terms: list[Term], embeddings: np.ndarray, texts: Sequence[str]) -> list[list[Term]]:
    """Group the terms by average linkage. A word that the encoder does not know has no embedding, and stays alone."""
    vectors = normalised(embeddings - embeddings.mean(axis=0)) * embeddings.any(axis=1, keepdims=True)
    distances = (1 - vectors @ vectors.T + _unlike_in_use(terms, texts))[np.triu_indices(len(terms), 1)].clip(0)
    numbers = fcluster(linkage(distances, "average"), _SAME_MEANING, "distance") if len(terms) > 1 else [1] * len(terms)
    groups = collections.defaultdict(list)
    for term, number in zip(terms, numbers, strict=True):
        groups[number].append(term)
    return list(groups.values())


def _name(group: list[Term], spellings: dict[Term, str], uses: collections.Counter[Term]) -> str:
    """Name a subject by its commonest words, less any that only spells or lengthens an earlier one."""
    shown: list[str] = []
    for term in group:
        letters = "".join(term).replace("-", "")
        if uses[term] >= _IN_THE_NAME * uses[group[0]] and not any(singular(x) in letters for x in shown):
            shown.append(spellings[term])
    return ", ".join(shown[:_LONGEST_NAME])


def find_subjects(texts: Sequence[str], embed: Callable[[Sequence[str]], np.ndarray]) -> Subjects:
    """Find the nouns that many of the texts use, and group those that mean the same.

    `embed` gives each word's vector.
    """
    uses = collections.Counter[Term]()
    for text in texts:
        words = list(map(singular, words_in(text)))
        uses.update({*zip(words), *itertools.pairwise(words)})
    qualities = {name: own.split() for name, own in QUALITIES.items()}
    taken = {term_of(word) for own in qualities.values() for word in own}
    spellings = {term: word for term, word in _nouns(texts, uses).items() if term not in taken}
    groups = _groups(list(spellings), embed(list(spellings.values())).astype(np.float32), texts) if spellings else []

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
