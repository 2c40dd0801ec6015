"""Open a model of an earlier format as today's objects. This imports no JAX unless the model needs it."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from protolens_jax.config.settings import DEFAULTS
from protolens_jax.inference.extensions import Extensions
from protolens_jax.legacy import LEXICON, LIGHT_WORDS
from protolens_jax.legacy.cutters import cutter_type_of
from protolens_jax.legacy.settings import is_retired, upgrade_settings
from protolens_jax.runtime.folder import ENCODER, Folder
from protolens_jax.runtime.model import Model, Retraining
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.vocabulary import Vocabulary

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


def upgrade(record: Mapping[str, Any], version: int) -> dict[str, Any]:
    """The `model.json` of an earlier format, as today's would have it."""
    new = {**record, "settings": upgrade_settings(record["settings"], version)}
    # Format 4 grouped the prototypes for summaries, which now find their subjects in the texts.
    new["prototypes"] = [
        {k: x for k, x in one.items() if k not in ("subject", "theme")} for one in record["prototypes"]
    ]
    if version >= 4:
        return new
    provenance = record.get("provenance", {})
    new |= {"provenance": provenance, "close_call": 0.0}
    if "student" in record:
        noted = [edit["max_loss"] for edit in provenance["edits"] if edit["kind"] == "speed up"]
        new["student"] = {"max_loss": noted[-1], **record["student"]}
    return new


def with_old_parts(extensions: Extensions, settings: Mapping[str, Any]) -> Extensions:
    """`extensions`, and whichever of the retired parts these settings need."""
    needed = {
        "lexicon:LexicalNetwork": settings.get("encoder.lexicon"),
        "networks:MatchesNetwork": settings.get("model.matches"),
        "networks:ResidualNetwork": settings.get("model.residual"),
        "networks:AdditiveNetwork": settings.get("model.additive"),
    }
    bases = tuple(f"{__package__}.{name}" for name, wanted in needed.items() if wanted)
    return dataclasses.replace(extensions, bases=bases, cutter_type=cutter_type_of(settings["windows.rules"]))


def _with_old_encoder(model: Model, folder: Folder) -> Model:
    if LIGHT_WORDS in folder:
        from protolens_jax.legacy.light_encoder import LightEncoder

        encoder = LightEncoder(Vocabulary(folder.json(LIGHT_WORDS)), folder.tensors(ENCODER))
        return dataclasses.replace(model, encoder=encoder)
    if LEXICON in folder:
        from protolens_jax.encoders.building import encoder_of
        from protolens_jax.legacy.lexicon import LexicalEncoder, Lexicon

        lexicon = Lexicon(**folder.tensors(LEXICON))
        return dataclasses.replace(model, encoder=LexicalEncoder(encoder_of(model), lexicon))
    return model


def _retraining_of(model: Model) -> Retraining:
    """Say what differs when the model is trained again, which is always with today's network."""
    stored = model.settings
    settings = {}
    if stored["windows.rules"] == 4:  # It cuts as today's rules do, but skips too much as quoted mail.
        settings["windows.rules"] = DEFAULTS["windows.rules"]
    if is_retired(stored):
        settings |= {name: DEFAULTS[name] for name in ("model.match_threshold", "train.epochs")}
    if stored.get("model.matches"):  # Its other settings suit no network of today's.
        kept = ("data.", "encoder.name", "encoder.kind", "train.seed")
        settings |= {name: value for name, value in DEFAULTS.items() if not name.startswith(kept)}

    refusal = None
    if any(stored.get(mark) for mark in ("model.matches", "encoder.lexicon", "encoder.light_table")):
        refusal = "This model's recipe is no longer trained, so it cannot be updated. Train a new model."

    # Format 3 wrote the phrases of removed prototypes into its list of edits.
    removed = [entry for edit in model.provenance.edits for entry in edit.get("removed", ())]
    return Retraining(settings, refusal, tuple(entry["phrase"] for entry in removed if "phrase" in entry))


def as_trained(model: Model, folder: Folder) -> Model:
    """Give a model that has just been read whatever retired parts it was trained with."""
    provenance = model.provenance
    if provenance.validation_outputs is None and (provenance.scores is None or ENCODER not in folder):
        # Format 3 kept the scores of the model that this one came from.
        provenance = provenance.without_validation_scores()
    model = dataclasses.replace(
        model,
        extensions=with_old_parts(model.extensions, model.settings),
        params=with_old_constants(model.params),
        provenance=provenance,
        retraining=_retraining_of(model),
    )
    return _with_old_encoder(model, folder)


def chose_dtype_on_loading(description: Mapping[str, Any]) -> bool:
    """Before format 4, a model stored `auto`, read no close call again, and took int8 wherever that was fastest."""
    return not description["close_call"]
