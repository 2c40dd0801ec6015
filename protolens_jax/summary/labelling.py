"""What gives a summary's clauses their labels: a user's model, or else the opinion reader."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from tqdm import tqdm

from protolens_jax.encoders.cache_location import cache_folder
from protolens_jax.reader.kinds import LABELS, Kind, labels_of
from protolens_jax.reader.reader import CUTTER, shipped_reader
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.heads import LinearHead
from protolens_jax.runtime.prediction import Prediction
from protolens_jax.runtime.predictor import Predictor
from protolens_jax.runtime.targets import Rating
from protolens_jax.text.chunks import chunks
from protolens_jax.text.cutter import Cutter

MOODS = ("complaint", "request", "praise", None, "neither")
"""In the order in which a summary lists their key points."""
_CHUNK_TEXTS = 4096
"""This many texts are labelled together, so that memory for their vectors does not grow with the rows."""
_CHUNK_CHARACTERS = 1_000_000
"""A chunk has at most this much text."""
_CLEAR_MATCH = 0.2
"""A clause has a label if its cosine with a prototype of that label is this far over the model's threshold."""
_DOUBT_OF_A_MATCH = 1 / 3
"""Its label's strength lacks this much of what the cosine lacks, which puts it on the scale of the reader's."""
_READER_CHARACTERS = 300_000
"""The reader takes this much text at a time, which keeps a progress bar moving."""


class Entries(NamedTuple):
    """Pairs of a clause and a label, each with a value. A clause may be in several."""

    clauses: np.ndarray
    labels: np.ndarray
    values: np.ndarray

    def renumber(self, numbers: np.ndarray) -> "Entries":
        """Give each clause its new number. Those that get -1 are dropped."""
        kept = numbers[self.clauses] >= 0
        return Entries(numbers[self.clauses[kept]], self.labels[kept], self.values[kept])


class LabelledClauses(NamedTuple):
    """The clauses of some texts, in order.

    Attributes:
        texts: The text that each is in.
        offsets: Its start and end there, [clauses, 2].
        labels: Its labels, with the strength of each.
        impacts: What it adds to its text's output.
    """

    texts: np.ndarray
    offsets: np.ndarray
    labels: Entries
    impacts: Entries

    def of_texts(self, rows: np.ndarray) -> "LabelledClauses":
        kept = np.isin(self.texts, rows)
        numbers = np.where(kept, np.cumsum(kept) - 1, -1)
        entries = self.labels.renumber(numbers), self.impacts.renumber(numbers)
        return LabelledClauses(self.texts[kept], self.offsets[kept], *entries)


class Decisions(NamedTuple):
    """A model's answers, as pairs of `texts` and `labels`, and whether each text `matched` any prototype."""

    texts: np.ndarray
    labels: np.ndarray
    matched: np.ndarray


class Labelled(NamedTuple):
    """What a labeller made of some texts.

    Attributes:
        scores: The sum of the texts' scores for each label.
        replies: How many texts end in a business's reply, whose clauses are left out.
    """

    clauses: LabelledClauses
    decisions: Decisions
    scores: np.ndarray
    replies: int = 0


class Labeller(Protocol):
    """Labels clauses.

    Attributes:
        classes: The labels.
        moods: What each label's clauses do: one of `MOODS`, or None if that is not known.
        unclear: The number that a clause with no clear label gets.
        baseline: Each label's score for a text with no clauses.
        cutter: What cuts the texts.
        chunk_characters: How much text to label at a time.
    """

    classes: list[Any]
    moods: Sequence[str | None]
    unclear: int
    baseline: np.ndarray
    cutter: Cutter
    chunk_characters: int

    def label(self, texts: Sequence[str]) -> Labelled: ...

    def output(self, scores: np.ndarray) -> Any:
        """Turn the labels' scores into what impacts add up to: one number, or a dict by label."""


class ReaderLabeller:
    """Labels clauses with the opinion reader. A text's score for a label is the number of its clauses that have it."""

    def __init__(self, asked_for: str | None) -> None:
        self._asked_for = asked_for
        self.classes: list[Any] = list(LABELS)
        self.moods: Sequence[str | None] = ("complaint", "neither", "praise", "request")
        self.unclear = int(Kind.NEUTRAL)
        self.baseline = np.zeros(len(LABELS))
        self.cutter = CUTTER
        self.chunk_characters = _READER_CHARACTERS

    def label(self, texts: Sequence[str]) -> Labelled:
        reading = shipped_reader().read(texts, cache_folder())
        own = reading.kinds != Kind.REPLY
        labels = labels_of(reading.kinds[own], self._asked_for)
        numbers = np.arange(len(labels))
        clauses = LabelledClauses(
            reading.texts[own],
            reading.offsets[own],
            labels=Entries(numbers, labels, reading.probabilities[own]),
            impacts=Entries(numbers, labels, np.ones(len(labels))),
        )
        undecided = Decisions(np.empty(0, np.intp), np.empty(0, np.intp), np.ones(len(texts), bool))
        replies = len(np.unique(reading.texts[~own]))
        return Labelled(clauses, undecided, np.bincount(labels, minlength=len(LABELS)), replies)

    def output(self, scores: np.ndarray) -> Any:
        return dict(zip(self.classes, scores.tolist(), strict=True))


class ModelLabeller:
    """Labels clauses by the prototypes that they match. A text's scores are the model's logits."""

    def __init__(self, predictor: Predictor) -> None:
        model = predictor.model
        if not model.has_default_network or not isinstance(model.head, LinearHead):
            raise ProtoLensError("A summary needs the default network and head, in which a clause has one prototype.")
        self._predictor = predictor
        self.classes: list[Any] = model.classes.tolist()
        self.moods: Sequence[str | None] = model.moods or [None] * len(self.classes)
        if isinstance(model.targets, Rating):
            self.moods = ("complaint", "praise")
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
            np.append(1 - _DOUBT_OF_A_MATCH * (1 - matches.cosines[clear]), -found.closeness[others]),
        )

    def label(self, texts: Sequence[str]) -> Labelled:
        found = self._predictor.predict(texts)
        matches = found.matches
        matched = found.edges[matches.texts] + matches.windows
        owners = self._predictor.model.owners[matches.prototypes]
        clauses = LabelledClauses(
            np.repeat(np.arange(len(texts)), found.counts),
            found.offsets,
            labels=self._labels(found, matched),
            impacts=Entries(matched, owners, matches.shares * self._slopes[matches.prototypes]),
        )
        targets = self._predictor.model.targets
        decided = targets.indicators(targets.decide(found.logits), len(self.classes))
        rows, labels = np.nonzero(decided)
        decisions = Decisions(rows, labels, np.asarray(found.scores.any(axis=1)))
        return Labelled(clauses, decisions, found.logits.sum(axis=0, dtype=np.float64))

    def output(self, scores: np.ndarray) -> Any:
        if self._direction is None:
            return dict(zip(self.classes, scores.tolist(), strict=True))
        weights, offset = self._direction
        return float(scores @ weights + offset)


def _move(part: Labelled, first_text: int, first_clause: int) -> Labelled:
    """Number a part's texts and clauses from these, in narrow types, since all the parts are held at once."""

    def move(entries: Entries) -> Entries:
        clauses = (first_clause + entries.clauses).astype(np.int32)
        return Entries(clauses, entries.labels.astype(np.int16), entries.values.astype(np.float32))

    texts, offsets, labels, impacts = part.clauses
    clauses = LabelledClauses(
        (first_text + texts).astype(np.int32), offsets.astype(np.int32), move(labels), move(impacts)
    )
    return part._replace(clauses=clauses, decisions=part.decisions._replace(texts=first_text + part.decisions.texts))


def join_parts(parts: Sequence[Any]) -> Any:
    """Put arrays end to end, or do so for each field of named tuples."""
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return type(parts[0])(*map(join_parts, zip(*parts, strict=True)))


def label_all(labeller: Labeller, texts: Sequence[str], *, progress: bool) -> Labelled:
    parts = []
    n_texts = 0
    n_clauses = 0
    with tqdm(desc="Reading", total=len(texts), unit="text", delay=2, disable=not progress) as bar:
        for chunk in chunks(texts, _CHUNK_TEXTS, min(labeller.chunk_characters, _CHUNK_CHARACTERS), len):
            parts.append(_move(labeller.label(chunk), n_texts, n_clauses))
            n_texts += len(chunk)
            n_clauses += len(parts[-1].clauses.texts)
            bar.update(len(chunk))
    clauses, decisions, scores, replies = zip(*parts, strict=True)
    return Labelled(join_parts(clauses), join_parts(decisions), np.sum(scores, axis=0), sum(replies))
