"""Check one setting's name and value."""

import difflib
import math
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

from protolens_jax.config.sections import SETTINGS
from protolens_jax.runtime.errors import ProtoLensError

_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


_A_STUDENT = "`--encoder light` now trains a student, which needs no settings"
RETIRED = {
    "encoder.light_dim": _A_STUDENT,
    "encoder.light_vocabulary": _A_STUDENT,
    "encoder.word_dropout": _A_STUDENT,
    "loss.adversary": _A_STUDENT,
    "encoder.lexicon": "The default model, which is more accurate, takes its place",
    "train.transformer_epochs": "Use train.epochs",
    "loss.drift": "Training no longer moves a window's subject, so leave it out",
    "model.extra_cutoff": "Add it to model.cutoff",
    "model.score=matches": "Use model.score=nearest, or the paper's, model.score=rms",
    "windows.rules=1": "Leave it out for today's rules",
}


def flatten(layer: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in layer.items():
        if hasattr(value, "items"):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _converted(kind: Any, value: Any) -> Any:
    """`value` as `kind`. Text is parsed, since flags arrive as text."""
    if kind is bool:
        return {"true": True, "1": True, "false": False, "0": False}[str(value).lower()]
    accepted = {int: numbers.Integral, float: numbers.Real, str: str}[kind]
    if isinstance(value, bool) or not (isinstance(value, str | accepted) or hasattr(value, "__fspath__")):
        raise TypeError
    return kind(value)


def checked(name: str, value: Any) -> Any:
    """`value` as the type of the setting `name`."""
    for given in RETIRED.keys() & {name, f"{name}={value}"}:
        raise ProtoLensError(f"The setting {given} is retired. {RETIRED[given]}.")
    if name not in SETTINGS:
        same_ending = [known for known in SETTINGS if known.endswith("." + name.rpartition(".")[2])]
        close = same_ending or difflib.get_close_matches(name, SETTINGS, n=1)
        hint = f"Did you mean {' or '.join(close)}?" if close else "`python train.py --help` lists them."
        raise ProtoLensError(f"There is no setting {name!r}. {hint}")
    field = SETTINGS[name]
    kind: Any = type(field.default)
    try:
        value = _converted(kind, value)
    except (KeyError, TypeError, ValueError):
        raise ProtoLensError(f"{name} must be {_TYPE_NAMES[kind]}, not {value!r}.") from None
    among, low, high = (field.metadata[key] for key in ("among", "low", "high"))
    if among and value not in among:
        raise ProtoLensError(f"{name} must be one of {', '.join(among)}, not {value!r}.")
    if kind in (int, float) and not (low <= value <= high and value != math.inf):
        allowed = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ProtoLensError(f"{name} must be {allowed}, not {value}.")
    return value


def is_retired_setting(name: str, value: Any) -> bool:
    return name in RETIRED or f"{name}={value}" in RETIRED
