"""`protolens speed-up`: add a student to a model."""

import argparse
from pathlib import Path
from typing import Any

from protolens_jax.cli.flags import add_columns, add_command, add_model, add_model_target
from protolens_jax.cli.shell import say
from protolens_jax.runtime.errors import ProtoLensError, notify


def _share_or_none(value: str) -> float | None:
    try:
        return None if value.lower() == "none" else float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{value!r} is not a share such as 0.003, or none") from None


def add_speed_up(commands: Any) -> None:
    parser = add_command(
        commands,
        "speed-up",
        speed_up,
        "Add a small, fast student to a transformer model.",
        [
            "speed-up model --data reviews.csv --out fast",
            "speed-up model --data reviews.csv --out tiny --max-loss none",
        ],
    )
    add_model(parser)
    parser.add_argument("--data", type=Path, required=True, metavar="FILE", help="texts to learn from, labelled or not")
    parser.add_argument(
        "--max-loss",
        type=_share_or_none,
        default=0.003,
        metavar="SHARE",
        help="the accuracy that may be lost, or `none` to leave the transformer out (default: 0.003)",
    )
    add_model_target(parser)
    add_columns(parser)


def speed_up(arguments: argparse.Namespace) -> None:
    from protolens_jax.cli import inputs, outputs
    from protolens_jax.data.classes import examples_for
    from protolens_jax.evaluate.reporting import own_page
    from protolens_jax.report.model_text import edit_text
    from protolens_jax.training.speed_up import speed_up as with_student

    target = outputs.ModelTarget(arguments)
    old = inputs.open_model(arguments)
    table = inputs.open_table(arguments.data, arguments, inputs.data_config(old), old)
    texts = table.texts()
    labels = None
    if table.has_all_labels():
        try:
            labels = examples_for(old, *table.labelled(notices=False)).labels
        except ProtoLensError as error:
            notify([f"The labels do not fit the model, so the texts are taken without them. {error}"])
    say(f"{len(texts):,} texts, {'without' if labels is None else 'with'} labels.")
    new = with_student(old, texts, labels, arguments.max_loss, progress=True)
    target.save(new, own_page(new, arguments.out))
    print(edit_text(new.provenance.edits[-1]))
    say(f"Saved the new model in {arguments.out}.")
