"""The flags that several commands share."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from protolens_jax.cli.shell import Parser
from protolens_jax.config.settings import SETTINGS

INPUT = "CSV, TSV, JSON, JSON Lines, Parquet, xlsx, txt, a folder of classes, or - for stdin"


def examples_text(examples: Sequence[str]) -> str:
    return "examples:\n" + "\n".join(f"  protolens {example}" for example in examples)


def add_command(
    commands: Any, name: str, run: Callable[[argparse.Namespace], None], summary: str, examples: Sequence[str]
) -> Parser:
    """Declare a command, which calls `run` with its parsed flags."""
    parser: Parser = commands.add_parser(name, help=summary, description=summary, epilog=examples_text(examples))
    parser.set_defaults(run=run)
    return parser


def add_model(parser: Parser, *, optional: bool = False) -> None:
    parser.add_argument("model", type=Path, nargs="?" if optional else None, help="the folder of a saved model")
    parser.add_argument(
        "--dtype",
        choices=SETTINGS["encoder.dtype"].metadata["among"],
        help="the transformer's precision (default: the model's encoder.dtype)",
    )
    add_extensions(parser)


def add_table_target(parser: Parser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="CSV, TSV, JSON Lines, Parquet or xlsx, by its ending (default: CSV on stdout)",
    )


def add_model_target(parser: Parser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the new model")
    parser.add_argument("--overwrite", action="store_true", help="replace a model that is there already")


def add_extensions(parser: Parser) -> None:
    parser.add_argument(
        "--extensions", type=Path, action="append", default=[], metavar="FILE",
        help="a Python file whose get_extensions() gives the model's own encoder, network, similarity or head",
    )  # fmt: skip


def add_columns(parser: Parser) -> None:
    parser.add_argument(
        "--text-column", action="append", default=[], metavar="NAME",
        help="column of the texts (default: found by name, or by its prose); repeat it to join several",
    )  # fmt: skip
    parser.add_argument(
        "--label-column", default="", metavar="NAME", help="column of the labels (default: found by name)"
    )
    parser.add_argument(
        "--label-separator",
        default="",
        metavar="TEXT",
        help="what divides a cell into several labels, such as , or `none`",
    )
    parser.add_argument("--na-labels", choices=["missing", "class"], help="what a label such as NA or None is")
    parser.add_argument("--quotes", choices=["csv", "text"], help="whether quotation marks enclose cells, or are text")
    parser.add_argument(
        "--no-header", action="store_true", help="the first row is data; give columns by number, from 1"
    )
    parser.add_argument(
        "--encoding", default="", metavar="NAME", help="of a text file, such as cp1252 (default: utf-8)"
    )
    parser.add_argument("--sheet", default="", metavar="NAME", help="of a workbook (default: the one with the texts)")
