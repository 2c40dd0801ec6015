"""The stored model: plain data, with nothing that predicts."""

import dataclasses
import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..text.windows import Cutter
from .heads import Head, Linear
from .pretrained import Pretrained
from .provenance import Provenance
from .records import Example, Prototype
from .space import without_rival_classes
from .student import Student
from .targets import Rating, Targets
from .tensors import Params

CLOSE_CALL = 0.5
"""In logits. Rounding to int8 moves a margin by less, so a text whose label it could change is read in float32."""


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


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """A finished model.

    Attributes:
        settings: By dotted name.
        encoder: A `Pretrained` transformer, None if a student reads alone, or an `Encoder` that needs JAX.
        params: The network's, less the encoder's own. They hold a linear summary of `head`.
        prototypes: In the order of their parameters.
        next_id: For the next prototype to be added, so that a removed one's id is never used again.
        student: It reads first, if there is one.
        close_call: A margin under this is worked out again in float32.
        extensions: The parts that a user supplied as code. The runtime does not read them.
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

    @property
    def summary(self) -> Linear:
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
        """How a report names its encoder. Of a folder, it gives the last part alone."""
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
        marked &= self.provenance.trained is None  # Formats 1 and 2 do not list their edits.
        return bool(self.provenance.edits) or marked or self.next_id > len(self.prototypes)

    def with_head(self, head: Head) -> "Model":
        summary = head.summary(len(self.prototypes)).as_params()
        return dataclasses.replace(self, head=head, params=self.params | summary)

    def without_student(self) -> "Model":
        return self if self.encoder is None else dataclasses.replace(self, student=None)

    def student_alone(self) -> "Model":
        """Without the transformer. A typed phrase lies where the student puts it, if it knows the words."""
        if self.student is None or self.encoder is None:
            return self
        vectors = self.params["prototypes"].copy()
        if typed := [place for place, prototype in enumerate(self.prototypes) if prototype.typed]:
            codes, unknown = self.student.read(self.cutter.uncut([self.prototypes[place].phrase for place in typed]))
            placed = without_rival_classes(codes @ self.student.basis, self.owners[typed], self.params)
            vectors[np.array(typed)[unknown == 0]] = placed[unknown == 0]
        return dataclasses.replace(self, encoder=None, params=self.params | {"prototypes": vectors})

    def listed(self) -> list[Prototype]:
        """The prototypes as users see them."""
        classes = self.classes.tolist()
        return [
            Prototype(
                p.id,
                classes[p.owner],
                dict(zip(classes, row, strict=True)),
                p.examples,
                p.usage,
                p.name,
                p.typed,
                p.n_texts,
                p.guessed,
            )
            for p, row in zip(self.prototypes, self.summary.kernel.tolist(), strict=True)
        ]

    def info(self) -> dict[str, Any]:
        """What it is, and its `Provenance`, as plain JSON values."""
        return {
            "encoder": self.title,
            "dtype": self.encoder.dtype if isinstance(self.encoder, Pretrained) else None,
            "student": self.student is not None,
            "classes": self.classes.tolist(),
            "several_labels": self.targets.several,
            "rating": [self.targets.low, self.targets.high] if isinstance(self.targets, Rating) else None,
            "prototypes": len(self.prototypes),
            **json.loads(json.dumps(self.provenance.described())),
        }
