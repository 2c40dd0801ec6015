"""A finished model as plain data, and how to read one from its folder. docs/architecture.md gives the format."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..text.clauses import Cutter
from ..text.vocabulary import Vocabulary
from .errors import ProtoLensError
from .heads import CompetingHead, Head, Linear, LinearHead, TreeHead
from .moods import MOOD_NAMES
from .pretrained import Pretrained
from .provenance import Provenance
from .records import Example, Prototype
from .score import Space
from .student import Student
from .targets import Rating, Targets, stored_targets
from .tensors import Params, read_tensors
from .transformer import described_architecture

# The stored model: plain data, with nothing that predicts.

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
        if typed := [place for place, prototype in enumerate(self.prototypes) if prototype.typed]:
            codes, unknown = self.student.read(self.cutter.uncut([self.prototypes[place].phrase for place in typed]))
            placed = self.space.as_prototypes(
                codes @ self.student.basis, self.owners[typed], self.typed[typed], self.params
            )
            vectors[np.array(typed)[unknown == 0]] = placed[unknown == 0]
        return dataclasses.replace(self, encoder=None, params=self.params | {"prototypes": vectors})

    def public_prototypes(self) -> list[Prototype]:
        """List the prototypes as users see them."""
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
            for p, row in zip(self.prototypes, self.linear_layer.kernel.tolist(), strict=True)
        ]

    @property
    def moods(self) -> list[str] | None:
        """The mood of each class, if the model started from the opinion reader."""
        if "reader" not in self.params:
            return None
        return [MOOD_NAMES[mood] for mood in self.params["reader"]["moods"][:-1].argmax(axis=1)]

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


# Read a model's folder. docs/architecture.md gives the format.

FORMAT = 6
MANIFEST = "manifest.json"
DESCRIPTION = "model.json"
WEIGHTS = "weights.safetensors"
ROWS = "rows.safetensors"
ENCODER = "encoder.safetensors"
TOKENIZER = "tokenizer.json"
STUDENT_WEIGHTS = "student.safetensors"
STUDENT_WORDS = "student_words.json"


class Folder:
    """A model's folder. Each file is checked against the manifest as it is read."""

    def __init__(self, path: Path) -> None:
        self.path, manifest = path, path / MANIFEST
        if not path.is_dir():
            raise ProtoLensError(f"There is no model folder {path}.")
        if not manifest.is_file():
            hint = f" Did you mean {path / 'model'}?" if (path / "model" / MANIFEST).is_file() else ""
            raise ProtoLensError(f"{path} is not a whole ProtoLens model: {MANIFEST} is missing.{hint}")
        try:
            found = json.loads(manifest.read_bytes())
            self.format = int(found["format"])
            self._sums = dict(found["sha256"]) if self.format <= FORMAT else {}
        except (ValueError, KeyError, TypeError) as error:
            raise ProtoLensError(f"{manifest} is damaged. Copy the model again.") from error
        if self.format > FORMAT:
            raise ProtoLensError(
                f"{manifest} says format {self.format}, which is newer than this version reads ({FORMAT}). "
                "Upgrade protolens-jax."
            )

    def __contains__(self, name: str) -> bool:
        return name in self._sums

    def read(self, name: str) -> bytes:
        if not (self.path / name).is_file():
            raise ProtoLensError(f"{self.path / name} is missing. Copy the whole model folder.")
        content = (self.path / name).read_bytes()
        if name.endswith(".json"):  # Git may have changed its line ends.
            content = content.replace(b"\r\n", b"\n")
        if hashlib.sha256(content).hexdigest() != self._sums.get(name):
            raise ProtoLensError(f"{self.path / name} is damaged: it does not match its checksum in {MANIFEST}.")
        return content

    def json(self, name: str) -> Any:
        return json.loads(self.read(name))

    def tensors(self, name: str) -> Params:
        return read_tensors(self.read(name))


def section(settings: Mapping[str, Any], name: str) -> dict[str, Any]:
    return {key.partition(".")[2]: value for key, value in settings.items() if key.startswith(f"{name}.")}


def _in_float32(tree: Params) -> Params:
    return {
        name: _in_float32(x) if isinstance(x, dict) else x.astype(np.float32, copy=False) for name, x in tree.items()
    }


def read_model(folder: Folder, description: Mapping[str, Any], own_head: type[Head] | None = None) -> Model:
    """Read a model whose `description` is in today's format. Of encoders, it reads only a transformer and a student."""
    settings, encoder, student = description["settings"], None, None
    provenance = Provenance.restored(description["provenance"], folder.tensors(ROWS) if ROWS in folder else {})
    if "architecture" in description:
        encoder = Pretrained(
            described_architecture(description["architecture"]), _in_float32(folder.tensors(ENCODER)),
            folder.read(TOKENIZER).decode(), settings["encoder.dtype"], description.get("prompt", ""),
            provenance.revision,
        )  # fmt: skip
    if STUDENT_WEIGHTS in folder:
        vocabulary = Vocabulary(folder.json(STUDENT_WORDS))
        student = Student(vocabulary, folder.tensors(STUDENT_WEIGHTS), **description.get("student", {}))
    weights = folder.tensors(WEIGHTS)
    built_in = TreeHead if "tree" in weights else CompetingHead if "owners" in weights else LinearHead
    try:
        head = (own_head or built_in).restored(weights)
    except TypeError as error:
        raise ProtoLensError(
            f"The head that you gave has other fields than the one in {folder.path} ({error})."
        ) from error
    prototypes = tuple(
        StoredPrototype(**fields | {"examples": tuple(Example(**example) for example in fields["examples"])})
        for fields in description["prototypes"]
    )
    return Model(
        settings=settings,
        cutter=Cutter(**section(settings, "windows")),
        encoder=encoder,
        params={name: value for name, value in weights.items() if name not in head.stored()},
        head=head,
        classes=np.array(description["classes"]),
        class_weights=np.array(description["class_weights"]),
        prototypes=prototypes,
        next_id=description["next_id"],
        targets=stored_targets(description),
        provenance=provenance,
        student=student,
        close_call=description["close_call"],
    )
