"""`protolens prototypes`: list a model's prototypes."""

from __future__ import annotations

import argparse
import json
from typing import Any

from protolens_jax.cli.flags import add_command, add_model
from protolens_jax.cli.output_formats import add_output, choose_format


def add_prototypes(commands: Any) -> None:
    parser = add_command(
        commands,
        "prototypes",
        prototypes,
        "List a model's prototypes.",
        ["prototypes model", "prototypes model --out prototypes.html"],
    )
    add_model(parser)
    add_output(parser, ".txt, .jsonl or .html", ["text", "jsonl", "html"])


def prototypes(arguments: argparse.Namespace) -> None:
    from protolens_jax.cli import inputs, outputs
    from protolens_jax.report.html import report, source_of
    from protolens_jax.report.model_text import prototypes_text

    outputs.check_output(arguments.out)
    kind = choose_format(arguments)
    model = inputs.open_model(arguments)
    listed = model.public_prototypes()
    with outputs.output(arguments.out) as file:
        if kind == "jsonl":
            file.writelines(json.dumps(prototype.to_dict()) + "\n" for prototype in listed)
        elif kind == "html":
            print(report(listed, source_of(model, arguments.model)), file=file)
        else:
            print(prototypes_text(listed), file=file)
