"""`train.py` and `eval.py`."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from protolens_jax.cli.main import add_columns, add_extensions, add_faithfulness, dispatch
from protolens_jax.cli.shell import Parser, guarded, keep_compiled_code
from protolens_jax.cli.user_files import read_preset
from protolens_jax.config import SETTINGS, Config
from protolens_jax.config.recipes import recipe_suffix
from protolens_jax.config.values import flatten
from protolens_jax.files import check_local
from protolens_jax.permissions import bits_to_close, closing
from protolens_jax.runtime.errors import ProtoLensError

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

    from protolens_jax.cli.inputs import read_extensions
    from protolens_jax.extensions import extensions_in
    from protolens_jax.runs.run import run
    from protolens_jax.runs.sample import SAMPLED
    from protolens_jax.runs.workdir import earlier_config

    if not arguments.extensions and "get_extensions" in preset.names:
        extensions = extensions_in(preset.names, arguments.config)
    else:
        extensions = read_extensions(arguments)
    config = earlier_config(workdir, preset.layers, flags) or extensions.configure(*preset.layers, flags)
    keep_compiled_code(config.encoder.cache_dir)
    of_preset = dict(flatten(preset.layers[0]))
    may_sample = [name for name in SAMPLED if name not in flags and of_preset.get(name) != 0]
    with closing(bits_to_close([Path(config.data.path).expanduser()] if config.data.path else [], workdir)):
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
    return guarded(lambda: _train(arguments, unknown))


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
    return guarded(lambda: dispatch("runs.evaluate", arguments))
