"""Which reader a text gets: a student before a transformer, and int8 before float32."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from ..text.ragged import lengths
from ..text.vocabulary import UNKNOWN
from ..text.words import token_keys
from .model import Model
from .prediction import Prediction
from .predictor import Predictor, StudentPredictor, TransformerPredictor
from .pretrained import Pretrained
from .records import EmbeddedWindows
from .student import doubts_of


class Cascade(Predictor):
    """`first` reads every text, and `second` reads again those that `passes_on` picks."""

    def __init__(
        self,
        first: Predictor,
        second: Predictor,
        model: Model,
        passes_on: Callable[[list[str], Prediction], np.ndarray],
    ) -> None:
        super().__init__(model)
        self._first, self._second, self._passes_on = first, second, passes_on
        self.reader, self.chunk_characters = second.reader, first.chunk_characters

    def predict_chunk(self, texts: list[str], detail: int) -> Prediction:
        found = self._first.predict_chunk(texts, detail)
        if not len(passed := np.flatnonzero(self._passes_on(texts, found))):
            return found
        return found.with_rows(passed, self._second.predict((texts[at] for at in passed), detail=detail))

    def by(self, reader: str) -> Predictor:
        return (self._first if self._first.reader == reader else self._second).by(reader)

    def embed(self, phrases: Sequence[str]) -> np.ndarray:
        return self.by(self.reader).embed(phrases)

    def embed_chunk(self, texts: list[str]) -> list[EmbeddedWindows]:
        return self.by(self.reader).embed_windows(texts)


def routed(model: Model, reading: Callable[[Model], Predictor], *, close_calls: bool = True) -> Predictor:
    """`reading` gives the predictor of a model that has one reader."""
    if (student := model.student) is not None and model.encoder is not None:
        typed = {word for prototype in model.prototypes if prototype.typed for word in token_keys(prototype.phrase)}
        unread = [word for word in typed if UNKNOWN in student.vocabulary.encode(word)]

        def unsure(texts: list[str], found: Prediction) -> np.ndarray:
            passed = student.passes_on(doubts_of(model.targets, found.logits, lengths(texts)), found.unknown)
            for word in unread:
                passed |= np.array([word in text.lower() for text in texts], bool)
            return passed

        transformer = routed(model.without_student(), reading, close_calls=close_calls)
        return Cascade(reading(model.student_alone()), transformer, model, unsure)
    if close_calls and model.close_call and isinstance(model.encoder, Pretrained) and model.encoder.dtype != "float32":
        precise = reading(dataclasses.replace(model, encoder=model.encoder.precise))
        return Cascade(
            reading(model), precise, model, lambda _, found: model.targets.margins(found.logits) < model.close_call
        )
    return reading(model)


def in_numpy(model: Model) -> Predictor:
    """`reading`, for the default network."""
    if model.student is not None:
        return StudentPredictor(model, model.student)
    return TransformerPredictor(model, model.encoder.encode)
