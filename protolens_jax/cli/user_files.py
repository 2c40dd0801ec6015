"""Python files that the user names: a preset, or the extensions of a model."""

import runpy
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from protolens_jax.runtime.errors import ProtoLensError, first_line


class Preset(NamedTuple):
    """A preset's `settings`, and any `recipe` that was named after it. `names` are all that its file defines."""

    name: str
    settings: Mapping[str, Any]
    recipe: str | None
    names: Mapping[str, Any]


def run_file(file: str | Path, what: str) -> dict[str, Any]:
    """The names that `file` defines. It can import the modules that lie beside it, as a script can."""
    if not Path(file).is_file():
        hint = " The presets are in configs/." if what == "config file" else ""
        raise ProtoLensError(f"There is no {what} {file}.{hint}")
    sys.path.append(str(Path(file).resolve().parent))
    try:
        return runpy.run_path(str(file))
    except Exception as error:  # The file is the user's own code.
        raise ProtoLensError(f"{file} could not be run ({type(error).__name__}: {first_line(error)}).") from error


def read_preset(choice: str) -> Preset:
    """Read the preset that `FILE` or `FILE:RECIPE` names."""
    file = choice
    recipe = ""
    if ".py:" in choice:
        file, _, recipe = choice.rpartition(":")
    names = run_file(file, "config file")
    try:
        settings = dict(names["get_config"]().items())
    except Exception as error:
        raise ProtoLensError(
            f"{file} must define get_config() to return a dict ({type(error).__name__}: {first_line(error)})."
        ) from error
    stem = Path(file).stem
    return Preset(f"{stem}-{recipe}" if recipe else stem, settings, recipe or None, names)
