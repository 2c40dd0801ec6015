"""A model as a folder of JSON and safetensors, with its encoder. docs/architecture.md gives the format."""

import dataclasses
import hashlib
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from protolens_jax.config.settings import DEFAULTS
from protolens_jax.config.values import check_setting
from protolens_jax.data.files import atomically, check_writable
from protolens_jax.encoders.base import Stored, stored_encoder
from protolens_jax.encoders.local_names import hide_path, restore_path
from protolens_jax.encoders.own import restored_encoder
from protolens_jax.encoders.precision import fastest_dtype, has_accelerator, has_vnni
from protolens_jax.inference.extensions import BUILT_IN, Extensions
from protolens_jax.inference.predictors import predictor_of
from protolens_jax.legacy import RETIRED_FILES
from protolens_jax.legacy.in_numpy import with_old_runtime
from protolens_jax.legacy.models import as_trained, chose_dtype_on_loading, upgrade
from protolens_jax.runtime.errors import ProtoLensError, first_line, listing
from protolens_jax.runtime.folder import (
    DESCRIPTION,
    ENCODER,
    FORMAT,
    MANIFEST,
    ROWS,
    STUDENT_WEIGHTS,
    STUDENT_WORDS,
    TOKENIZER,
    WEIGHTS,
    Folder,
    read_model,
)
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.tensors import json_bytes, tensor_bytes
from protolens_jax.runtime.transformer import described_architecture

REPORT = "report.html"
_FILES = {
    MANIFEST,
    REPORT,
    DESCRIPTION,
    WEIGHTS,
    ROWS,
    ENCODER,
    TOKENIZER,
    STUDENT_WEIGHTS,
    STUDENT_WORDS,
    *RETIRED_FILES,
}
_PROBE_TEXTS = 8
"""A user's own code is recognised by its answers for this many phrases."""
_PROBE_TOLERANCE = 0.05
"""Those answers may differ by this much, since another machine rounds otherwise."""
_OF_THIS_MACHINE = ("data.path", "data.download_dir", "encoder.cache_dir", "distributed.")
_OF_ONE_FILE = ("data.encoding", "data.header", "data.sheet", "data.quotes")
_LITTER = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini")
"""What file managers leave in a folder."""


def _probe(model: Model) -> list[float]:
    """What the model makes of a few of its phrases, alone and together. By this a user's code is known again."""
    phrases = [prototype.phrase for prototype in model.prototypes]
    selections = [phrases[start::step] for step in (1, 2, 3) for start in range(step)]
    joined = ["\n\n".join(selection[:_PROBE_TEXTS]) for selection in selections]
    found = predictor_of(model).predict(phrases[:_PROBE_TEXTS] + joined, detail=True)
    logits = found.logits.ravel().round(4).tolist()
    similarities = found.similarity.ravel().round(4).tolist()
    return logits + similarities


def model_files(model: Model) -> dict[str, bytes]:
    """What a model's folder holds, but for its report."""
    described, files = Stored({}, {}) if model.encoder is None else stored_encoder(model.encoder)
    settings = {name: x for name, x in model.settings.items() if not name.startswith(_OF_THIS_MACHINE + _OF_ONE_FILE)}
    settings["encoder.name"] = hide_path(settings["encoder.name"])
    description = {
        "settings": settings,
        "classes": model.classes.tolist(),
        "class_weights": model.class_weights.tolist(),
        "prototypes": [dataclasses.asdict(prototype) for prototype in model.prototypes],
        "next_id": model.next_id,
        "provenance": model.provenance.described(),
        "close_call": model.close_call,
        "confidence_map": model.targets.confidence_map,
        **model.targets.stored(),
    }
    if model.student is not None:
        files[STUDENT_WEIGHTS] = tensor_bytes(model.student.weights)
        files[STUDENT_WORDS] = json_bytes(model.student.vocabulary.words)
        description["student"] = {"most_doubt": model.student.most_doubt, "max_loss": model.student.max_loss}
    files[ROWS] = tensor_bytes(model.provenance.arrays())
    if names := model.extensions.names():
        description |= {"extensions": names, "probe": _probe(model)}
    weights = tensor_bytes(model.params | model.head.stored())
    files |= {DESCRIPTION: json_bytes(description | described), WEIGHTS: weights}
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    return files | {MANIFEST: json_bytes({"format": FORMAT, "sha256": sums})}


def check_target(folder: Path, *, overwrite: bool) -> None:
    """Refuse a place where saving would destroy anything but, with `overwrite`, an older model."""
    check_writable(folder)
    if folder.exists() and not folder.is_dir():
        raise ProtoLensError(f"{folder} is a file, and a model is saved as a folder. Choose another name.")
    names = sorted(path.name for path in folder.glob("*") if not _LITTER.fullmatch(path.name))
    if names and (MANIFEST not in names or set(names) - _FILES):
        strangers = [name for name in names if name not in _FILES] or names
        raise ProtoLensError(f"{folder} holds other files ({listing(strangers, 3)}). Choose a new or empty folder.")
    if names and not overwrite:
        raise ProtoLensError(f"{folder} already holds a model. Choose another folder, or pass --overwrite.")
    if folder.resolve() == Path.cwd():
        raise ProtoLensError("A model needs a folder of its own, not the current one. Give it a name.")


def is_model(folder: Path) -> bool:
    return (folder / MANIFEST).exists() and (folder / "model.json").exists()


def is_part_of_a_model(path: Path) -> bool:
    """Whether a saved model needs this file."""
    folder = path.resolve().parent
    parts = (folder / name for name in _FILES - {REPORT} if is_model(folder))
    return path.exists() and any(part.exists() and path.samefile(part) for part in parts)


def stamp(folder: Path) -> bytes | None:
    """Give a value that changes when another model is saved in `folder`."""
    return (folder / MANIFEST).read_bytes() if (folder / MANIFEST).is_file() else None


def save_model(
    model: Model, folder: Path, *, report: str | None = None, check: Callable[[], None] = lambda: None
) -> None:
    """Write `folder` whole, or leave it as it was. `check` may raise just before a folder is replaced."""
    check_target(folder, overwrite=True)
    files = model_files(model)
    if report is not None:
        files[REPORT] = report.encode()
    with atomically(folder, check) as draft:
        draft.mkdir()
        for name, content in files.items():
            (draft / name).write_bytes(content)


def _choose_dtype(description: Mapping[str, Any], asked: str | None) -> str:
    """Choose the transformer's precision on this machine."""
    stored = description["settings"]["encoder.dtype"]
    was_undecided = chose_dtype_on_loading(description)
    dtype = asked or stored
    if dtype == "auto" and "architecture" in description:
        architecture = described_architecture(description["architecture"])
        return fastest_dtype(architecture, int8=stored == "int8" or (was_undecided and has_vnni()))
    emulated = dtype == "bfloat16" and not (asked or was_undecided or has_accelerator())
    return "float32" if emulated else str(dtype)


def load_model(path: Path, extensions: Extensions = BUILT_IN, dtype: str | None = None) -> Model:
    """Open a saved model. It needs no network and no cache, and runs no code but `extensions`."""
    folder = Folder(path)
    description = folder.json(DESCRIPTION)
    if folder.format < FORMAT:
        description = upgrade(description, folder.format)
    settings = {**DEFAULTS, **description["settings"]}
    settings["encoder.dtype"] = _choose_dtype(description, dtype and check_setting("encoder.dtype", dtype))
    settings["encoder.name"] = restore_path(settings["encoder.name"])
    _check_extensions(path, description.get("extensions", {}), extensions.names())
    model = with_old_runtime(read_model(folder, description | {"settings": settings}, extensions.head))
    model = dataclasses.replace(model, extensions=extensions)
    if extensions.encoder is not None:
        encoder = restored_encoder(extensions.encoder, model.cutter, folder.tensors(ENCODER))
        model = dataclasses.replace(model, encoder=encoder)
    model = as_trained(model, folder)
    if "probe" in description:
        _check_probe(path, model, description["probe"], description["extensions"])
    return model


def needs_code(path: Path) -> bool:
    """Whether the model was trained with a user's own parts."""
    return "extensions" in Folder(path).json(DESCRIPTION)


def _list_parts(names: Mapping[str, str]) -> str:
    return " and ".join(f"{role} ({name})" for role, name in names.items())


def _check_extensions(folder: Path, stored: Mapping[str, str], given: Mapping[str, str]) -> None:
    if missing := {role: name for role, name in stored.items() if role not in given}:
        arguments = ", ".join(f"{role}=..." for role in missing)
        raise ProtoLensError(
            f"{folder} was trained with its own {_list_parts(missing)}, and a saved model holds no code. "
            f"Give it again: load(folder, {arguments}) in Python, or --extensions FILE in a command."
        )
    if extra := {role: name for role, name in given.items() if role not in stored}:
        raise ProtoLensError(f"{folder} was not trained with the {_list_parts(extra)} that you gave. Leave it out.")


def _check_probe(folder: Path, model: Model, probe: list[float], stored: Mapping[str, str]) -> None:
    message = f"With the code that you gave, {folder} does not answer as it did with its own {_list_parts(stored)}"
    try:
        same = np.allclose(_probe(model), probe, atol=_PROBE_TOLERANCE)
    except Exception as error:  # The user's own code, on arrays that other code made.
        raise ProtoLensError(f"{message} ({type(error).__name__}: {first_line(error)}).") from error
    if not same:
        raise ProtoLensError(f"{message}. Give the code that it was trained with.")
