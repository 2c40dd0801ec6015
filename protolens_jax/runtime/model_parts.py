"""The parts of a model that its explanations share. They hold nothing of the encoder, and so they pickle small."""

import dataclasses
import functools
import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..text.cutter import Cutter
from .heads import Head, Linear, LinearHead
from .model import Model, StoredPrototype
from .records import Example, Reason
from .targets import Rating, Targets


@dataclasses.dataclass(frozen=True, eq=False)
class ModelParts:
    """The parts of a model that an explanation needs. All of a model's explanations share one copy.

    `html` draws an explanation in a notebook.
    """

    classes: list[Any]
    reader: str
    prototypes: Sequence[StoredPrototype]
    head: Head
    targets: Targets
    cutter: Cutter
    caveat: str | None
    html: Callable[[Any], str] | None

    @classmethod
    def of(cls, model: Model, reader: str, html: Callable[[Any], str] | None) -> "ModelParts":
        """A model that rates gets one class, "rating", whose logit is the rating before any clipping."""
        classes = model.classes.tolist()
        head = model.head
        if isinstance(model.targets, Rating):
            kernel, bias, mean_score = head.summary(len(model.prototypes))
            weights, offset = model.targets.output(len(classes))
            classes = ["rating"]
            head = LinearHead(Linear(kernel @ weights[:, None], bias @ weights[:, None] + offset, mean_score))
        return cls(classes, reader, model.prototypes, head, model.targets, model.cutter, model.caveat, html)

    @functools.cached_property
    def layer(self) -> Linear:
        return self.head.summary(len(self.prototypes))

    @functools.cached_property
    def baseline(self) -> np.ndarray:
        return self.head.effects(np.zeros(len(self.prototypes), np.float32))[0]

    @functools.cached_property
    def reason_fields(self) -> list[dict[str, Any]]:
        """For each prototype, the fields of a `Reason` that is named after it."""
        blanks = (Reason(0, 0, "", 0, {}, p.id, p.phrase, 0, (), p.name, p.typed, p.guessed) for p in self.prototypes)
        return [vars(reason) for reason in blanks]

    def __reduce__(self) -> tuple[Any, ...]:
        """Compress the prototypes, which would otherwise be most of a pickled explanation."""
        shown = [(p.id, p.owner, p.name, p.typed, p.guessed, [x.text for x in p.examples]) for p in self.prototypes]
        cosines = np.array([example.similarity for p in self.prototypes for example in p.examples], np.float32)
        others = {
            field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.name != "prototypes"
        }
        return _decompress_parts, (zlib.compress(json.dumps(shown).encode(), 9), cosines, others)


def _decompress_parts(shown: bytes, cosines: np.ndarray, others: Mapping[str, Any]) -> ModelParts:
    similarities = iter(cosines.tolist())
    prototypes = []
    for number, owner, name, typed, guessed, texts in json.loads(zlib.decompress(shown)):
        examples = tuple(Example(text, next(similarities)) for text in texts)
        prototypes.append(StoredPrototype(number, owner, examples, name=name, typed=typed, guessed=guessed))
    return ModelParts(prototypes=prototypes, **others)
