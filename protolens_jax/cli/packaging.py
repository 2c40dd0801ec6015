"""`protolens package`."""

import argparse

from protolens_jax.cli.shell import say
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.storage import load_model, needs_code
from protolens_jax.wheel import NEEDS_JAX, wheel_path, write_wheel


def package(arguments: argparse.Namespace) -> None:
    path = wheel_path(arguments.out, arguments.name, arguments.version)
    if needs_code(arguments.model):
        raise ProtoLensError(NEEDS_JAX)
    write_wheel(load_model(arguments.model, dtype=arguments.dtype), path)
    print(path)
    say(f"{path.stat().st_size / 1e6:.1f} MB. Once it is installed: import {arguments.name}; {arguments.name}.load()")
