"""What gives a summary's clauses their labels: a user's model, or else the opinion reader."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from protolens_jax.encoders.cache import cache_folder
from protolens_jax.reader.kinds import LABELS, Kind, labels_of
from protolens_jax.reader.reader import CUTTER, default_encoder, shipped_reader
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.heads import LinearHead
from protolens_jax.runtime.predictor import Predictor
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.score import Prediction, unwhitened
from protolens_jax.text.clauses import Cutter

_CLEAR_MATCH = 0.2
"""A clause has a label if its cosine with a prototype of that label is this far over the model's threshold."""
_READER_CHARACTERS = 300_000
"""The reader takes this much text at a time, which keeps a progress bar moving."""


class Entries(NamedTuple):
    """Pairs of a clause and a label, each with a value. A clause may be in several."""

    clauses: np.ndarray
    labels: np.ndarray
    values: np.ndarray


class LabelledClauses(NamedTuple):
    """The clauses of some texts.

    Attributes:
        texts: The text that each is in.
        offsets: Its start and end there, [clauses, 2].
        labels: Its labels, with the strength of each.
        impacts: What it adds to its text's output.
        scores: The sum of the texts' scores for each label.
        replies: How many texts end in a business's reply, whose clauses are left out.
    """

    texts: np.ndarray
    offsets: np.ndarray
    labels: Entries
    impacts: Entries
    scores: np.ndarray
    replies: int = 0


class Labeller(Protocol):
    """Labels clauses.

    Attributes:
        classes: The labels.
        unclear: The number that a clause with no clear label gets.
        baseline: Each label's score for a text with no clauses.
        cutter: What cuts the texts.
        chunk_characters: How much text to label at a time.
    """

    classes: list[Any]
    unclear: int
    baseline: np.ndarray
    cutter: Cutter
    chunk_characters: int

    def label(self, texts: Sequence[str]) -> LabelledClauses: ...

    def output(self, scores: np.ndarray) -> Any:
        """Turn the labels' scores into what impacts add up to: one number, or a dict by label."""

    def embed_words(self, words: Sequence[str]) -> np.ndarray:
        """Give vectors by which words that mean the same can be grouped."""


def _embed_words(encoder: Pretrained, words: Sequence[str]) -> np.ndarray:
    # A bare word is embedded partly by its spelling, and one in a question by its setting. Synonyms agree in both.
    return np.hstack([encoder.encode(list(map(form.format, words))) for form in ("{}", "What is the {}?")])


class ReaderLabeller:
    """Labels clauses with the opinion reader. A text's score for a label is the number of its clauses that have it."""

    def __init__(self, asked_for: str | None) -> None:
        self._asked_for = asked_for
        self.classes: list[Any] = list(LABELS)
        self.unclear = int(Kind.NEUTRAL)
        self.baseline = np.zeros(len(LABELS))
        self.cutter = CUTTER
        self.chunk_characters = _READER_CHARACTERS

    def label(self, texts: Sequence[str]) -> LabelledClauses:
        reading = shipped_reader().read(texts, cache_folder())
        own = reading.kinds != Kind.REPLY
        labels = labels_of(reading.kinds[own], self._asked_for)
        clauses = np.arange(len(labels))
        return LabelledClauses(
            reading.texts[own],
            reading.offsets[own],
            labels=Entries(clauses, labels, reading.probabilities[own]),
            impacts=Entries(clauses, labels, np.ones(len(labels))),
            scores=np.bincount(labels, minlength=len(LABELS)),
            replies=len(np.unique(reading.texts[~own])),
        )

    def output(self, scores: np.ndarray) -> Any:
        return dict(zip(self.classes, scores.tolist(), strict=True))

    def embed_words(self, words: Sequence[str]) -> np.ndarray:
        return _embed_words(default_encoder(), words)


class ModelLabeller:
    """Labels clauses by the prototypes that they match. A text's scores are the model's logits."""

    def __init__(self, predictor: Predictor) -> None:
        model = predictor.model
        if model.settings["model.score"] != "nearest" or not isinstance(model.head, LinearHead):
            raise ProtoLensError("A summary needs the default network and head, in which a clause has one prototype.")
        self._predictor = predictor
        self.classes: list[Any] = model.classes.tolist()
        self.unclear = len(self.classes)
        self.cutter = model.cutter
        self.chunk_characters = predictor.chunk_characters

        self._direction = model.targets.output(len(self.classes))
        self.baseline, effects = model.head.effects(np.ones(len(model.prototypes)))
        if self._direction is None:
            self._slopes = effects[np.arange(len(effects)), model.owners]
        else:
            self._slopes = effects @ self._direction[0]

    def _labels(self, found: Prediction, matched: np.ndarray) -> Entries:
        """Give a clause its best match's label or, with several labels, that of each clear match."""
        model, matches = self._predictor.model, found.matches
        least = model.settings["model.match_threshold"] + _CLEAR_MATCH
        clear = matches.cosines >= (least if model.targets.several else found.closeness[matched].clip(least))
        others = np.setdiff1d(np.arange(len(found.offsets)), matched[clear])
        return Entries(
            np.append(matched[clear], others),
            np.append(model.owners[matches.prototypes[clear]], np.full(len(others), self.unclear)),
            np.append(matches.cosines[clear], -found.closeness[others]),
        )

    def label(self, texts: Sequence[str]) -> LabelledClauses:
        found = self._predictor.predict(texts)
        matches = found.matches
        matched = found.edges[matches.texts] + matches.windows
        owners = self._predictor.model.owners[matches.prototypes]
        return LabelledClauses(
            np.repeat(np.arange(len(texts)), found.counts),
            found.offsets,
            labels=self._labels(found, matched),
            impacts=Entries(matched, owners, matches.shares * self._slopes[matches.prototypes]),
            scores=found.logits.sum(axis=0, dtype=np.float64),
        )

    def output(self, scores: np.ndarray) -> Any:
        if self._direction is None:
            return dict(zip(self.classes, scores.tolist(), strict=True))
        weights, offset = self._direction
        return float(scores @ weights + offset)

    def embed_words(self, words: Sequence[str]) -> np.ndarray:
        """Give the encoder's embeddings or, from a student, the part of its vectors that says what a word is about."""
        model = self._predictor.model
        if isinstance(model.encoder, Pretrained):
            return _embed_words(model.encoder, words)
        return unwhitened(model.space.subjects(self._predictor.embed(words), model.params), model.params)
