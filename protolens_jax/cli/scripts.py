"""`train.py` and `eval.py`."""

import argparse
import json
import runpy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from protolens_jax.cli.main import add_columns, add_faithfulness
from protolens_jax.cli.shell import Parser, guarded, keep_compiled_code, say
from protolens_jax.config import PAPER, SETTINGS, Config
from protolens_jax.errors import ProtoLensError, first_line

_TRAIN_EXAMPLES = """examples:
  python train.py --config=configs/quickstart.py
  python train.py --config=configs/yelp.py --config.encoder.kind=light
  python train.py --config=configs/hotel.py:paper --config.data.path=DIR --workdir=runs/trial

The same command again resumes a run that was stopped."""


def read_preset(choice: str) -> tuple[str, list[Mapping[str, Any]]]:
    """The name and the layers of settings of `FILE` or `FILE:paper`."""
    file, variant = choice, ""
    if ".py:" in choice:
        file, _, variant = choice.rpartition(":")
    if variant not in ("", "paper"):
        raise ProtoLensError(f"There is no variant {variant!r}. The only one is {file}:paper.")
    if not Path(file).is_file():
        raise ProtoLensError(f"There is no config file {file}. The presets are in configs/.")
    try:
        settings = dict(runpy.run_path(file)["get_config"]().items())
    except Exception as error:  # The file is the user's own code.
        raise ProtoLensError(
            f"{file} must define get_config() to return a dict ({type(error).__name__}: {first_line(error)})."
        ) from error
    return (f"{Path(file).stem}-paper", [settings, PAPER]) if variant else (Path(file).stem, [settings])


def _train(arguments: argparse.Namespace, unknown: Sequence[str]) -> None:
    flags = {name: value for name, value in vars(arguments).items() if name in SETTINGS and value is not None}
    for flag in unknown:
        if not flag.startswith("--config."):
            raise ProtoLensError(f"Unknown argument {flag!r}. A setting looks like --config.train.epochs=3.")
        Config().updated({flag.removeprefix("--config.").partition("=")[0]: None})  # Refuses it, with a hint.
    name, layers = read_preset(arguments.config)
    config = Config().updated(*layers, flags)
    workdir = arguments.workdir or Path("runs") / (f"{name}-light" if config.encoder.kind == "light" else name)

    from protolens_jax.training.run import run
    from protolens_jax.training.workdir import former_defaults, later_settings

    workdir = workdir.expanduser()
    keep_compiled_code(config.encoder.cache_dir)
    run(Config().updated(former_defaults(workdir), *layers, flags, later_settings(workdir), flags), workdir)


def train_main(argv: Sequence[str] | None = None) -> int:
    usage = "python train.py --config=FILE [--workdir=DIR] [--config.SECTION.NAME=VALUE ...]"
    parser = Parser("python train.py", usage, "Train ProtoLens, test it, and write a report.", _TRAIN_EXAMPLES)
    parser.add_argument("--config", required=True, metavar="FILE", help="a preset; add :paper for the paper's settings")
    parser.add_argument("--workdir", type=Path, metavar="DIR", help="where the run goes (default: runs/PRESET)")
    settings = parser.add_argument_group("settings, with their defaults before any preset")
    for name, field in SETTINGS.items():
        switch: dict[str, Any] = {"nargs": "?", "const": "true"} if field.type is bool else {}
        shown = "|".join(field.metadata["among"]) or "X"
        meaning = f"{field.metadata['meaning']} ({field.default!r})"
        settings.add_argument(f"--config.{name}", dest=name, metavar=shown, help=meaning, **switch)
    arguments, unknown = parser.parse_known_args(argv)
    return guarded(lambda: _train(arguments, unknown))


def _measure_explanations(arguments: argparse.Namespace) -> dict[str, Any]:
    from protolens_jax.cli.faithfulness import check_flags, further_metrics, read_marks
    from protolens_jax.cli.inputs import open_model
    from protolens_jax.training.workdir import held_out_rows

    check_flags(arguments)
    model = open_model(arguments)
    marks = read_marks(arguments, model)
    test = held_out_rows(arguments.workdir) if arguments.faithfulness or arguments.lime else None
    return further_metrics(arguments, model, test, marks)


def _evaluate(arguments: argparse.Namespace) -> None:
    from protolens_jax.cli import scoring

    stored = arguments.workdir / "metrics.json"
    if not stored.is_file():
        raise ProtoLensError(f"{arguments.workdir} holds no finished run. Run train.py with this --workdir first.")
    arguments.model, arguments.report, arguments.out = arguments.workdir / "model", None, None
    if arguments.data:
        scoring.evaluate(arguments)
        return
    try:
        metrics = json.loads(stored.read_bytes())["test"]
    except (ValueError, KeyError) as error:
        raise ProtoLensError(f"{stored} is damaged. Delete it and run train.py again to rewrite it.") from error
    if arguments.faithfulness or arguments.lime or arguments.rationales:
        metrics |= _measure_explanations(arguments)
    say("These are the scores from the end of training. Pass --data=FILE to score a table.")
    scoring.show_metrics(metrics, "Test", (), as_json=arguments.json, out=None)


def eval_main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("python eval.py", description="Show a run's accuracy, F1, AUC and confusion matrix.")
    parser.add_argument("--workdir", type=Path, required=True, metavar="DIR", help="the folder of a finished run")
    parser.add_argument("--data", type=Path, metavar="FILE", help="a labelled table to score instead of the test split")
    parser.add_argument("--json", action="store_true", help="write JSON instead of a table")
    add_columns(parser)
    add_faithfulness(parser)
    arguments = parser.parse_args(argv)
    return guarded(lambda: _evaluate(arguments))
