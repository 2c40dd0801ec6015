"""Settings that a release had and this version lacks, and what older records mean by leaving a setting out."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from protolens_jax.config.recipes import transformer_epochs
from protolens_jax.config.sections import DEFAULTS, ModelConfig, setting


class OldName(NamedTuple):
    """`translate(value, settings)` gives today's settings that say the same, beside the other `settings`."""

    field: Any
    translate: Callable[[Any, Mapping[str, Any]], dict[str, Any]]


def _extra_cutoff(extra: float, settings: Mapping[str, Any]) -> dict[str, Any]:
    shape = {name: settings[f"model.{name}"] for name in ("cutoff", "means", "ramp", "max_width")}
    return {"model.cutoff": ModelConfig(**shape, extra_cutoff=extra).cutoff}


OLD_NAMES = {
    "train.transformer_epochs": OldName(setting(0, "`train.epochs`, with a transformer"), transformer_epochs),
    "model.extra_cutoff": OldName(
        setting(0.0, "More `model.cutoff`, for spans of one window", high=0.99), _extra_cutoff
    ),
}

_BEFORE_THEY_WERE_SETTINGS = {"windows.tight": False, "windows.rules": 1, "train.transformer_epochs": 6}


def as_it_ran(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Every setting of a saved model or run. One that is newer than the record takes the value that it ran with."""
    return {**DEFAULTS, **({} if "windows.rules" in stored else _BEFORE_THEY_WERE_SETTINGS), **stored}
