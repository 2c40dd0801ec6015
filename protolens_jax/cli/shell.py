"""How every command meets the shell: one plain message for a fault, and notices on stderr."""

import argparse
import contextlib
import errno
import io
import os
import re
import signal
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from protolens_jax.cli.signals import ending_on_signals
from protolens_jax.permissions import private_folder
from protolens_jax.runtime.errors import ProtoLensError, ProtoLensWarning, StoppedError
from protolens_jax.text.display import visible

_DAMAGED = r"Error reading persistent compilation cache entry for '([\w.-]+)'"


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, without the whole usage, and takes no abbreviated flags."""

    def __init__(self, *args: Any, **options: Any) -> None:
        options |= {"allow_abbrev": False, "formatter_class": argparse.RawDescriptionHelpFormatter}
        super().__init__(*args, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"Error: {visible(message)}. See `{self.prog} --help`.\n")


def say(message: str) -> None:
    print(visible(message), file=sys.stderr)


def keep_compiled_code(cache_dir: str = "") -> None:
    """Turn on JAX's persistent compilation cache in the cache folder, unless the user has set one up."""
    from protolens_jax.encoders.cache import cache_folder

    if not os.environ.get("JAX_COMPILATION_CACHE_DIR"):
        try:
            folder = private_folder(cache_folder(cache_dir) / "compiled")
        except OSError:  # A saved model must also work for a user who has nowhere to write.
            return
        for name, value in {
            "jax_compilation_cache_dir": str(folder),
            "jax_persistent_cache_min_compile_time_secs": 0.1,
        }.items():
            if "jax" in sys.modules:
                sys.modules["jax"].config.update(name, value)
            else:  # Most models predict without it, and it reads this if it is imported later.
                os.environ[name.upper()] = str(value)


def _drop_compiled(name: str) -> None:
    """JAX compiles a function again if its entry is damaged, but never replaces the entry."""
    import jax

    with contextlib.suppress(OSError):
        for entry in Path(jax.config.values["jax_compilation_cache_dir"]).glob(f"{name}-*"):
            entry.unlink()


def guarded(command: Callable[[], None]) -> int:
    """Run `command` and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    with warnings.catch_warnings(), ending_on_signals():
        show_others = warnings.showwarning

        def show(message: Any, category: type[Warning], *rest: Any) -> None:
            if category is ProtoLensWarning:
                say(f"Notice: {message}")
            elif damaged := re.match(_DAMAGED, str(message)):
                _drop_compiled(damaged[1])
            else:
                show_others(message, category, *rest)

        warnings.showwarning = show  # type: ignore[assignment]
        warnings.simplefilter("always", ProtoLensWarning)
        warnings.filterwarnings("always", _DAMAGED)
        try:
            command()
            sys.stdout.flush()
        except BrokenPipeError:  # As when piped into `head`. Python would complain again on its way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (ProtoLensError, OSError) as error:
            full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
            say(f"Error: {'The disk is full. Free some space and run the same command again.' if full else error}")
            return 1
        except StoppedError as stop:
            say(str(stop))
            return 128 + signal.SIGTERM
        except KeyboardInterrupt:
            say("Interrupted.")
            return 128 + signal.SIGINT
    return 0
