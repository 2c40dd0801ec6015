"""`train.py` and `eval.py`."""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from protolens_jax.cli.flags import add_columns, add_extensions
from protolens_jax.cli.main import dispatch
from protolens_jax.cli.scoring import (
    add_faithfulness,
    check_flags,
    further_metrics,
    read_marks,
    score_table,
    show_metrics,
)
from protolens_jax.cli.shell import Parser, keep_compiled_code, run_command, say
from protolens_jax.cli.user_files import read_preset
from protolens_jax.config import SETTINGS, Config, flatten, recipe_suffix
from protolens_jax.data.files import check_local, mode_bits_to_clear, restricted_modes
from protolens_jax.runtime.errors import ProtoLensError

if TYPE_CHECKING:
    from protolens_jax.runtime.records import Confusion

_TRAIN_EXAMPLES = """examples:
  python train.py --config=configs/quickstart.py
  python train.py --config=configs/yelp.py --config.encoder.kind=light
  python train.py --config=configs/hotel.py:paper --config.data.path=DIR --workdir=runs/trial

The same command again resumes a run that was stopped."""


def _train(arguments: argparse.Namespace, unknown: Sequence[str]) -> None:
    flags = {name: value for name, value in vars(arguments).items() if name in SETTINGS and value is not None}
    for flag in unknown:
        if not flag.startswith("--config."):
            raise ProtoLensError(f"Unknown argument {flag!r}. A setting looks like --config.train.epochs=3.")
        flags.update([flag.removeprefix("--config.").partition("=")[::2]])  # Checking refuses it, with a hint.
    preset = read_preset(arguments.config)
    named = {name: value for layer in (*preset.layers, flags) for name, value in flatten(layer)}
    name = "-".join([preset.name + recipe_suffix(named), *(file.stem for file in arguments.extensions)])
    workdir = (arguments.workdir or Path("runs") / name).expanduser()
    check_local(workdir)
    if not (workdir / "config.json").exists():
        Config().updated(*preset.layers, flags)  # A bad setting is refused before the slow imports.

    from protolens_jax.cli import inputs
    from protolens_jax.inference.extensions import extensions_in
    from protolens_jax.legacy.runs import earlier_config
    from protolens_jax.runs.cost import SAMPLED
    from protolens_jax.runs.run import run

    if not arguments.extensions and "get_extensions" in preset.names:
        extensions = extensions_in(preset.names, arguments.config)
    else:
        extensions = inputs.read_extensions(arguments)
    config = earlier_config(workdir, preset.layers, flags) or extensions.configure(*preset.layers, flags)
    keep_compiled_code(config.encoder.cache_dir)
    of_preset = dict(flatten(preset.layers[0]))
    may_sample = [name for name in SAMPLED if name not in flags and of_preset.get(name) != 0]
    with restricted_modes(
        mode_bits_to_clear([Path(config.data.path).expanduser()] if config.data.path else [], workdir)
    ):
        run(config, workdir, extensions, may_sample)


def train_main(argv: Sequence[str] | None = None) -> int:
    usage = "python train.py --config=FILE [--workdir=DIR] [--config.SECTION.NAME=VALUE ...]"
    parser = Parser("python train.py", usage, "Train ProtoLens, test it, and write a report.", _TRAIN_EXAMPLES)
    parser.add_argument("--config", required=True, metavar="FILE", help="a preset; add :paper for the paper's settings")
    parser.add_argument("--workdir", type=Path, metavar="DIR", help="where the run goes (default: runs/PRESET)")
    add_extensions(parser)
    settings = parser.add_argument_group("settings, with their defaults before any recipe or preset")
    for name, field in SETTINGS.items():
        switch: dict[str, Any] = {"nargs": "?", "const": "true"} if field.type is bool else {}
        shown = "|".join(field.metadata["among"]) or "X"
        meaning = f"{field.metadata['meaning']} ({field.default!r})"
        settings.add_argument(f"--config.{name}", dest=name, metavar=shown, help=meaning, **switch)
    arguments, unknown = parser.parse_known_args(argv)
    return run_command(lambda: _train(arguments, unknown))


def _scores(arguments: argparse.Namespace, workdir: Path) -> tuple[dict[str, Any], Sequence[Confusion]]:
    from protolens_jax.cli import inputs
    from protolens_jax.runs.results import read_metrics
    from protolens_jax.runs.workdir import held_out_rows
    from protolens_jax.storage.models import load_model

    stored = read_metrics(workdir)
    if not (arguments.data or arguments.faithfulness or arguments.lime or arguments.rationales):
        return stored["test"], ()
    # Each run takes, from all the files, the parts that it was trained with.
    keep_compiled_code()
    model = load_model(workdir / "model", inputs.read_extensions(arguments, stored.get("extensions", {})))
    if arguments.data:
        metrics, review = score_table(arguments, model)
        return metrics, review.confusions()
    marks = read_marks(arguments, model)
    test = held_out_rows(workdir) if arguments.faithfulness or arguments.lime else None
    return stored["test"] | further_metrics(arguments, model, test, marks), ()


def _evaluate(arguments: argparse.Namespace) -> None:
    from protolens_jax.report.terminal import runs_text
    from protolens_jax.runs.results import comparison, read_metrics

    check_flags(arguments)
    for workdir in arguments.workdir:
        read_metrics(workdir)  # An unfinished run is refused before any other is scored.
    found = [_scores(arguments, workdir) for workdir in arguments.workdir]
    if not arguments.data:
        say("These are the scores from the end of training. Pass --data=FILE to score a table.")
    if len(found) == 1:
        metrics, confusions = found[0]
        show_metrics(metrics, "Scores" if arguments.data else "Test", confusions, as_json=arguments.json, out=None)
    else:
        runs = comparison(arguments.workdir, [metrics for metrics, _ in found], stored_explanations=not arguments.data)
        print(json.dumps(runs, indent=1) if arguments.json else runs_text(runs))


def eval_main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("python eval.py", description="Show a run's scores, or compare several runs in one table.")
    parser.add_argument(
        "--workdir",
        type=Path,
        required=True,
        action="extend",
        nargs="+",
        metavar="DIR",
        help="the folder of a finished run; give several to compare them",
    )
    parser.add_argument("--data", type=Path, metavar="FILE", help="a labelled table to score instead of the test split")
    parser.add_argument("--json", action="store_true", help="write JSON instead of a table")
    add_columns(parser)
    add_faithfulness(parser)
    add_extensions(parser)
    arguments = parser.parse_args(argv)
    return run_command(lambda: dispatch(_evaluate, arguments))
