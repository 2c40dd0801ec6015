"""The `protolens` command: parse the flags, and run the command that they name."""

import argparse
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from protolens_jax import __version__
from protolens_jax.cli.auditing import add_audit
from protolens_jax.cli.describing import add_info
from protolens_jax.cli.editing import add_edit
from protolens_jax.cli.explaining import add_explain
from protolens_jax.cli.flags import examples_text
from protolens_jax.cli.listing import add_prototypes
from protolens_jax.cli.packaging import add_package
from protolens_jax.cli.predicting import add_predict
from protolens_jax.cli.scoring import add_evaluate
from protolens_jax.cli.serving import add_serve
from protolens_jax.cli.shell import Parser, run_command
from protolens_jax.cli.speeding_up import add_speed_up
from protolens_jax.cli.suggesting import add_suggest
from protolens_jax.cli.summarising import add_summarise
from protolens_jax.cli.training import add_train
from protolens_jax.data.modes import mode_bits_to_clear, restrict_stdout, restricted_modes

_COMMANDS = (
    add_summarise,
    add_train,
    add_audit,
    add_suggest,
    add_evaluate,
    add_predict,
    add_explain,
    add_prototypes,
    add_info,
    add_edit,
    add_speed_up,
    add_package,
    add_serve,
)
_EXAMPLES = [
    "summary reviews.csv --out summary.html",
    "train reviews.csv --out model",
    "predict model new.csv",
    'explain model --text "The room was filthy."',
]
_READ = ("data", "test", "source", "rationales", "model", "earlier", "unlabelled", "descriptions", "subjects")
"""The arguments that name an input."""


def _input_paths(arguments: argparse.Namespace) -> list[Path]:
    """List the files and folders that a command reads. Stdin is "-"."""
    paths = []
    for flag in _READ:
        value = getattr(arguments, flag, None)
        for name in value if isinstance(value, list) else [value]:
            if name and (str(name) == "-" or os.path.exists(name)):
                paths.append(Path(name))
    return paths


def dispatch(run: Callable[[argparse.Namespace], None], arguments: argparse.Namespace) -> None:
    """Run a command. What it writes is no more open to other users than what it reads."""
    inputs = _input_paths(arguments)
    out = getattr(arguments, "out", None)
    report = getattr(arguments, "report", None)
    outputs = [path for path in (out, report) if path] or [None]
    bits_to_clear = 0
    for output in outputs:
        bits_to_clear |= mode_bits_to_clear(inputs, output)
    with restricted_modes(bits_to_clear):
        if not out:
            restrict_stdout()
        run(arguments)


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(
        "protolens",
        description="A text classifier whose reasons can be read and checked.",
        epilog=examples_text(_EXAMPLES),
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for add in _COMMANDS:
        add(commands)
    arguments, rest = parser.parse_known_args(argv)
    # argparse gives up on an optional positional argument once it has seen a flag.
    while rest and (rest[0] == "-" or not rest[0].startswith("-")):
        if arguments.command == "train":
            arguments.data = [*arguments.data, Path(rest.pop(0))]
        elif arguments.command == "summary" and arguments.model is None:
            arguments.model = arguments.data
            arguments.data = Path(rest.pop(0))
        elif arguments.command == "explain" and arguments.source is None:
            arguments.source = rest.pop(0)
        else:
            break
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return run_command(lambda: dispatch(arguments.run, arguments))
