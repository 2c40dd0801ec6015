"""A model as a folder of JSON and safetensors, with its encoder. docs/saved-models.md gives the format."""

import dataclasses
import hashlib
import json
import os
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from protolens_jax.config import Config, stored_config
from protolens_jax.encoders.base import BaseEncoder, Read
from protolens_jax.encoders.kinds import ENCODER_FILES, kind_of
from protolens_jax.encoders.lexicon import with_stored_lexicon
from protolens_jax.encoders.student import STUDENT_WEIGHTS, StudentEncoder
from protolens_jax.errors import ProtoLensError, first_line, listing
from protolens_jax.extensions import BUILT_IN, Extensions
from protolens_jax.files import atomically, check_writable
from protolens_jax.provenance import Provenance
from protolens_jax.records import Example
from protolens_jax.serialise import json_bytes, read_tensors, tensor_bytes
from protolens_jax.targets.several_labels import stored_targets
from protolens_jax.trained import Card, Student, TrainedModel

FORMAT = 4
REPORT = "report.html"
_MANIFEST = "manifest.json"
_ROWS = "rows.safetensors"
_FILES = {_MANIFEST, REPORT, "model.json", "weights.safetensors", _ROWS, *ENCODER_FILES}
_PROBE_TEXTS, _PROBE_TOLERANCE = 8, 0.05
_OF_THIS_MACHINE = ("data.path", "data.download_dir", "encoder.cache_dir", "distributed.")
_OF_ONE_FILE = ("data.encoding", "data.header", "data.sheet", "data.quotes")
_LITTER = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini")
"""What file managers leave in a folder."""


def _probe(model: TrainedModel) -> list[float]:
    """What the model makes of a few of its phrases, alone and together. By this a user's code is known again."""
    phrases = [card.examples[0].text for card in model.cards]
    joined = ["\n\n".join(phrases[start::step][:_PROBE_TEXTS]) for step in (1, 2, 3) for start in range(step)]
    outputs = model.score(phrases[:_PROBE_TEXTS] + joined, "logits", "similarity")
    return [value for array in outputs.values() for value in array.ravel().round(4).tolist()]


def _contents(model: TrainedModel) -> dict[str, bytes]:
    described, files = model.encoder.stored()
    description = {
        "settings": {
            name: value
            for name, value in model.config.flat().items()
            if not name.startswith(_OF_THIS_MACHINE + _OF_ONE_FILE)
        },
        "classes": model.classes.tolist(),
        "class_weights": model.class_weights.tolist(),
        "prototypes": [dataclasses.asdict(card) for card in model.cards],
        "next_id": model.next_id,
        "provenance": model.provenance.described(),
        "close_call": model.close_call,
        "confidence_map": model.targets.confidence_map,
        **model.targets.stored(),
    }
    if model.student is not None:
        files |= model.student.encoder.stored().files
        description["student"] = {"most_doubt": model.student.most_doubt, "max_loss": model.student.max_loss}
    files[_ROWS] = tensor_bytes(model.provenance.arrays())
    if names := model.extensions.names():
        description |= {"extensions": names, "probe": _probe(model)}
    weights = tensor_bytes(model.params | model.head.stored())
    return files | {"model.json": json_bytes(description | described), "weights.safetensors": weights}


def check_target(folder: Path, *, overwrite: bool) -> None:
    """Refuse a place where saving would destroy anything but, with `overwrite`, an older model."""
    check_writable(folder)
    if folder.exists() and not folder.is_dir():
        raise ProtoLensError(f"{folder} is a file, and a model is saved as a folder. Choose another name.")
    names = sorted(path.name for path in folder.glob("*") if not _LITTER.fullmatch(path.name))
    if names and (_MANIFEST not in names or set(names) - _FILES):
        strangers = [name for name in names if name not in _FILES] or names
        raise ProtoLensError(f"{folder} holds other files ({listing(strangers, 3)}). Choose a new or empty folder.")
    if names and not overwrite:
        raise ProtoLensError(f"{folder} already holds a model. Choose another folder, or pass --overwrite.")
    if folder.resolve() == Path.cwd():
        raise ProtoLensError("A model needs a folder of its own, not the current one. Give it a name.")


def is_model(folder: Path) -> bool:
    return (folder / _MANIFEST).exists() and (folder / "model.json").exists()


def is_part_of_a_model(path: Path) -> bool:
    """Whether a saved model needs this file."""
    folder = path.resolve().parent
    parts = (folder / name for name in _FILES - {REPORT} if is_model(folder))
    return path.exists() and any(part.exists() and path.samefile(part) for part in parts)


def stamp(folder: Path) -> bytes | None:
    """Changes when another model is saved in `folder`."""
    return (folder / _MANIFEST).read_bytes() if (folder / _MANIFEST).is_file() else None


def save_model(
    model: TrainedModel, folder: Path, *, report: str | None = None, check: Callable[[], None] = lambda: None
) -> None:
    """Write `folder` whole, or leave it as it was. `check` may raise just before a folder is replaced."""
    check_target(folder, overwrite=True)
    files = _contents(model)
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    files[_MANIFEST] = json_bytes({"format": FORMAT, "sha256": sums})
    if report is not None:
        files[REPORT] = report.encode()
    with atomically(folder, check) as draft:
        draft.mkdir()
        for name, content in files.items():
            (draft / name).write_bytes(content)


def _checksums(folder: Path) -> Mapping[str, str]:
    if not folder.is_dir():
        raise ProtoLensError(f"There is no model folder {folder}.")
    if not (folder / _MANIFEST).is_file():
        hint = f" Did you mean {folder / 'model'}?" if (folder / "model" / _MANIFEST).is_file() else ""
        raise ProtoLensError(f"{folder} is not a whole ProtoLens model: {_MANIFEST} is missing.{hint}")
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        if manifest["format"] <= FORMAT:
            return dict(manifest["sha256"])
    except (ValueError, KeyError, TypeError) as error:
        raise ProtoLensError(f"{folder / _MANIFEST} is damaged. Copy the model again.") from error
    raise ProtoLensError(
        f"{folder / _MANIFEST} says format {manifest['format']}, which is newer than this version reads ({FORMAT}). "
        "Upgrade protolens-jax."
    )


def _readers(
    config: Config, description: Mapping[str, Any], read: Read, files: Collection[str], extensions: Extensions
) -> tuple[BaseEncoder, Student | None]:
    student = StudentEncoder.restored(config, read) if STUDENT_WEIGHTS in files else None
    if student is not None and "student" not in description:
        return student, None
    encoder = with_stored_lexicon(kind_of(config, extensions.encoder).load(description, read), config, read)
    if student is None:
        return encoder, None
    noted = [edit["max_loss"] for edit in description["provenance"]["edits"] if edit["kind"] == "speed up"]
    return encoder, Student(student, **{"max_loss": noted[-1]} | description["student"])


def load_model(folder: Path, extensions: Extensions = BUILT_IN, dtype: str | None = None) -> TrainedModel:
    """Open a saved model. It needs no network and no cache, and runs no code but `extensions`."""
    sums = _checksums(folder)
    # JAX would otherwise claim three quarters of a GPU's memory, even to predict one text.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

    def read(name: str) -> bytes:
        if not (folder / name).is_file():
            raise ProtoLensError(f"{folder / name} is missing. Copy the whole model folder.")
        content = (folder / name).read_bytes()
        if name.endswith(".json"):  # Git may have changed its line ends.
            content = content.replace(b"\r\n", b"\n")
        if hashlib.sha256(content).hexdigest() != sums.get(name):
            raise ProtoLensError(f"{folder / name} is damaged: it does not match its checksum in {_MANIFEST}.")
        return content

    description = json.loads(read("model.json"))
    config = stored_config(description["settings"]).updated({} if dtype is None else {"encoder.dtype": dtype})
    _check_extensions(folder, description.get("extensions", {}), extensions.names())
    encoder, student = _readers(config, description, read, sums, extensions)
    cards = tuple(
        Card(**card | {"examples": tuple(Example(**example) for example in card["examples"])})
        for card in description["prototypes"]
    )
    classes, class_weights = np.array(description["classes"]), np.array(description["class_weights"])
    weights = read_tensors(read("weights.safetensors"))
    try:
        head = extensions.head_type(config.model).restored(weights)
    except TypeError as error:
        raise ProtoLensError(f"The head that you gave has other fields than the one in {folder} ({error}).") from error
    params = {name: value for name, value in weights.items() if name not in head.stored()}
    provenance = Provenance.restored(
        description.get("provenance", {}), read_tensors(read(_ROWS)) if _ROWS in sums else {}
    )
    if provenance.readings is None and (provenance.scores is None or isinstance(encoder, StudentEncoder)):
        provenance = provenance.without_promises()  # Format 3 kept the record of the model that this one came from.
    model = TrainedModel(
        config,
        encoder,
        params,
        head,
        classes,
        class_weights,
        cards,
        description["next_id"],
        extensions,
        stored_targets(description),
        provenance,
        student,
        description.get("close_call", 0.0),
    )
    if "probe" in description:
        _check_probe(folder, model, description["probe"], description["extensions"])
    return model


def _parts(names: Mapping[str, str]) -> str:
    return " and ".join(f"{role} ({name})" for role, name in names.items())


def _check_extensions(folder: Path, stored: Mapping[str, str], given: Mapping[str, str]) -> None:
    if missing := {role: name for role, name in stored.items() if role not in given}:
        arguments = ", ".join(f"{role}=..." for role in missing)
        raise ProtoLensError(
            f"{folder} was trained with its own {_parts(missing)}, and a saved model holds no code. "
            f"Give it again: load(folder, {arguments}) in Python, or --extensions FILE in a command."
        )
    if extra := {role: name for role, name in given.items() if role not in stored}:
        raise ProtoLensError(f"{folder} was not trained with the {_parts(extra)} that you gave. Leave it out.")


def _check_probe(folder: Path, model: TrainedModel, probe: list[float], stored: Mapping[str, str]) -> None:
    message = f"With the code that you gave, {folder} does not answer as it did with its own {_parts(stored)}"
    try:
        same = np.allclose(_probe(model), probe, atol=_PROBE_TOLERANCE)
    except Exception as error:  # The user's own code, on arrays that other code made.
        raise ProtoLensError(f"{message} ({type(error).__name__}: {first_line(error)}).") from error
    if not same:
        raise ProtoLensError(f"{message}. Give the code that it was trained with.")
