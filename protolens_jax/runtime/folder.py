"""Read a model's folder. docs/architecture.md gives the format."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..text.vocabulary import Vocabulary
from ..text.windows import Cutter
from .architecture import described_architecture
from .errors import ProtoLensError
from .heads import CompetingHead, Head, LinearHead, TreeHead
from .model import Model, StoredPrototype
from .pretrained import Pretrained
from .provenance import Provenance
from .records import Example
from .student import Student
from .targets import stored_targets
from .tensors import Params, read_tensors

FORMAT = 5
MANIFEST, DESCRIPTION, WEIGHTS, ROWS = "manifest.json", "model.json", "weights.safetensors", "rows.safetensors"
ENCODER, TOKENIZER = "encoder.safetensors", "tokenizer.json"
STUDENT_WEIGHTS, STUDENT_WORDS = "student.safetensors", "student_words.json"


class Folder:
    """Its files, each checked against the manifest as it is read."""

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
    """`description` is the folder's, in today's format. A model with an encoder of another kind gets none here."""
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
    try:
        head = (
            own_head or (TreeHead if "tree" in weights else CompetingHead if "owners" in weights else LinearHead)
        ).restored(weights)
    except TypeError as error:
        raise ProtoLensError(
            f"The head that you gave has other fields than the one in {folder.path} ({error})."
        ) from error
    prototypes = tuple(
        StoredPrototype(**fields | {"examples": tuple(Example(**example) for example in fields["examples"])})
        for fields in description["prototypes"]
    )
    return Model(
        settings, Cutter(**section(settings, "windows")), encoder,
        {name: value for name, value in weights.items() if name not in head.stored()}, head,
        np.array(description["classes"]), np.array(description["class_weights"]), prototypes, description["next_id"],
        stored_targets(description), provenance, student, description["close_call"],
    )  # fmt: skip
