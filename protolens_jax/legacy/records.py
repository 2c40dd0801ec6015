"""What the records of earlier formats mean today. This imports no JAX unless a record needs it."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from protolens_jax.config import DEFAULTS, Config
from protolens_jax.data.masking import mask
from protolens_jax.inference.extensions import Extensions
from protolens_jax.legacy import LEXICON, LIGHT_WORDS
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.model import ENCODER, Folder, Model
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.vocabulary import Vocabulary

_BEFORE_THEY_WERE_SETTINGS = {"windows.tight": False, "windows.rules": 1, "model.extra_cutoff": 0.0}
_EPOCHS_OF_A_TRANSFORMER = 6
_RETIRED_SETTINGS = (
    "encoder.light_dim", "encoder.light_vocabulary", "encoder.word_dropout", "encoder.lexicon", "loss.adversary",
    "loss.drift", "train.transformer_epochs", "model.extra_cutoff", "model.score=matches", "windows.rules=1",
)  # fmt: skip
MARKS = ("encoder.lexicon", "encoder.light_table", "model.residual", "model.additive")
"""Entries among a stored model's settings that name a retired part."""


_CONSTANTS_BEFORE_FORMAT_5 = {
    "class_share": 0.6,
    "onset": 0.8,
    "first_log_odds": math.log(0.3 / 0.7),
    "gain": 8.0,
    "crowding": 32.0,
    "rating_gain": 7.0,
    "rating_prior": 0.4,
    "best_match_gain": 7.0,
}


def with_old_constants(params: Params) -> Params:
    """Before format 5, the constants of the default score were in the code and not among the parameters."""
    if "owners" not in params or "constants" in params:
        return params
    return params | {"constants": {name: np.array(x, np.float32) for name, x in _CONSTANTS_BEFORE_FORMAT_5.items()}}


def upgrade_settings(stored: Mapping[str, Any], version: int) -> dict[str, Any]:
    """Every setting of a saved model or run, by dotted name. One that is newer takes the value that it ran with."""
    if version == 5:
        return {**DEFAULTS, **stored}
    if version == 4:
        retired = any(map(stored.get, MARKS))  # Format 4 also holds models that were saved again, with their marks.
        return {**DEFAULTS, **stored, "model.additive": stored["model.score"] == "nearest" and not retired}
    first = "windows.rules" not in stored
    settings = {**DEFAULTS, **(_BEFORE_THEY_WERE_SETTINGS if first else {}), **stored}
    extra, peaks = settings.pop("model.extra_cutoff", 0.0), settings["model.means"] == "peaks"
    if extra and peaks and settings["model.ramp"] + settings["model.max_width"] <= 1:
        settings["model.cutoff"] = min(settings["model.cutoff"] + extra, 0.99)
    epochs = settings.pop("train.transformer_epochs", _EPOCHS_OF_A_TRANSFORMER * first)
    if settings["encoder.kind"] != "light":
        settings["train.epochs"] = settings["train.epochs"] or epochs
    if settings["model.score"] == "nearest" and not (
        peaks and settings["model.signed"] and settings["model.head"] == "linear"
    ):
        settings["model.score"] = "matches"
    settings["model.residual"] = settings["model.score"] == "nearest"
    settings["encoder.light_table"] = settings["encoder.kind"] == "light"
    settings["encoder.lexicon"] = bool(
        settings.get("encoder.lexicon")
        and not settings["encoder.light_table"]
        and settings["model.span_embedding"] == "mean"
    )
    return settings


def upgrade(record: Mapping[str, Any], version: int) -> dict[str, Any]:
    """The `model.json` of an earlier format, as today's would have it."""
    new = {**record, "settings": upgrade_settings(record["settings"], version)}
    # Format 4 grouped the prototypes for summaries, which now find their subjects in the texts.
    new["prototypes"] = [
        {k: x for k, x in one.items() if k not in ("subject", "theme")} for one in record["prototypes"]
    ]
    if version >= 4:
        return new
    new |= {"provenance": (provenance := record.get("provenance", {})), "close_call": 0.0}
    if "student" in record:
        noted = [edit["max_loss"] for edit in provenance["edits"] if edit["kind"] == "speed up"]
        new["student"] = {"max_loss": noted[-1], **record["student"]}
    return new


def is_retired(settings: Mapping[str, Any]) -> bool:
    """Whether these settings name a recipe that is no longer trained."""
    return settings["model.score"] == "matches" or any(map(settings.get, MARKS))


def with_old_parts(extensions: Extensions, settings: Mapping[str, Any]) -> Extensions:
    """`extensions`, and whichever of the retired parts these settings need."""
    needed = {
        "encoders:LexicalNetwork": settings.get("encoder.lexicon"),
        "networks:MatchesNetwork": settings["model.score"] == "matches",
        "networks:ResidualNetwork": settings.get("model.residual"),
        "networks:AdditiveNetwork": settings.get("model.additive"),
    }
    bases = tuple(f"{__package__}.{name}" for name, wanted in needed.items() if wanted)
    return dataclasses.replace(extensions, bases=bases)


def _with_old_encoder(model: Model, folder: Folder) -> Model:
    if LIGHT_WORDS in folder:
        from protolens_jax.legacy.encoders import LightEncoder

        encoder = LightEncoder(Vocabulary(folder.json(LIGHT_WORDS)), folder.tensors(ENCODER))
        return dataclasses.replace(model, encoder=encoder)
    if LEXICON in folder:
        from protolens_jax.encoders.building import encoder_of
        from protolens_jax.legacy.encoders import LexicalEncoder, Lexicon

        return dataclasses.replace(model, encoder=LexicalEncoder(encoder_of(model), Lexicon(**folder.tensors(LEXICON))))
    return model


def as_trained(model: Model, folder: Folder) -> Model:
    """Give a model that has just been read whatever retired parts it was trained with."""
    extensions, params = with_old_parts(model.extensions, model.settings), with_old_constants(model.params)
    model = dataclasses.replace(model, extensions=extensions, params=params)
    if model.provenance.validation_outputs is None and (model.provenance.scores is None or ENCODER not in folder):
        # Format 3 kept the scores of the model that this one came from.
        model = dataclasses.replace(model, provenance=model.provenance.without_validation_scores())
    return _with_old_encoder(model, folder)


def chose_dtype_on_loading(description: Mapping[str, Any]) -> bool:
    """Before format 4, a model stored `auto`, read no close call again, and took int8 wherever that was fastest."""
    return not description["close_call"]


def is_retired_setting(name: str, value: Any) -> bool:
    return name in _RETIRED_SETTINGS or f"{name}={value}" in _RETIRED_SETTINGS


def still_trainable(settings: Mapping[str, Any], model: Model) -> dict[str, Any]:
    """Keep those of a model's `settings` that a new model can be trained with."""
    if model.settings["model.score"] == "matches":
        return {name: x for name, x in settings.items() if name.startswith(("data.", "encoder.name", "train.seed"))}
    unsuited = {"model.match_threshold"} if model.extensions.bases else set()
    return {name: x for name, x in settings.items() if name not in unsuited and not is_retired_setting(name, x)}


def config_for_an_update(model: Model) -> Config:
    """An update moves a model's phrases into today's network, which has its own threshold and epochs.

    It also leaves version 4 of the rules, which cuts as today's does but skips too much as quoted mail.
    """
    config = Config.of(model.settings)
    if config.model.score == "matches" or getattr(model.encoder, "retired", False):
        raise ProtoLensError("This model's recipe is no longer trained, so it cannot be updated. Train a new model.")
    if config.windows.rules == 4:
        config = config.updated({"windows.rules": DEFAULTS["windows.rules"]})
    if not model.extensions.bases:
        return config
    return config.updated({name: DEFAULTS[name] for name in ("model.match_threshold", "train.epochs")})


def logged_phrases(model: Model) -> list[str]:
    """Format 3 wrote the phrases of removed prototypes into its list of edits."""
    return [x["phrase"] for edit in model.provenance.edits for x in edit.get("removed", ()) if "phrase" in x]


def checkpoint_phrases(notes: Mapping[str, Any]) -> list[str]:
    """Read a checkpoint's candidates. Before work folder format 4, they held personal details."""
    return notes["phrases"] if notes.get("masked") else list(map(mask, notes["phrases"]))


def data_options(version: int) -> dict[str, bool]:
    """Give the options of `load_dataset` that reproduce the rows of a work folder in this format."""
    return {"copies_together": version > 1, "all_shards": version < 3, "repaired": version > 5}


def keeps_the_loaded_split(version: int) -> bool:
    """Before format 5, a run took the split of `load_dataset`, and its fingerprint left out a user's source code."""
    return version < 5
