"""Where the cache lies, and private folders within it."""

import errno
import os
from pathlib import Path

from protolens_jax.data.files import check_local
from protolens_jax.data.modes import private_folder
from protolens_jax.runtime.errors import ProtoLensError


def cache_folder(chosen: str = "") -> Path:
    """Give the cache's folder: `chosen`, or else $PROTOLENS_CACHE, or else `protolens` in the user's cache folder."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "protolens"
    folder = chosen or os.environ.get("PROTOLENS_CACHE") or default
    check_local(folder)
    return Path(folder).expanduser()


def writable_folder(root: Path, *names: str) -> Path:
    """Make a private folder within the cache at `root`, or say what to do if the cache cannot be written."""
    folder = root
    try:
        for name in names:
            folder = private_folder(folder / name)
        if not all(os.access(path, os.W_OK) for path in (folder, *folder.iterdir())):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    except OSError as error:
        raise ProtoLensError(
            f"Cannot write to the cache in {root} ({error.strerror}). Make it writable, or name another folder in "
            "the environment variable PROTOLENS_CACHE."
        ) from error
    return folder
