"""How every command meets the shell: one plain message for a fault, and notices on stderr."""

import argparse
import errno
import gc
import io
import os
import re
import signal
import sys
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

from protolens_jax.cli.compiled_code import drop_compiled
from protolens_jax.cli.signals import ending_on_signals
from protolens_jax.data.workers import allowing_processes
from protolens_jax.runtime.errors import ProtoLensError, ProtoLensWarning, StoppedError
from protolens_jax.runtime.visible import visible

_DAMAGED = r"Error reading persistent compilation cache entry for '([\w.-]+)'"
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
"""Importing and tracing make millions of objects that last. At Python's default, looking among them for garbage takes a
quarter of a command's start."""


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, without the whole usage, and takes no abbreviated flags."""

    def __init__(self, *args: Any, **options: Any) -> None:
        options |= {"allow_abbrev": False, "formatter_class": argparse.RawDescriptionHelpFormatter}
        super().__init__(*args, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"Error: {visible(message)}. See `{self.prog} --help`.\n")


def say(message: str) -> None:
    print(visible(message), file=sys.stderr)


def run_command(command: Callable[[], None]) -> int:
    """Run `command` and return the exit status."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    with warnings.catch_warnings(), ending_on_signals(), allowing_processes():
        show_others = warnings.showwarning

        def show(message: Any, category: type[Warning], *rest: Any) -> None:
            if category is ProtoLensWarning:
                say(f"Notice: {message}")
            elif damaged := re.match(_DAMAGED, str(message)):
                drop_compiled(damaged[1])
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
