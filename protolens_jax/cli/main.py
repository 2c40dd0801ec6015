"""The flags of the `protolens` command. The work is imported only once they are parsed."""

import argparse
import functools
import importlib
import operator
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from protolens_jax import __version__
from protolens_jax.cli.shell import Parser, guarded
from protolens_jax.config import MIN_USAGE, SETTINGS
from protolens_jax.permissions import bits_to_close, close_stdout, closing

_TABLE = "CSV, TSV, JSON Lines, Parquet or xlsx"
_INPUT = "CSV, TSV, JSON, JSON Lines, Parquet, xlsx, txt, a folder of classes, or - for stdin"
_READ = ("data", "test", "source", "rationales", "model", "earlier", "unlabelled", "descriptions", "subjects")
"""The arguments that name an input."""
_EXAMPLES = {
    "": ["train reviews.csv --out model", "predict model new.csv", 'explain model --text "The room was filthy."'],
    "train": [
        "train reviews.csv --out model",
        "train reviews.xlsx --out model --encoder light --text-column Comment --label-column Mood",
        "train reviews.csv --out model --set windows.length=8 --set windows.stride=4",
        "train tickets.csv --out model --label-separator ,",
        "train reviews.csv --rating --out model",
        "train few.csv --unlabelled more.csv --descriptions classes.csv --out model",
        "train all_months.csv --from model --out model-2",
    ],
    "suggest": ["suggest model more.csv -n 20 --out next.xlsx"],
    "summary": [
        "summary reviews.csv --by month --out summary.html",
        "summary reviews.csv --subjects subjects.csv --out summary.xlsx",
        "summary model new.csv --by shop --out summary.html",
    ],
    "package": ["package fast --name review_model --out dist"],
    "audit": ["audit reviews.csv --out doubtful.csv"],
    "speed-up": [
        "speed-up model --data reviews.csv --out fast",
        "speed-up model --data reviews.csv --out tiny --max-loss none",
    ],
    "serve": ["serve model", "serve model --host 0.0.0.0 --port 8080"],
    "info": ["info model"],
    "edit weight": ["edit weight model 3 2.5 --out edited"],
    "eval": [
        "eval model test.csv",
        "eval model test.csv --json --report report.html",
        "eval model test.csv --faithfulness --rationales marked.csv",
    ],
    "predict": [
        "predict model new.csv > predictions.csv",
        "predict model new.xlsx --out predictions.xlsx",
        "predict model new.csv --review --accuracy 0.98 --reasons 2",
    ],
    "explain": [
        'explain model --text "The room was filthy."',
        "explain model new.csv --out explanations.jsonl --compact",
        "explain model new.csv --out reasons.xlsx",
        "explain model test.csv --limit 200 --out explanations.html",
    ],
    "prototypes": ["prototypes model", "prototypes model --out prototypes.html"],
    "edit": ["edit remove model 3 17 --data reviews.csv --out edited", "edit add --help"],
    "edit name": ['edit name model 3 "Dirty rooms" --out edited'],
    "edit remove": ["edit remove model 3 17 --data reviews.csv --out edited"],
    "edit add": ['edit add model "found bed bugs" negative --data reviews.csv --out edited'],
    "edit prune": ["edit prune model --data reviews.csv --test test.csv --out edited"],
    "edit ignore": [
        "edit ignore model --data reviews.csv --out edited",
        'edit ignore model "Sent from my phone" --data reviews.csv --out edited',
    ],
    "edit refit": ["edit refit model --data corrected.csv --out edited"],
}


def _examples(name: str) -> str:
    return "examples:\n" + "\n".join(f"  protolens {example}" for example in _EXAMPLES[name])


def _command(commands: Any, name: str, handler: str, summary: str, *, model: bool | str = True) -> Parser:
    """With a `model` of "?", the command works without one too."""
    parser: Parser = commands.add_parser(name.split()[-1], help=summary, description=summary, epilog=_examples(name))
    parser.set_defaults(handler=handler)
    if model:
        parser.add_argument(
            "model", type=Path, nargs=None if model is True else "?", help="the folder of a saved model"
        )
        parser.add_argument(
            "--dtype", choices=SETTINGS["encoder.dtype"].metadata["among"],
            help="the transformer's precision (default: the model's encoder.dtype)",
        )  # fmt: skip
        add_extensions(parser)
    return parser


def add_extensions(parser: Parser) -> None:
    parser.add_argument(
        "--extensions", type=Path, action="append", default=[], metavar="FILE",
        help="a Python file whose get_extensions() gives the model's own encoder, network, similarity or head",
    )  # fmt: skip


def add_columns(parser: Parser) -> None:
    parser.add_argument(
        "--text-column", action="append", default=[], metavar="NAME",
        help="column of the texts (default: found by name); repeat it to join several",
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


def add_faithfulness(parser: Parser) -> None:
    group = parser.add_argument_group("measuring the explanations")
    group.add_argument(
        "--faithfulness", action="store_true", help="delete and keep the listed reasons, and random spans"
    )
    group.add_argument(
        "--lime", type=int, nargs="?", const=500, default=0, metavar="N",
        help="--faithfulness, and beside it LIME with N samples for each text (default: 500)",
    )  # fmt: skip
    group.add_argument("--sample", type=int, default=200, metavar="N", help="rows for these (default: 200; 0 is all)")
    group.add_argument(
        "--rationales", type=Path, metavar="FILE", help="a table of texts and the phrases marked in them"
    )
    group.add_argument("--rationale-column", default="", metavar="NAME", help="its column of phrases")


def _add_model_target(parser: Parser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the new model")
    parser.add_argument("--overwrite", action="store_true", help="replace a model that is there already")


def _add_training(commands: Any) -> None:
    train = _command(commands, "train", "training.train", "Train a model on a labelled table.", model=False)
    _add_model_target(train)
    train.add_argument(
        "--from", dest="earlier", type=Path, metavar="MODEL", help="train this model further, and keep its edits"
    )
    audit = _command(commands, "audit", "training.audit", "Rank the rows whose label is probably wrong.", model=False)
    audit.add_argument("--out", type=Path, metavar="FILE", help=f"{_TABLE}, by its ending (default: CSV on stdout)")
    train.add_argument("data", type=Path, nargs="*", help=f"one or more tables with texts and labels: {_INPUT}")
    train.add_argument("--unlabelled", type=Path, metavar="FILE", help="more texts, whose labels it may guess")
    train.add_argument(
        "--descriptions", type=Path, metavar="FILE", help="a table with a label and a description in each row"
    )
    train.add_argument("--rating", action="store_true", help="the labels are numbers on a scale, such as stars")
    audit.add_argument("data", type=Path, help=f"a table with texts and labels: {_INPUT}")
    for parser in (train, audit):
        _add_training_options(parser)

    suggest = _command(commands, "suggest", "training.suggest", "Pick the rows that are most worth labelling next.")
    suggest.add_argument("data", type=Path, help=f"a table with texts: {_INPUT}")
    suggest.add_argument("-n", type=int, default=20, help="how many (default: 20)")
    suggest.add_argument("--out", type=Path, metavar="FILE", help=f"{_TABLE}, by its ending (default: CSV on stdout)")
    add_columns(suggest)


def _add_training_options(train: Parser) -> None:
    add_extensions(train)
    add_columns(train)
    train.add_argument(
        "--encoder",
        metavar="NAME",
        help="`light`, or a transformer's hub name or folder (default: chosen by the texts' language)",
    )
    train.add_argument("--recipe", choices=["default", "paper"], help="`paper` trains the model as the paper gives it")
    train.add_argument("--prototypes", metavar="K", help="number of prototypes (default: chosen from the data)")
    train.add_argument("--epochs", metavar="N", help="passes over the data")
    train.add_argument(
        "--class-weight", choices=["none", "balanced"], help="`balanced` makes rare classes count as much"
    )
    train.add_argument("--seed", metavar="N", help="the random seed (default: 0)")
    train.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="any setting in docs/configuration.md"
    )


def _add_scoring(commands: Any) -> None:
    evaluate = _command(commands, "eval", "scoring.evaluate", "Score a model on a labelled table.")
    evaluate.add_argument("data", type=Path, help=f"a table with texts and labels: {_INPUT}")
    evaluate.add_argument("--json", action="store_true", help="write JSON instead of a table")
    evaluate.add_argument("--report", type=Path, metavar="FILE", help="also write an HTML report")
    evaluate.add_argument("--out", type=Path, metavar="FILE", help="write the scores here instead of to stdout")
    add_columns(evaluate)
    add_faithfulness(evaluate)

    predict = _command(
        commands, "predict", "predicting.predict", "Add a predicted label and probabilities to each row."
    )
    predict.add_argument("data", type=Path, help=f"a table with texts: {_INPUT}")
    predict.add_argument("--out", type=Path, metavar="FILE", help=f"{_TABLE}, by its ending (default: CSV on stdout)")
    predict.add_argument(
        "--verbatim", action="store_true", help="in CSV and TSV, put no ' before text that looks like a formula"
    )
    predict.add_argument("--review", action="store_true", help="add confidence, familiarity and needs_review")
    predict.add_argument(
        "--accuracy", type=float, metavar="SHARE", help="--review, so that the other rows reach this, such as 0.98"
    )
    predict.add_argument("--reasons", type=int, default=0, metavar="N", help="add the N strongest reasons")
    add_columns(predict)
    summary = _command(
        commands, "summary", "summarising.summarise", "Say what many texts are about, and what changed.", model="?"
    )
    summary.add_argument("data", type=Path, help=f"a table with texts: {_INPUT}")
    summary.add_argument("--subjects", type=Path, metavar="FILE", help="a table with `subject` and `words`")
    summary.add_argument(
        "--by", metavar="COLUMN", help="of groups or dates; or a period, if there is one column of dates"
    )
    summary.add_argument(
        "--period", choices=["day", "week", "month", "quarter", "year"], help="default: by the dates' range"
    )
    summary.add_argument("--out", type=Path, metavar="FILE", help="an .html, .xlsx or .csv file")
    add_columns(summary)

    info = _command(commands, "info", "scoring.info", "Show a model's scores, data, date, version and edits.")
    info.add_argument("--json", action="store_true", help="write JSON")

    explain = _command(commands, "explain", "explaining.explain", "Show why the model decides as it does.")
    explain.add_argument("source", nargs="?", metavar="FILE_OR_TEXT", help=f"a table ({_INPUT}), or a text")
    explain.add_argument("--text", help="a text, even if it looks like a file name")
    explain.add_argument("--limit", type=int, metavar="N", help="explain only the first N rows")
    explain.add_argument(
        "--key-words",
        action=argparse.BooleanOptionalAction,
        help="find the words that each reason depends on, which takes a few times as long (default: on, but for JSON)",
    )
    explain.add_argument("--compact", action="store_true", help="in JSON, only the reasons and the leading classes")
    add_columns(explain)
    prototypes = _command(commands, "prototypes", "explaining.prototypes", "List a model's prototypes.")
    for parser, tables in ((explain, ["csv"]), (prototypes, [])):
        endings = ".txt, .jsonl, .csv, .xlsx or .html" if tables else ".txt, .jsonl or .html"
        parser.add_argument("--out", type=Path, metavar="FILE", help=f"a {endings} file (default: stdout)")
        parser.add_argument(
            "--format", choices=["text", "jsonl", "html", *tables], help="default: by the ending of --out, or text"
        )


def _add_editing(commands: Any) -> None:
    summary = (
        "Make a new model by naming, weighing, removing, adding or pruning prototypes, or by ignoring boilerplate."
    )
    edits = _command(commands, "edit", "", summary, model=False).add_subparsers(dest="edit", required=True)
    name = _command(edits, "edit name", "editing.edit", "Give a prototype a name to show beside its phrase.")
    name.add_argument("id", type=int, help="as `protolens prototypes` lists it")
    name.add_argument("name", help="the name")
    weight = _command(edits, "edit weight", "editing.edit", "Set a prototype's weight, which later edits keep.")
    weight.add_argument("id", type=int, help="as `protolens prototypes` lists it")
    weight.add_argument("weight", type=float, help="the new weight")
    remove = _command(edits, "edit remove", "editing.edit", "Remove prototypes and refit the head.")
    remove.add_argument("ids", type=int, nargs="+", help="as `protolens prototypes` lists them")
    add = _command(edits, "edit add", "editing.edit", "Add a typed phrase as a prototype and refit the head.")
    add.add_argument("phrase", help="a few words")
    add.add_argument("label", help="the class that the phrase speaks for")
    add.add_argument("--name", help="a name to show beside it")
    prune = _command(edits, "edit prune", "editing.edit", "Remove prototypes that are hardly used and refit the head.")
    prune.add_argument("--min-usage", type=float, default=MIN_USAGE, metavar="SHARE", help=f"default: {MIN_USAGE}")
    refit = _command(edits, "edit refit", "editing.edit", "Keep the prototypes and fit the head again.")
    ignore = _command(edits, "edit ignore", "training.ignore", "Skip boilerplate from now on, and train on without it.")
    ignore.add_argument("phrases", nargs="*", help="whole clauses or sentences (default: those that training found)")
    for parser in (name, weight, remove, add, prune, refit, ignore):
        parser.add_argument(
            "--data",
            type=Path,
            required=parser not in (name, weight),
            metavar="FILE",
            help="labelled rows, usually the training table",
        )
        if parser is not ignore:
            parser.add_argument(
                "--test", type=Path, metavar="FILE", help="rows to measure accuracy on (default: held out of --data)"
            )
        _add_model_target(parser)
        add_columns(parser)


def _share_or_none(value: str) -> float | None:
    try:
        return None if value.lower() == "none" else float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{value!r} is not a share such as 0.003, or none") from None


def _add_shipping(commands: Any) -> None:
    fast = _command(commands, "speed-up", "editing.speed_up", "Add a small, fast student to a transformer model.")
    fast.add_argument("--data", type=Path, required=True, metavar="FILE", help="texts to learn from, labelled or not")
    fast.add_argument(
        "--max-loss", type=_share_or_none, default=0.003, metavar="SHARE",
        help="the accuracy that may be lost, or `none` to leave the transformer out (default: 0.003)",
    )  # fmt: skip
    _add_model_target(fast)
    add_columns(fast)
    package = _command(commands, "package", "packaging.package", "Write a model as one wheel, which needs no JAX.")
    package.add_argument("--name", required=True, help="of the package, as `import` takes it")
    package.add_argument("--version", default="1.0", help="of the package (default: 1.0)")
    package.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the wheel")

    serve = _command(commands, "serve", "serving.serve", "Answer over HTTP, with a page for trying texts.")
    serve.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: this machine only)")
    serve.add_argument("--port", type=int, default=8000, help="default: 8000")
    serve.add_argument(
        "--allow-host", action="append", default=[], metavar="NAME", help="a name to answer to, such as a proxy's"
    )


def dispatch(handler: str, arguments: argparse.Namespace) -> None:
    """Import and call `module.function` of this package. What it writes is no more open than what it reads."""
    module, _, function = handler.partition(".")
    values = [getattr(arguments, name, None) for name in _READ]
    given = [one for value in values for one in (value if isinstance(value, list) else [value])]
    inputs = [Path(name) for name in given if name == "-" or (name and os.path.exists(name)) or name == Path("-")]
    outs = [out for name in ("out", "report") if (out := getattr(arguments, name, None))] or [None]
    with closing(functools.reduce(operator.or_, (bits_to_close(inputs, out) for out in outs))):
        if not getattr(arguments, "out", None):
            close_stdout()
        getattr(importlib.import_module(f"protolens_jax.cli.{module}"), function)(arguments)


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(
        "protolens", description="A text classifier whose reasons can be read and checked.", epilog=_examples("")
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    _add_training(commands)
    _add_scoring(commands)
    _add_editing(commands)
    _add_shipping(commands)
    arguments, rest = parser.parse_known_args(argv)
    # argparse gives up on an optional positional argument once it has seen a flag.
    while rest and (rest[0] == "-" or not rest[0].startswith("-")):
        if arguments.command == "train":
            arguments.data = [*arguments.data, Path(rest.pop(0))]
        elif arguments.command == "summary" and arguments.model is None:
            arguments.model, arguments.data = arguments.data, Path(rest.pop(0))
        elif arguments.command == "explain" and arguments.source is None:
            arguments.source = rest.pop(0)
        else:
            break
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return guarded(lambda: dispatch(arguments.handler, arguments))
