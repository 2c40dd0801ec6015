"""What predicts with a model: texts, then windows, then vectors, then matches, then logits."""

import abc
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..text.chunks import chunks
from ..text.ragged import split
from ..text.windows import Windows
from .arithmetic import normalised
from .matching import Matcher
from .model import Model
from .moods import REQUEST, reader_verdicts
from .parts import say_two_things
from .prediction import Detail, Prediction
from .records import EmbeddedWindows
from .space import leanings_of
from .student import Student
from .threads import on_all_cores

Encode = Callable[[Sequence[str]], np.ndarray]
"""A function from strings to a transformer's embeddings."""
_CHUNK_TEXTS = 8192
"""At most this many texts are scored together, however short they are."""


class Predictor(abc.ABC):
    """Predicts with a model. `reader` names the encoder, as an explanation reports it."""

    reader = "transformer"
    chunk_characters = 400_000
    """The windows of this much text are in memory together."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @abc.abstractmethod
    def predict_chunk(self, texts: list[str], detail: int) -> Prediction: ...

    @abc.abstractmethod
    def embed(self, phrases: Sequence[str]) -> np.ndarray:
        """Each phrase's unit vector in the prototypes' space."""

    @abc.abstractmethod
    def embed_chunk(self, texts: list[str]) -> list[EmbeddedWindows]: ...

    def by(self, reader: str) -> "Predictor":
        """Give the predictor in which this one encoder reads every text, and only once."""
        return self

    def chunks(self, texts: Iterable[str]) -> Iterator[list[str]]:
        """Split texts into chunks that fit in memory. There is always at least one."""
        found = chunks(texts, _CHUNK_TEXTS, self.chunk_characters, len)
        return itertools.chain([next(found, [])], found)

    def each(self, texts: Iterable[str], *, detail: int = False) -> Iterator[Prediction]:
        return (self.predict_chunk(chunk, detail) for chunk in self.chunks(texts))

    def predict(self, texts: Iterable[str], *, detail: int = False) -> Prediction:
        return Prediction.joined(list(self.each(texts, detail=detail)))

    def logits(self, texts: Iterable[str]) -> np.ndarray:
        return np.concatenate([found.logits for found in self.each(texts)])

    def scores(self, texts: Iterable[str]) -> np.ndarray:
        return np.concatenate([found.scores for found in self.each(texts)])

    def embed_windows(self, texts: Iterable[str]) -> list[EmbeddedWindows]:
        return [windows for chunk in self.chunks(texts) for windows in self.embed_chunk(chunk)]


def with_subjects(predictor: Predictor, texts: Sequence[str]) -> tuple[Prediction, np.ndarray]:
    """Predict, and give each window's subject too. A network that runs in JAX needs a second pass for that."""
    found = predictor.predict(texts, detail=Detail.SUBJECTS)
    if found.subjects.shape[1]:
        return found, found.subjects
    vectors = np.concatenate([windows.vectors for windows in predictor.embed_windows(texts)])
    return found, predictor.model.space.subjects(vectors, predictor.model.params)


class _Read(NamedTuple):
    """The windows' coordinates, whether each is a request, and each text's share of unknown words."""

    codes: np.ndarray
    requests: np.ndarray
    unknown: np.ndarray


class _InNumpy(Predictor):
    """Runs the default network in NumPy. `_read` gives the windows' vectors, or their coordinates in `basis`."""

    def __init__(self, model: Model, basis: np.ndarray | None = None) -> None:
        super().__init__(model)
        self._basis = basis
        self._matcher = Matcher(model.params, model.settings, model.targets, basis)

    @abc.abstractmethod
    def _read(self, windows: Windows) -> _Read: ...

    def _vectors(self, codes: np.ndarray) -> np.ndarray:
        return codes if self._basis is None else codes @ self._basis

    def _match(self, codes: np.ndarray, edges: np.ndarray, *, closest: bool = False) -> Prediction:
        matched = self._matcher(codes, edges, detail=closest)
        return matched.as_prediction(self.model.head, self.reader, np.diff(edges))

    def _read_in_parts(self, windows: Windows, read: _Read) -> tuple[Windows, _Read]:
        """Replace each window that says two things by its clauses."""
        places, parts = self.model.cutter.divide(windows)
        if not len(places):
            return windows, read
        parts_read = self._read(parts)
        as_wholes = self._match(read.codes[places], np.arange(len(places) + 1))
        as_parts = self._match(parts_read.codes, parts.edges)
        would_overrule = as_parts.logits.argmax(axis=1) != as_wholes.logits.argmax(axis=1)
        leanings = leanings_of(self._vectors(parts_read.codes), self.model.params)
        is_divided = say_two_things(leanings, as_parts.counts, would_overrule)

        # The parts are numbered after the windows.
        kept = np.delete(np.arange(len(windows.firsts)), places[is_divided])
        added = len(windows.firsts) + np.flatnonzero(np.repeat(is_divided, as_parts.counts))
        chosen = np.append(kept, added)
        firsts = np.append(windows.firsts, parts.firsts)
        chosen = chosen[np.argsort(firsts[chosen], kind="stable")]

        stops = np.append(windows.stops, parts.stops)
        edges = np.searchsorted(firsts[chosen], windows.words.texts)
        codes = np.concatenate([read.codes, parts_read.codes])
        requests = np.append(read.requests, parts_read.requests)
        divided = Windows(windows.words, firsts[chosen], stops[chosen], edges)
        return divided, _Read(codes[chosen], requests[chosen], read.unknown)

    def predict_chunk(self, texts: list[str], detail: int) -> Prediction:
        model = self.model
        windows = model.cutter.cut(texts)
        read = self._read(windows)
        if model.cutter.parts:
            windows, read = self._read_in_parts(windows, read)
        codes, requests, unknown = read
        found = self._match(codes, windows.edges, closest=detail == Detail.CLOSEST)
        if detail == Detail.SUBJECTS:
            found = found._replace(subjects=model.space.subjects(self._vectors(codes), model.params))
        return found._replace(offsets=windows.offsets, requests=requests, unknown=unknown)

    def embed_chunk(self, texts: list[str]) -> list[EmbeddedWindows]:
        windows = self.model.cutter.cut(texts)
        vectors = self._vectors(self._read(windows).codes)
        return list(map(EmbeddedWindows, split(windows.offsets, windows.edges), split(vectors, windows.edges)))


class TransformerPredictor(_InNumpy):
    def __init__(self, model: Model, encode: Encode) -> None:
        super().__init__(model)
        self._encode = encode

    def _read(self, windows: Windows) -> _Read:
        params = self.model.params
        embeddings = self._encode(self.model.cutter.strings(windows))
        requests = np.zeros(len(embeddings), bool)
        if "reader" in params:
            verdicts = reader_verdicts(normalised(embeddings.astype(np.float32)), params["reader"])
            requests = verdicts.argmax(axis=1) == REQUEST
        return _Read(self.model.space.place(embeddings, params), requests, np.zeros(len(windows.edges) - 1))

    def embed(self, phrases: Sequence[str]) -> np.ndarray:
        strings = [self.model.cutter.phrase(phrase) for phrase in phrases]
        return self.model.space.place(self._encode(strings), self.model.params)


class StudentPredictor(_InNumpy):
    """Reads with a student. One thread cannot keep the cores busy, so several read at once."""

    reader = "student"
    chunk_characters = 8_000_000
    _FOR_A_THREAD = 4_000_000

    def __init__(self, model: Model, student: Student) -> None:
        super().__init__(model, student.basis)
        self._student = student

    def _read(self, windows: Windows) -> _Read:
        codes, unknown = self._student.read(windows)
        return _Read(codes, np.zeros(len(codes), bool), unknown)

    def predict_chunk(self, texts: list[str], detail: int) -> Prediction:
        work = functools.partial(super().predict_chunk, detail=detail)
        return Prediction.joined(on_all_cores(work, texts, self._FOR_A_THREAD))

    def embed(self, phrases: Sequence[str]) -> np.ndarray:
        return self._vectors(self._read(self.model.cutter.uncut(phrases)).codes)


def numpy_predictor(stage: Model) -> Predictor:
    """Make the predictor of a model that has the default network and one encoder."""
    if stage.student is not None:
        return StudentPredictor(stage, stage.student)
    return TransformerPredictor(stage, stage.encoder.encode)
