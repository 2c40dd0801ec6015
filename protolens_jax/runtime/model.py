"""A finished model, as plain data with nothing that predicts."""

import dataclasses
import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..text.cutter import Cutter
from .heads import Head, Linear
from .moods import MOOD_NAMES
from .pretrained import Pretrained
from .provenance import Provenance
from .records import Example, Prototype
from .space import Space
from .student import Student
from .targets import Rating, Targets
from .tensors import Params

CLOSE_CALL = 0.5
"""A text whose margin in logits is under this is read again in float32. Rounding to int8 moves a margin by less."""


@dataclasses.dataclass(frozen=True)
class StoredPrototype:
    """What is known of a prototype besides its parameters. `id` survives edits of the model. `owner` is
    the number of the class that its phrase came from, or was typed for.
    """

    id: int
    owner: int
    examples: tuple[Example, ...]
    usage: float = 0.0
    name: str | None = None
    typed: bool = False
    n_texts: int | None = None
    fixed_weight: float | None = None
    """The weight that the user set, or that a typed phrase was given. Refitting keeps it."""
    guessed: bool = False
    """Whether its phrase is from a row whose label the model guessed."""

    @property
    def phrase(self) -> str:
        return self.examples[0].text


@dataclasses.dataclass(frozen=True)
class Retraining:
    """How a stored model is trained again, if not simply with its own settings.

    Attributes:
        settings: These take the place of its own.
        refusal: Why it cannot be updated, if it cannot.
        unerased: Removed phrases that its list of edits still holds. The next edit or update erases them.
    """

    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    refusal: str | None = None
    unerased: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """A finished model.

    Attributes:
        settings: By dotted name.
        encoder: A `Pretrained` transformer, None if a student reads alone, or an `Encoder` that needs JAX.
        params: The network's parameters, less the encoder's own. They hold a linear summary of `head`.
        prototypes: In the order of their parameters.
        next_id: The id of the next prototype to be added, so that a removed one's id is never used again.
        student: Any student, which reads before the transformer.
        close_call: A margin under this is worked out again in float32.
        extensions: The parts that a user supplied as code. The runtime does not read them.
        retraining: What differs when it is trained again. Only a model of an earlier format has anything there.
    """

    settings: Mapping[str, Any]
    cutter: Cutter
    encoder: Any
    params: Params
    head: Head
    classes: np.ndarray
    class_weights: np.ndarray
    prototypes: tuple[StoredPrototype, ...]
    next_id: int
    targets: Targets
    provenance: Provenance
    student: Student | None = None
    close_call: float = CLOSE_CALL
    extensions: Any = None
    space: Space = dataclasses.field(default_factory=Space)
    retraining: Retraining = dataclasses.field(default_factory=Retraining)

    @property
    def has_default_network(self) -> bool:
        """Whether prototypes compete for each window. The runtime can run no other network."""
        return bool(self.settings["model.score"] == "nearest")

    @property
    def linear_layer(self) -> Linear:
        """The head, or the linear layer that stands for it."""
        return Linear.of(self.params)

    @property
    def owners(self) -> np.ndarray:
        return np.array([prototype.owner for prototype in self.prototypes])

    @property
    def typed(self) -> np.ndarray:
        return np.array([prototype.typed for prototype in self.prototypes])

    @property
    def title(self) -> str:
        """The name of the encoder, for a report. A local folder is named by its last part alone."""
        name = self.settings["encoder.name"]
        if not re.fullmatch(r"[\w-][\w.-]*(?:/[\w.@-]+)?", name):
            name = re.split(r"[/\\:]", name.rstrip("/\\"))[-1].partition("#")[0]
        if self.encoder is None:
            return f"a student of {name}"
        name = str(getattr(self.encoder, "title", name))
        return f"{name}, with the whole text in view" if self.caveat else name

    @property
    def caveat(self) -> str | None:
        """What every explanation must add, if a span is not all that was scored."""
        if self.settings["model.span_embedding"] != "contextual":
            return None
        return (
            "This model scores each span with the whole text in view, so words outside a span can move its figure. "
            "A span shows where the model looked, and not all that it read."
        )

    @property
    def edited(self) -> bool:
        marked = any(p.name or p.typed for p in self.prototypes)
        marked &= self.provenance.trained is None  # A model with no record of its training lists no edits.
        return bool(self.provenance.edits) or marked or self.next_id > len(self.prototypes)

    def with_head(self, head: Head) -> "Model":
        summary = head.summary(len(self.prototypes)).as_params()
        return dataclasses.replace(self, head=head, params=self.params | summary)

    def without_student(self) -> "Model":
        return self if self.encoder is None else dataclasses.replace(self, student=None)

    def student_alone(self) -> "Model":
        """Drop the transformer. A typed phrase moves to where the student puts it, if the student knows its words."""
        if self.student is None or self.encoder is None:
            return self
        vectors = self.params["prototypes"].copy()
        typed = np.flatnonzero(self.typed)
        if len(typed):
            phrases = [self.prototypes[place].phrase for place in typed]
            codes, unknown = self.student.read(self.cutter.uncut(phrases))
            placed = self.space.as_prototypes(
                codes @ self.student.basis, self.owners[typed], self.typed[typed], self.params
            )
            vectors[typed[unknown == 0]] = placed[unknown == 0]
        return dataclasses.replace(self, encoder=None, params=self.params | {"prototypes": vectors})

    def public_prototypes(self) -> list[Prototype]:
        """List the prototypes as users see them."""
        classes = self.classes.tolist()
        return [
            Prototype(
                id=stored.id,
                label=classes[stored.owner],
                weights=dict(zip(classes, weights, strict=True)),
                examples=stored.examples,
                usage=stored.usage,
                name=stored.name,
                typed=stored.typed,
                n_texts=stored.n_texts,
                guessed=stored.guessed,
            )
            for stored, weights in zip(self.prototypes, self.linear_layer.kernel.tolist(), strict=True)
        ]

    @property
    def moods(self) -> list[str] | None:
        """The mood of each class, if the model started from the opinion reader."""
        if "reader" not in self.params:
            return None
        moods_of_classes = self.params["reader"]["moods"][:-1]
        return [MOOD_NAMES[mood] for mood in moods_of_classes.argmax(axis=1)]

    def info(self) -> dict[str, Any]:
        """Describe the model and its `Provenance` in plain JSON values."""
        return {
            "encoder": self.title,
            "dtype": self.encoder.dtype if isinstance(self.encoder, Pretrained) else None,
            "student": self.student is not None,
            "classes": self.classes.tolist(),
            "moods": self.moods,
            "several_labels": self.targets.several,
            "rating": [self.targets.low, self.targets.high] if isinstance(self.targets, Rating) else None,
            "prototypes": len(self.prototypes),
            **json.loads(json.dumps(self.provenance.described())),
        }
