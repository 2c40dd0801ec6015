"""Which encoder reads a text: any student first, the transformer if that is unsure, and float32 for a close call."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from ..text.ragged import lengths
from ..text.vocabulary import UNKNOWN
from ..text.words import token_keys
from .model import Model
from .prediction import Prediction
from .predictor import Predictor
from .pretrained import Pretrained
from .records import EmbeddedWindows
from .student import student_uncertainty


def cascade_stages(model: Model, *, close_calls: bool = True) -> list[Model]:
    """Split a model into models with one encoder each: any student, the transformer, and that again in float32."""
    if model.encoder is None:
        return [model]
    transformer = model.without_student()
    stages = [transformer] if model.student is None else [model.student_alone(), transformer]
    if close_calls and model.close_call and isinstance(model.encoder, Pretrained) and model.encoder.dtype != "float32":
        stages.append(dataclasses.replace(transformer, encoder=model.encoder.precise))
    return stages


class Cascade(Predictor):
    """`first` reads every text, and `second` reads again those that `first` is unsure of."""

    def __init__(self, model: Model, first: Predictor, second: Predictor) -> None:
        super().__init__(model)
        self._first = first
        self._second = second
        self.reader = second.reader
        self.chunk_characters = first.chunk_characters

    @functools.cached_property
    def _typed_words(self) -> set[str]:
        return {word for prototype in self.model.prototypes if prototype.typed for word in token_keys(prototype.phrase)}

    def _is_unsure(self, texts: list[str], found: Prediction) -> np.ndarray:
        model = self.model
        student = self._first.model.student
        if student is None:  # Rounding to int8 or bfloat16 could have changed the label of a close call.
            return model.targets.margins(found.logits) < model.close_call
        doubts = student_uncertainty(model.targets, found.logits, lengths(texts))
        unsure = student.passes_on(doubts, found.unknown)
        for word in self._typed_words:  # A student cannot match a typed phrase whose words it does not know.
            if UNKNOWN in student.vocabulary.encode(word):
                unsure |= np.array([word in text.lower() for text in texts], bool)
        return unsure

    def predict_chunk(self, texts: list[str], detail: int) -> Prediction:
        found = self._first.predict_chunk(texts, detail)
        unsure = np.flatnonzero(self._is_unsure(texts, found))
        if not len(unsure):
            return found
        read_again = self._second.predict((texts[at] for at in unsure), detail=detail)
        return found.with_rows(unsure, read_again)

    def by(self, reader: str) -> Predictor:
        return (self._first if self._first.reader == reader else self._second).by(reader)

    def embed(self, phrases: Sequence[str]) -> np.ndarray:
        return self.by(self.reader).embed(phrases)

    def embed_chunk(self, texts: list[str]) -> list[EmbeddedWindows]:
        return self.by(self.reader).embed_windows(texts)


def cascade(model: Model, predictors: Sequence[Predictor]) -> Predictor:
    """Join the predictors of a model's `cascade_stages` into one."""
    first, *rest = predictors
    return Cascade(model, first, cascade(model, rest)) if rest else first
