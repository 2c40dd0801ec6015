"""A model as a folder of JSON and safetensors, with its encoder. docs/saved-models.md gives the format."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from protolens_jax.config import stored_config
from protolens_jax.encoders.base import Encoder
from protolens_jax.encoders.lexicon import LexicalEncoder, Lexicon, takes_lexicon, without_lexicon
from protolens_jax.encoders.light import LightEncoder
from protolens_jax.encoders.literal import LiteralEncoder
from protolens_jax.encoders.pretrained import Pretrained
from protolens_jax.encoders.transformer import Architecture
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.encoders.vocabulary import Vocabulary
from protolens_jax.errors import ProtoLensError, listing
from protolens_jax.explain.parts import Example
from protolens_jax.files import atomically, check_writable
from protolens_jax.trained import Card, TrainedModel

FORMAT = 3
REPORT = "report.html"
_MANIFEST = "manifest.json"
_LEXICON = "lexicon.safetensors"
_FILES = {
    _MANIFEST,
    REPORT,
    "model.json",
    "weights.safetensors",
    "encoder.safetensors",
    "tokenizer.json",
    "words.json",
    _LEXICON,
}
_OF_THIS_MACHINE = ("data.path", "data.download_dir", "encoder.cache_dir", "distributed.")


def _tensors(tree: Any) -> bytes:
    flat = flatten_dict(jax.device_get(tree), sep="/")
    return safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in flat.items()})


def _tree(content: bytes) -> Any:
    return unflatten_dict(safetensors.numpy.load(content), sep="/")


def _json(value: Any) -> bytes:
    return json.dumps(value, indent=1).encode()


def _contents(model: TrainedModel) -> dict[str, bytes]:
    description = {
        "settings": {
            name: value for name, value in model.config.flat().items() if not name.startswith(_OF_THIS_MACHINE)
        },
        "classes": model.classes.tolist(),
        "class_weights": model.class_weights.tolist(),
        "prototypes": [dataclasses.asdict(card) for card in model.cards],
        "next_id": model.next_id,
    }
    encoder = model.encoder.source if isinstance(model.encoder, LiteralEncoder) else without_lexicon(model.encoder)
    if isinstance(encoder, LightEncoder):
        files = {"encoder.safetensors": _tensors(encoder.weights), "words.json": _json(encoder.vocabulary.words)}
    elif isinstance(encoder, VectorEncoder):
        description["architecture"] = dataclasses.asdict(encoder.pretrained.architecture)
        files = {
            "encoder.safetensors": _tensors(encoder.pretrained.params),
            "tokenizer.json": encoder.pretrained.tokenizer_json.encode(),
        }
    else:
        raise ProtoLensError(f"A model with your own encoder ({type(encoder).__name__}) has no saved format.")
    if isinstance(model.encoder, LexicalEncoder):
        files[_LEXICON] = _tensors(dataclasses.asdict(model.encoder.lexicon))
    return files | {"model.json": _json(description), "weights.safetensors": _tensors(model.params)}


def check_target(folder: Path, *, overwrite: bool) -> None:
    """Refuse a place where saving would destroy anything but, with `overwrite`, an older model."""
    check_writable(folder)
    if folder.exists() and not folder.is_dir():
        raise ProtoLensError(f"{folder} is a file, and a model is saved as a folder. Choose another name.")
    names = sorted(path.name for path in folder.iterdir()) if folder.exists() else []
    if names and (_MANIFEST not in names or set(names) - _FILES):
        strangers = [name for name in names if name not in _FILES] or names
        raise ProtoLensError(f"{folder} holds other files ({listing(strangers, 3)}). Choose a new or empty folder.")
    if names and not overwrite:
        raise ProtoLensError(f"{folder} already holds a model. Choose another folder, or pass --overwrite.")
    if folder.resolve() == Path.cwd():
        raise ProtoLensError("A model needs a folder of its own, not the current one. Give it a name.")


def save_model(model: TrainedModel, folder: Path, *, report: str | None = None) -> None:
    """Write `folder` whole, or leave it as it was."""
    check_target(folder, overwrite=True)
    files = _contents(model)
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    files[_MANIFEST] = _json({"format": FORMAT, "sha256": sums})
    if report is not None:
        files[REPORT] = report.encode()
    with atomically(folder) as draft:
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


def load_model(folder: Path) -> TrainedModel:
    """Open a saved model. It needs no network and no cache."""
    sums = _checksums(folder)

    def read(name: str) -> bytes:
        if not (folder / name).is_file():
            raise ProtoLensError(f"{folder / name} is missing. Copy the whole model folder.")
        content = (folder / name).read_bytes()
        if hashlib.sha256(content).hexdigest() != sums.get(name):
            raise ProtoLensError(f"{folder / name} is damaged: it does not match its checksum in {_MANIFEST}.")
        return content

    description = json.loads(read("model.json"))
    config = stored_config(description["settings"])
    weights = _tree(read("encoder.safetensors"))
    encoder: Encoder
    if config.encoder.kind == "light":
        encoder = LightEncoder(Vocabulary(json.loads(read("words.json"))), weights)
    else:
        architecture = Architecture(**description["architecture"])
        pretrained = Pretrained(architecture, weights, read("tokenizer.json").decode(), dtype=config.encoder.dtype)
        plain = VectorEncoder(pretrained, config.windows)
        encoder = LiteralEncoder(plain) if config.model.span_embedding == "literal" else plain
    if takes_lexicon(config):
        encoder = LexicalEncoder(encoder, Lexicon(**_tree(read(_LEXICON))))
    cards = tuple(
        Card(**card | {"examples": tuple(Example(**example) for example in card["examples"])})
        for card in description["prototypes"]
    )
    classes, class_weights = np.array(description["classes"]), np.array(description["class_weights"])
    params = _tree(read("weights.safetensors"))
    return TrainedModel(config, encoder, params, classes, class_weights, cards, description["next_id"])
