"""What predicts with a model: texts, then windows, then vectors, then matches, then logits."""

import abc
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from ..text.batches import chunks
from ..text.ragged import split
from ..text.windows import Windows
from .matching import Matcher
from .model import Model
from .prediction import Detail, Prediction
from .records import EmbeddedWindows
from .space import placed, subject_part
from .student import Student
from .threads import on_all_cores

Encode = Callable[[Sequence[str]], np.ndarray]
"""From strings to a transformer's embeddings."""
_CHUNK_TEXTS = 8192


class Predictor(abc.ABC):
    """`reader` is who an explanation says that its text was read by."""

    reader = "transformer"
    chunk_characters = 400_000
    """The text whose windows are in memory together."""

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
        """The predictor in which this one of its readers reads every text, and only once."""
        return self

    def chunks(self, texts: Iterable[str]) -> Iterator[list[str]]:
        """At least one."""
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
    """The prediction, and its windows' subjects. Outside the runtime, that takes a second pass."""
    if (found := predictor.predict(texts, detail=Detail.SUBJECTS)).subjects.shape[1]:
        return found, found.subjects
    vectors = np.concatenate([windows.vectors for windows in predictor.embed_windows(texts)])
    return found, subject_part(vectors, predictor.model.params)


class _InNumpy(Predictor):
    """For the default network. A reader gives coordinates in `basis`, or with None the vectors themselves."""

    def __init__(self, model: Model, basis: np.ndarray | None = None) -> None:
        super().__init__(model)
        self._basis, self._matcher = basis, Matcher(model.params, model.settings, model.targets, basis)

    @abc.abstractmethod
    def _read(self, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
        """The windows' coordinates, and each text's share of unknown words."""

    def _vectors(self, windows: Windows) -> np.ndarray:
        codes = self._read(windows)[0]
        return codes if self._basis is None else codes @ self._basis

    def predict_chunk(self, texts: list[str], detail: int) -> Prediction:
        windows = self.model.cutter.cut(texts)
        codes, unknown = self._read(windows)
        matches, scores, closeness, similarity, closest = self._matcher(
            codes, windows.edges, detail=detail == Detail.CLOSEST
        )
        subjects = np.empty((len(codes), 0), np.float16)
        if detail == Detail.SUBJECTS:
            subjects = subject_part(codes if self._basis is None else codes @ self._basis, self.model.params)
        return Prediction(
            self.model.head.logits(scores), scores, np.full(len(texts), self.reader, object), unknown,
            similarity, closest, np.diff(windows.edges), windows.offsets, closeness, subjects, matches,
        )  # fmt: skip

    def embed_chunk(self, texts: list[str]) -> list[EmbeddedWindows]:
        windows = self.model.cutter.cut(texts)
        return list(map(EmbeddedWindows, *(split(x, windows.edges) for x in (windows.offsets, self._vectors(windows)))))


class TransformerPredictor(_InNumpy):
    def __init__(self, model: Model, encode: Encode) -> None:
        super().__init__(model)
        self._encode = encode

    def _read(self, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
        embeddings = self._encode(self.model.cutter.strings(windows))
        return placed(embeddings, self.model.params), np.zeros(len(windows.edges) - 1)

    def embed(self, phrases: Sequence[str]) -> np.ndarray:
        return placed(self._encode(list(map(self.model.cutter.phrase, phrases))), self.model.params)


class StudentPredictor(_InNumpy):
    """One thread cannot keep the cores busy, so several read at once."""

    reader, chunk_characters = "student", 8_000_000
    _FOR_A_THREAD = 1_000_000

    def __init__(self, model: Model, student: Student) -> None:
        super().__init__(model, student.basis)
        self._student = student

    def _read(self, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
        return self._student.read(windows)

    def predict_chunk(self, texts: list[str], detail: int) -> Prediction:
        work = functools.partial(super().predict_chunk, detail=detail)
        return Prediction.joined(on_all_cores(work, texts, self._FOR_A_THREAD))

    def embed(self, phrases: Sequence[str]) -> np.ndarray:
        return self._vectors(self.model.cutter.uncut(phrases))
