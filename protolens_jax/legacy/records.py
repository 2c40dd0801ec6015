"""What the records of earlier formats mean today. This imports no JAX unless a record needs it."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from protolens_jax.config.sections import DEFAULTS
from protolens_jax.encoders.base import LEXICON, LIGHT_WORDS
from protolens_jax.extensions import Extensions
from protolens_jax.legacy.first_rules import FirstRulesCutter
from protolens_jax.runtime.folder import ENCODER, Folder
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.vocabulary import Vocabulary
from protolens_jax.text.windows import Cutter

_BEFORE_THEY_WERE_SETTINGS = {"windows.tight": False, "windows.rules": 1, "model.extra_cutoff": 0.0}
_EPOCHS_OF_A_TRANSFORMER = 6
MARKS = ("encoder.lexicon", "encoder.light_table", "model.residual", "model.additive")
"""Entries among a stored model's settings that name a retired part."""


_CONSTANTS_BEFORE_FORMAT_5 = {
    "class_share": 0.6,
    "mentions_apart": 0.0,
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
    if version == 4:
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
        "lexicon:LexicalNetwork": settings.get("encoder.lexicon"),
        "networks:MatchesNetwork": settings["model.score"] == "matches",
        "spaces:ResidualNetwork": settings.get("model.residual"),
        "spaces:AdditiveNetwork": settings.get("model.additive"),
    }
    bases = tuple(f"{__package__}.{name}" for name, wanted in needed.items() if wanted)
    cutter = FirstRulesCutter if settings["windows.rules"] == 1 else Cutter
    return dataclasses.replace(extensions, cutter_type=cutter, bases=bases)


def with_old_encoder(model: Model, folder: Folder) -> Model:
    if LIGHT_WORDS in folder:
        from protolens_jax.legacy.light import LightEncoder

        return dataclasses.replace(
            model, encoder=LightEncoder(Vocabulary(folder.json(LIGHT_WORDS)), folder.tensors(ENCODER))
        )
    if LEXICON in folder:
        from protolens_jax.encoders.building import encoder_of
        from protolens_jax.legacy.lexicon import LexicalEncoder, Lexicon

        return dataclasses.replace(model, encoder=LexicalEncoder(encoder_of(model), Lexicon(**folder.tensors(LEXICON))))
    return model
