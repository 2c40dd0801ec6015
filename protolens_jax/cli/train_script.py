"""`train.py`: one run, from a preset and flags."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from protolens_jax.cli.compiled_code import keep_compiled_code
from protolens_jax.cli.flags import add_extensions
from protolens_jax.cli.shell import Parser, run_command
from protolens_jax.cli.user_files import read_preset
from protolens_jax.config.config import sort_layers
from protolens_jax.config.encoder_flag import workdir_suffix
from protolens_jax.config.settings import SETTINGS
from protolens_jax.config.values import flatten
from protolens_jax.data.files import check_local
from protolens_jax.data.modes import mode_bits_to_clear, restricted_modes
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
        name, _, value = flag.removeprefix("--config.").partition("=")
        flags[name] = value  # Checking refuses it, with a hint.
    preset = read_preset(arguments.config)
    of_preset = dict(flatten(preset.settings))
    name = "-".join([preset.name + workdir_suffix(of_preset | flags), *(file.stem for file in arguments.extensions)])
    workdir = (arguments.workdir or Path("runs") / name).expanduser()
    check_local(workdir)
    if not (workdir / "config.json").exists():
        sort_layers([of_preset, flags])  # A bad setting is refused before the slow imports.

    from protolens_jax.cli import inputs
    from protolens_jax.inference.extension_files import extensions_in
    from protolens_jax.recipes.choosing import configure, recipe_for, recipe_named
    from protolens_jax.runs.opening import open_work_folder
    from protolens_jax.runs.run import run
    from protolens_jax.runs.sample import SAMPLED

    if not arguments.extensions and "get_extensions" in preset.names:
        extensions = extensions_in(preset.names, arguments.config)
    else:
        extensions = inputs.read_extensions(arguments)
    folder = open_work_folder(workdir)
    config = folder.config_to_resume(recipe_named(preset.recipe).settings, of_preset, flags)
    if config is None:
        recipe, config = configure(preset.recipe, of_preset, flags, extensions=extensions)
    else:
        recipe = recipe_for(config, preset.recipe)

    keep_compiled_code(config.encoder.cache_dir)
    may_sample = [name for name in SAMPLED if name not in flags and of_preset.get(name) != 0]
    sources = [Path(config.data.path).expanduser()] if config.data.path else []
    with restricted_modes(mode_bits_to_clear(sources, workdir)):
        run(recipe, config, folder, extensions, may_sample)


def train_main(argv: Sequence[str] | None = None) -> int:
    usage = "python train.py --config=FILE [--workdir=DIR] [--config.SECTION.NAME=VALUE ...]"
    parser = Parser("python train.py", usage, "Train ProtoLens, test it, and write a report.", _TRAIN_EXAMPLES)
    parser.add_argument(
        "--config", required=True, metavar="FILE", help="a preset; add :large or :paper for those recipes"
    )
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
