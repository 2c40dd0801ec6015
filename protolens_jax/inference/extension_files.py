"""The parts that a user's Python files supply, through `get_extensions()`."""

from collections.abc import Mapping, Sequence
from typing import Any

from protolens_jax.inference.extensions import ROLES, Extensions
from protolens_jax.runtime.errors import ProtoLensError, first_line, listing


def extensions_in(namespace: Mapping[str, Any], file: object) -> Extensions:
    """What `get_extensions()` gives, among the names that a user's Python `file` defines."""
    known = list(ROLES)
    try:
        parts = dict(namespace["get_extensions"]())
    except Exception as error:  # The file is the user's own code.
        raise ProtoLensError(
            f"{file} must define get_extensions() to return a dict ({type(error).__name__}: {first_line(error)})."
        ) from error
    if unknown := [name for name in parts if name not in known]:
        raise ProtoLensError(f"get_extensions() in {file} gives {listing(unknown)}. It may give {listing(known)}.")
    return Extensions(**parts)


def combine_extensions(files: Sequence[Extensions], wanted: Mapping[str, str] | None = None) -> Extensions:
    """Combine the parts of several files. With `wanted`, take only the parts that it names."""
    parts: dict[str, Any] = {}
    for role in ROLES if wanted is None else wanted:
        given = [file for file in files if getattr(file, role) is not None]
        if len(given) > 1 and wanted is not None:
            given = [file for file in given if file.names(training=True)[role] == wanted[role]]
        if len(given) > 1:
            raise ProtoLensError(f"More than one --extensions file gives the {role}. Keep one.")
        parts[role] = getattr(given[0], role) if given else None
    return Extensions(**parts)
