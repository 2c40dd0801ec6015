"""Keep what JAX compiles in the cache folder, so that a later command starts sooner."""

import contextlib
import os
import sys
from pathlib import Path

from protolens_jax.data.modes import private_folder


def keep_compiled_code(cache_dir: str = "") -> None:
    """Turn on JAX's persistent compilation cache in the cache folder, unless the user has set one up."""
    from protolens_jax.encoders.cache_location import cache_folder

    if os.environ.get("JAX_COMPILATION_CACHE_DIR"):
        return
    try:
        folder = private_folder(cache_folder(cache_dir) / "compiled")
    except OSError:  # A saved model must also work for a user who has nowhere to write.
        return
    settings = {"jax_compilation_cache_dir": str(folder), "jax_persistent_cache_min_compile_time_secs": 0.1}
    for name, value in settings.items():
        if "jax" in sys.modules:
            sys.modules["jax"].config.update(name, value)
        else:  # Most models predict without it, and it reads this if it is imported later.
            os.environ[name.upper()] = str(value)


def drop_compiled(name: str) -> None:
    """Delete a damaged entry of the compilation cache. JAX would compile again each time, and never replace it."""
    import jax

    with contextlib.suppress(OSError):
        for entry in Path(jax.config.values["jax_compilation_cache_dir"]).glob(f"{name}-*"):
            entry.unlink()
