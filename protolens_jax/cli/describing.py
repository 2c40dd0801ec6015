"""`protolens info`: what a model was trained on, and how well it scores."""

from __future__ import annotations

import argparse
import json
from typing import Any

from protolens_jax.cli.flags import add_command, add_model


def add_info(commands: Any) -> None:
    parser = add_command(
        commands, "info", info, "Show a model's scores, data, date, version and edits.", ["info model"]
    )
    add_model(parser)
    parser.add_argument("--json", action="store_true", help="write JSON")


def info(arguments: argparse.Namespace) -> None:
    from protolens_jax.cli import inputs
    from protolens_jax.report.model_text import info_text

    found = inputs.open_model(arguments).info()
    print(json.dumps(found, indent=1) if arguments.json else info_text(found))
