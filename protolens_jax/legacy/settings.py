"""What the settings of earlier formats mean today."""

from collections.abc import Mapping
from typing import Any

from protolens_jax.config.settings import DEFAULTS

_BEFORE_THEY_WERE_SETTINGS = {"windows.tight": False, "windows.rules": 1, "model.extra_cutoff": 0.0}
_EPOCHS_OF_A_TRANSFORMER = 6
_RETIRED_SETTINGS = (
    "encoder.light_dim", "encoder.light_vocabulary", "encoder.word_dropout", "encoder.lexicon", "loss.adversary",
    "loss.drift", "train.transformer_epochs", "model.extra_cutoff", "model.score=matches", "windows.rules",
    "encoder.max_cache_gb", "encoder.rematerialise", "align.sample",
)  # fmt: skip
MARKS = ("encoder.lexicon", "encoder.light_table", "model.residual", "model.additive", "model.matches")
"""Entries among a stored model's settings that name a retired part."""


def _upgrade_formats_1_to_3(stored: Mapping[str, Any]) -> dict[str, Any]:
    is_first_format = "windows.rules" not in stored
    settings = {**DEFAULTS, **(_BEFORE_THEY_WERE_SETTINGS if is_first_format else {}), **stored}
    has_peaks = settings["model.means"] == "peaks"
    is_light = settings["encoder.kind"] == "light"

    extra_cutoff = settings.pop("model.extra_cutoff", 0.0)
    if extra_cutoff and has_peaks and settings["model.ramp"] + settings["model.max_width"] <= 1:
        settings["model.cutoff"] = min(settings["model.cutoff"] + extra_cutoff, 0.99)
    epochs = settings.pop("train.transformer_epochs", _EPOCHS_OF_A_TRANSFORMER if is_first_format else 0)
    if not is_light:
        settings["train.epochs"] = settings["train.epochs"] or epochs

    could_compete = has_peaks and settings["model.signed"] and settings["model.head"] == "linear"
    if settings["model.score"] == "nearest" and not could_compete:
        settings["model.score"] = "matches"
    settings["model.residual"] = settings["model.score"] == "nearest"
    settings["encoder.light_table"] = is_light
    could_have_a_lexicon = not is_light and settings["model.span_embedding"] == "mean"
    settings["encoder.lexicon"] = bool(settings.get("encoder.lexicon")) and could_have_a_lexicon
    return settings


def upgrade_settings(stored: Mapping[str, Any], version: int) -> dict[str, Any]:
    """Every setting of a saved model or run, by dotted name. One that is newer takes the value that it ran with."""
    settings = _upgrade_formats_1_to_3(stored) if version <= 3 else {**DEFAULTS, **stored}
    if version == 4:  # It also holds models that were saved again, with their marks.
        settings["model.additive"] = stored["model.score"] == "nearest" and not is_retired(stored)
    if settings["model.score"] == "matches":  # That score is a change to the paper's network.
        settings |= {"model.score": "rms", "model.matches": True}
    return settings


def is_retired(settings: Mapping[str, Any]) -> bool:
    """Whether these settings name a recipe that is no longer trained."""
    return any(settings.get(mark) for mark in MARKS)


def is_retired_setting(name: str, value: Any) -> bool:
    return name in _RETIRED_SETTINGS or f"{name}={value}" in _RETIRED_SETTINGS
