"""What `--encoder` and `encoder=` stand for in the settings."""

from collections.abc import Mapping
from typing import Any


def is_light(settings: Mapping[str, Any]) -> bool:
    return bool(settings.get("encoder.kind") == "light")


def encoder_settings(choice: str | None) -> dict[str, str]:
    """The settings that `--encoder` and `encoder=` stand for."""
    if choice is None:
        return {}
    return {"encoder.kind": "light"} if choice.lower() == "light" else {"encoder.name": choice}


def encoder_choice(settings: Mapping[str, Any]) -> str:
    """The `--encoder` that stands for these settings."""
    return "light" if is_light(settings) else str(settings["encoder.name"])


def workdir_suffix(settings: Mapping[str, Any]) -> str:
    """What the light encoder adds to the name of a work folder."""
    return "-light" if is_light(settings) else ""
