"""What a model records of its training and its edits."""

import dataclasses
import datetime
import functools
import hashlib
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..text.details import SEVERAL_TEXTS
from ..text.markup import FILL, rendered
from ..text.memo import Memo
from ..text.ragged import lengths
from ..text.words import text_keys
from .tensors import Params

# What a model keeps of its removed prototypes: enough for an update to avoid them, and none of their text.


def _phrase_words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold()) or text.split()


def _phrase_key(words: Sequence[str]) -> int:
    return int.from_bytes(hashlib.blake2b(" ".join(words).encode("utf-8", "surrogatepass"), digest_size=8).digest())


class RemovedPhrases(NamedTuple):
    """What a model keeps of its removed prototypes, so that an update avoids them. It holds none of their text.

    For each phrase there is a hash of its words, their number, and the encoder's vector.
    """

    keys: np.ndarray
    sizes: np.ndarray
    vectors: np.ndarray

    @classmethod
    def of(cls, phrases: Sequence[str], vectors: np.ndarray, earlier: "RemovedPhrases | None") -> "RemovedPhrases":
        words = list(map(_phrase_words, phrases))
        new = cls(
            np.array(list(map(_phrase_key, words)), np.uint64), np.array(list(map(len, words))), vectors.astype("<f2")
        )
        return new if earlier is None else cls(*map(np.concatenate, zip(earlier, new, strict=True)))

    def within(self, texts: Iterable[str]) -> np.ndarray:
        """Whether each text holds one of the phrases, in any letter case and punctuation."""
        keys, sizes = set(self.keys.tolist()), set(self.sizes.tolist())
        return np.array(
            [
                any(_phrase_key(words[at : at + size]) in keys for size in sizes for at in range(len(words) - size + 1))
                for words in map(_phrase_words, texts)
            ],
            bool,
        )


# Which words the training texts of each class use, as hashes. Rare words and numbers are left out.

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}\u2600-\U0001faff]|(?<![^\W{_UNSPACED}])[^\W\d_{_UNSPACED}]{{1,5}}")
"""A word counts by its first five letters, so that its other forms count too."""
_HASHES: Memo[str, int] = Memo(lambda word: zlib.crc32(word.encode("utf-8", "surrogatepass")))
CHARACTERS_COMPARED = 1000
"""Only this much of each text is compared. More would take longer and tell no more."""
_MANY_TEXTS = 20
"""A word that this many texts hold tells nothing of any one of them."""
_FOREIGN = 0.75
"""A text starts to look foreign where it has less than this part of the usual share of known words."""


class _Found(NamedTuple):
    """Each text's distinct words, end to end: their `hashes`, their `sizes` in letters, and the `texts` of each."""

    hashes: np.ndarray
    sizes: np.ndarray
    texts: np.ndarray

    @classmethod
    def of(cls, words: Sequence[set[str]]) -> "_Found":
        flat = [word for own in words for word in own]
        hashes = np.fromiter(map(_HASHES.__getitem__, flat), np.uint32, len(flat))
        return cls(hashes, lengths(flat), np.repeat(np.arange(len(words)), lengths(words)))

    def pairs(self, chosen: np.ndarray, classes: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """For each word and each class that is `chosen` for its text: the word's place, and a hash of the two."""
        places, numbers = np.nonzero(chosen[self.texts])
        return places, self.hashes[places] ^ np.array([_HASHES[f"{name}\n"] for name in classes], np.uint32)[numbers]


def words_of(text: str) -> set[str]:
    if (shown := rendered(text)) != text:
        shown = " ".join(shown.replace(FILL, "").split())
    return set(_WORD.findall(shown[:CHARACTERS_COMPARED].lower()))


@functools.lru_cache(maxsize=1)
def _hashes_of(words: tuple[str, ...]) -> np.ndarray:
    return _Found.of([set(_WORD.findall(" ".join(words)))]).hashes


def _places(ordered: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    places = np.searchsorted(ordered, keys)
    return places, np.searchsorted(ordered, keys, "right") > places


class TrainingVocabulary(NamedTuple):
    """The words that the training texts of each class use, as hashes. Rare words and numbers are left out.

    `words` are sorted, and `rarity` has an entry for each and then one for an unseen word. `pairs` are sorted hashes of
    a word with a class. `usual` is the share of a new text's letters that lie in known words.
    """

    words: np.ndarray
    rarity: np.ndarray
    pairs: np.ndarray
    usual: np.ndarray | None = None

    @classmethod
    def of(
        cls, texts: Sequence[str], labels: np.ndarray, classes: Sequence[Any], earlier: "TrainingVocabulary | None"
    ) -> "TrainingVocabulary":
        """Count the words of training texts, whose `labels` are booleans, [N, C]."""
        distinct = list({hash(text): at for at, text in enumerate(texts)}.values())
        found = _Found.of([words_of(texts[at]) for at in distinct])
        words, kinds, counts = np.unique(found.hashes, return_inverse=True, return_counts=True)
        kept, (places, pairs) = counts >= SEVERAL_TEXTS, found.pairs(labels[distinct], classes)
        usual = found.sizes @ (counts[kinds] > SEVERAL_TEXTS) / max(found.sizes.sum(), 1)  # Each text as if left out.
        words, pairs = words[kept], np.unique(pairs[kept[kinds[places]]])
        rarity = np.log((len(distinct) + 2) / (np.append(counts[kept], 0) + 1)).astype(np.float32)
        if earlier is not None and earlier.usual is not None:  # What it has learned before stays known.
            words, firsts = np.unique(np.append(words, earlier.words), return_index=True)
            rarity = np.append(np.append(rarity[:-1], earlier.rarity[:-1])[firsts], rarity[-1])
            pairs = np.union1d(pairs, earlier.pairs)
        return cls(words, rarity, pairs, np.array(usual))

    def without_rare_words(self, common: tuple[str, ...], classes: Sequence[Any]) -> "TrainingVocabulary":
        """Drop the words that few texts hold, unless they are among the `common` words of the language."""
        in_texts = np.exp(self.rarity[-1] - self.rarity[:-1]) - 1
        hashes = _hashes_of(common)
        kept = (in_texts.round() >= _MANY_TEXTS) | ((in_texts.round() >= SEVERAL_TEXTS) & np.isin(self.words, hashes))
        gone = self.words[~kept, None] ^ np.array([_HASHES[f"{name}\n"] for name in classes], np.uint32)
        return TrainingVocabulary(
            self.words[kept], self.rarity[np.append(kept, True)], np.setdiff1d(self.pairs, gone), self.usual
        )

    def texts_with(self, words: Sequence[str]) -> tuple[np.ndarray, int]:
        """Estimate how many training texts hold each of these words, plus one, and how many texts there were."""
        places, known = _places(self.words, np.fromiter(map(_HASHES.__getitem__, words), np.uint32, len(words)))
        return np.exp(self.rarity[-1] - self.rarity[np.where(known, places, -1)]).round(), round(
            np.exp(self.rarity[-1])
        )

    def _words_of(self, text: str) -> set[str]:
        return words_of(text)

    def coverage(
        self, texts: Sequence[str], chosen: np.ndarray, classes: Sequence[Any]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give two shares for each text.

        The first is the share of its words, weighted by rarity, that one of its `chosen` classes has used. The second
        is one for a text in the language of training, and falls to zero with its known words.
        """
        found = _Found.of(list(map(self._words_of, texts)))
        (places, known), (words, pairs) = _places(self.words, found.hashes), found.pairs(chosen, classes)

        def share(flags: np.ndarray, weights: np.ndarray) -> np.ndarray:
            totals = np.bincount(found.texts, weights, len(texts))
            return np.bincount(found.texts, weights * flags, len(texts)) / (totals + 1e-6)

        used = np.bincount(words, _places(self.pairs, pairs)[1], len(known)) > 0
        native = np.minimum((share(known, found.sizes) + 1e-6) / (_FOREIGN * (self.usual or 0) + 1e-6), 1.0)
        return share(used, self.rarity[np.where(known, places, -1)]), native


# What a model records of its training and its edits.


class Split(NamedTuple):
    """The sorted `text_keys` of the texts that a model has trained on, and of those that it was held out from."""

    train: np.ndarray
    validation: np.ndarray


class HeldOut(NamedTuple):
    """How the model did on each held-out row, which sets the review thresholds.

    A row with no label has only the last.
    """

    confidence: np.ndarray
    correct: np.ndarray
    familiarity: np.ndarray


class ValidationOutputs(NamedTuple):
    """What a model made of its N held-out rows, without their texts. R is 2 with a student in front, and otherwise 1.

    Attributes:
        keys: The rows' `text_keys`.
        labels: The labels of the first rows.
        drawn: Whether those were drawn from the transformer's probabilities, for want of real ones.
        lengths: The rows' lengths in characters.
        scores: The prototypes' scores, [R, N, K].
        likeness: What `familiarity_terms` gave, [R, N, 2].
        unknown: The share of each row's words that a student does not know.
        folds: The number of folds, if the rows were each held out of one model of a cross-validation.
    """

    keys: np.ndarray
    labels: np.ndarray
    drawn: np.ndarray
    lengths: np.ndarray
    scores: np.ndarray
    likeness: np.ndarray
    unknown: np.ndarray
    folds: np.ndarray | None = None


_ARRAYS: dict[str, tuple[str, Any]] = {
    "held_out": ("held_out", HeldOut),
    "readings": ("validation_outputs", ValidationOutputs),
    "removed": ("removed", RemovedPhrases),
    "split": ("split", Split),
    "wording": ("vocabulary", TrainingVocabulary),
    "validated": ("validated", dict),
}
"""For each group of arrays in `rows.safetensors`, its field of `Provenance` and its type."""


@dataclasses.dataclass(frozen=True, eq=False)
class Provenance:
    """What a model records of its training and its edits. Any field may be missing.

    Attributes:
        trained: When it was trained, in UTC.
        version: The version of the package that trained it.
        revision: The commit on the hub that its encoder came from.
        class_rows: The training rows that have each class.
        rows: The `training` and `validation` rows, and any that were `guessed`.
        scores: The metrics on the rows that were last held out, in training or in an edit.
        edits: Each edit and update, oldest first, as plain JSON values with a `kind` and a `date`.
        split: The texts that it has trained on and been judged on, so that later scores can keep the two apart.
        vocabulary: The words of each class, for familiarity.
        shortcuts: Boilerplate that gave a label away: its `phrase`, `label`, `texts` and their `share` with the label.
        validated: The class MLP as it was scored, if the model has since learned from its held-out rows too.
    """

    trained: str | None = None
    version: str | None = None
    revision: str | None = None
    class_rows: list[int] | None = None
    rows: dict[str, int] | None = None
    scores: dict[str, Any] | None = None
    edits: tuple[dict[str, Any], ...] = ()
    held_out: HeldOut | None = None
    split: Split | None = None
    vocabulary: TrainingVocabulary | None = None
    validation_outputs: ValidationOutputs | None = None
    removed: RemovedPhrases | None = None
    shortcuts: Sequence[dict[str, Any]] = ()
    validated: Params | None = None

    def without_validation_scores(self) -> "Provenance":
        """Drop the scores of a model that has changed since it was scored. Its rows' familiarity still holds."""
        held = self.held_out and self.held_out._replace(confidence=np.empty(0), correct=np.empty(0, bool))
        return dataclasses.replace(self, scores=None, held_out=held)

    def having_learned(self, trained_on: Sequence[str], held_out: Sequence[str]) -> "Provenance":
        before = self.split or Split(text_keys([]), text_keys([]))
        train = np.union1d(before.train, text_keys(trained_on))
        return dataclasses.replace(
            self, split=Split(train, np.setdiff1d(np.union1d(before.validation, text_keys(held_out)), train))
        )

    def trained_on(self, texts: Sequence[str], *, validated: bool = False) -> np.ndarray:
        """Whether the model has learned from the label of each text, or of a copy of it, as far as it knows.

        With `validated`, whether it had when it was scored.
        """
        if self.split is None:
            return np.zeros(len(texts), bool)
        late = self.validated is not None and not validated
        return np.isin(text_keys(texts), np.concatenate(self.split) if late else self.split.train)

    def with_edit(self, kind: str, **details: Any) -> "Provenance":
        return dataclasses.replace(self, edits=(*self.edits, {"kind": kind, "date": now(), **details}))

    def described(self) -> dict[str, Any]:
        """Give the fields that go into `model.json`."""
        arrays = {field for field, _ in _ARRAYS.values()}
        return {name: value for name, value in vars(self).items() if name not in arrays}

    def arrays(self) -> dict[str, Any]:
        """Give the fields that go into `rows.safetensors`."""
        stored = {}
        for name, (field, kind) in _ARRAYS.items():
            if (part := getattr(self, field)) is not None:
                stored[name] = part if kind is dict else {key: x for key, x in part._asdict().items() if x is not None}
        return stored

    @classmethod
    def restored(cls, described: Mapping[str, Any], arrays: Mapping[str, Any]) -> "Provenance":
        fields: dict[str, Any] = {**described, "edits": tuple(described.get("edits", ()))}
        return cls(
            **fields, **{field: kind(**arrays[name]) for name, (field, kind) in _ARRAYS.items() if name in arrays}
        )


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
