"""Check one setting's name and value."""

import difflib
import math
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

from protolens_jax.config.settings import SETTINGS
from protolens_jax.runtime.errors import ProtoLensError

_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def flatten(layer: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in layer.items():
        if hasattr(value, "items"):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _convert(kind: Any, value: Any) -> Any:
    """Convert `value` to `kind`. Text is parsed, since flags arrive as text."""
    if kind is bool:
        return {"true": True, "1": True, "false": False, "0": False}[str(value).lower()]
    accepted = {int: numbers.Integral, float: numbers.Real, str: str}[kind]
    if isinstance(value, bool) or not (isinstance(value, str | accepted) or hasattr(value, "__fspath__")):
        raise TypeError
    return kind(value)


def _describe_range(low: float, high: float) -> str:
    if high == math.inf:
        return f"at least {low}"
    return str(low) if low == high else f"from {low} to {high}"


def check_setting(name: str, value: Any) -> Any:
    """Convert `value` to the type of the setting `name`, or refuse it."""
    if name not in SETTINGS:
        same_ending = [known for known in SETTINGS if known.endswith("." + name.rpartition(".")[2])]
        close = same_ending or difflib.get_close_matches(name, SETTINGS, n=1)
        hint = f"Did you mean {' or '.join(close)}?" if close else "`python train.py --help` lists them."
        raise ProtoLensError(f"There is no setting {name!r}. {hint}")
    field = SETTINGS[name]
    kind: Any = type(field.default)
    try:
        value = _convert(kind, value)
    except (KeyError, TypeError, ValueError):
        raise ProtoLensError(f"{name} must be {_TYPE_NAMES[kind]}, not {value!r}.") from None
    among, low, high = (field.metadata[key] for key in ("among", "low", "high"))
    if among and value not in among:
        raise ProtoLensError(f"{name} must be one of {', '.join(among)}, not {value!r}.")
    if kind in (int, float) and not (low <= value <= high and value != math.inf):
        raise ProtoLensError(f"{name} must be {_describe_range(low, high)}, not {value}.")
    return value
