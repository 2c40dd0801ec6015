"""`protolens package`: write a model as a wheel."""

import argparse
from pathlib import Path
from typing import Any

from protolens_jax.cli.flags import add_command, add_model
from protolens_jax.cli.shell import say
from protolens_jax.runtime.errors import ProtoLensError


def add_package(commands: Any) -> None:
    parser = add_command(
        commands,
        "package",
        package,
        "Write a model as one wheel, which needs no JAX.",
        ["package fast --name review_model --out dist"],
    )
    add_model(parser)
    parser.add_argument("--name", required=True, help="of the package, as `import` takes it")
    parser.add_argument("--version", default="1.0", help="of the package (default: 1.0)")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the wheel")


def package(arguments: argparse.Namespace) -> None:
    from protolens_jax.storage.models import load_model, needs_code
    from protolens_jax.storage.wheel import NEEDS_JAX, wheel_path, write_wheel

    path = wheel_path(arguments.out, arguments.name, arguments.version)
    if needs_code(arguments.model):
        raise ProtoLensError(NEEDS_JAX)
    write_wheel(load_model(arguments.model, dtype=arguments.dtype), path)
    print(path)
    say(f"{path.stat().st_size / 1e6:.1f} MB. Once it is installed: import {arguments.name}; {arguments.name}.load()")
