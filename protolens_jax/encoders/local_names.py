"""Name an encoder's local folder without giving its path away, since a model is made to be handed on."""

import contextlib
import hashlib
import os
from pathlib import Path

from protolens_jax.data.modes import private_folder
from protolens_jax.encoders.cache_location import cache_folder

LOCAL = "folder:"


def _record_of(stored: str) -> Path:
    return cache_folder() / "folders" / Path(stored.removeprefix(LOCAL)).name


def hide_path(name: str) -> str:
    """Name an encoder for a model's files. A folder's path is noted in the cache instead."""
    folder = Path(name).expanduser()
    if not folder.is_dir() and not folder.is_absolute():
        return name
    folder = folder.resolve()
    stored = f"{LOCAL}{folder.name}#{hashlib.sha256(os.fsencode(folder)).hexdigest()[:4]}"
    with contextlib.suppress(OSError):  # Only training the model again needs it.
        private_folder(_record_of(stored).parent)
        _record_of(stored).write_bytes(os.fsencode(folder))
    return stored


def restore_path(stored: str) -> str:
    """The folder that `hide_path` named, if that was on this machine."""
    known = stored.startswith(LOCAL) and _record_of(stored).is_file()
    return os.fsdecode(_record_of(stored).read_bytes()) if known else stored
