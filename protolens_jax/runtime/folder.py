"""Read a model's folder. docs/architecture.md gives the format."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..text.cutter import Cutter
from ..text.vocabulary import Vocabulary
from .errors import ProtoLensError
from .heads import CompetingHead, Head, LinearHead
from .model import Model, StoredPrototype
from .pretrained import Pretrained
from .provenance import Provenance
from .records import Example
from .student import Student
from .targets import stored_targets
from .tensors import Params, read_tensors
from .transformer import described_architecture
from .tree_head import TreeHead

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
        self.path = path
        manifest = path / MANIFEST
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


def _built_in_head(weights: Params) -> type[Head]:
    if "tree" in weights:
        return TreeHead
    return CompetingHead if "owners" in weights else LinearHead


def _read_prototype(fields: Mapping[str, Any]) -> StoredPrototype:
    examples = tuple(Example(**example) for example in fields["examples"])
    return StoredPrototype(**{**fields, "examples": examples})


def read_model(folder: Folder, description: Mapping[str, Any], own_head: type[Head] | None = None) -> Model:
    """Read a model whose `description` is in today's format. Of encoders, it reads only a transformer and a student."""
    settings = description["settings"]
    arrays = folder.tensors(ROWS) if ROWS in folder else {}
    provenance = Provenance.restored(description["provenance"], arrays)

    encoder = None
    if "architecture" in description:
        encoder = Pretrained(
            architecture=described_architecture(description["architecture"]),
            params=_in_float32(folder.tensors(ENCODER)),
            tokenizer_json=folder.read(TOKENIZER).decode(),
            dtype=settings["encoder.dtype"],
            prompt=description.get("prompt", ""),
            revision=provenance.revision,
        )
    student = None
    if STUDENT_WEIGHTS in folder:
        vocabulary = Vocabulary(folder.json(STUDENT_WORDS))
        student = Student(vocabulary, folder.tensors(STUDENT_WEIGHTS), **description.get("student", {}))

    weights = folder.tensors(WEIGHTS)
    try:
        head = (own_head or _built_in_head(weights)).restored(weights)
    except TypeError as error:
        raise ProtoLensError(
            f"The head that you gave has other fields than the one in {folder.path} ({error})."
        ) from error
    return Model(
        settings=settings,
        cutter=Cutter(**section(settings, "windows")),
        encoder=encoder,
        params={name: value for name, value in weights.items() if name not in head.stored()},
        head=head,
        classes=np.array(description["classes"]),
        class_weights=np.array(description["class_weights"]),
        prototypes=tuple(map(_read_prototype, description["prototypes"])),
        next_id=description["next_id"],
        targets=stored_targets(description),
        provenance=provenance,
        student=student,
        close_call=description["close_call"],
    )
