"""The flags `--out` and `--format`, for the commands that can write text, JSON or a page."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from pathlib import Path

from protolens_jax.cli.shell import Parser
from protolens_jax.data.files import is_stream
from protolens_jax.runtime.errors import ProtoLensError

FORMATS = {".txt": "text", ".jsonl": "jsonl", ".html": "html", ".htm": "html"}


def add_output(parser: Parser, endings: str, formats: list[str]) -> None:
    parser.add_argument("--out", type=Path, metavar="FILE", help=f"a {endings} file (default: stdout)")
    parser.add_argument("--format", choices=formats, help="default: by the ending of --out, or text")


def choose_format(arguments: argparse.Namespace, formats: Mapping[str, str] = FORMATS) -> str:
    if arguments.format or arguments.out is None:
        return arguments.format or "text"
    ending = arguments.out.suffix.lower()
    if ending in formats:
        return formats[ending]
    if is_stream(arguments.out):
        return "text"
    raise ProtoLensError(f"Cannot tell what to write to {arguments.out}. End its name in one of {', '.join(formats)}.")
