"""`train_reader.py`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from protolens_jax.cli.shell import Parser, run_command, say
from protolens_jax.reader.sentences import SHIPPED

_EXAMPLES = """examples:
  python train_reader.py --data DIR
  python train_reader.py --data DIR --only tagger

The same command again resumes a run that was stopped. docs/reader.md says what DIR must hold."""
_STAGES = {"reader": ["reader", "large"], "large": ["large"], "tagger": ["tagger"], "topics": ["topics"]}
"""What each `--only` trains. The large encoder's head learns from the reader, and is kept in its file."""


def _train(arguments: argparse.Namespace) -> None:
    from protolens_jax.pretraining.run import make_large_head, make_reader, make_tagger, make_topic_reader, read_sources

    sources = read_sources(arguments.sentences, arguments.data)
    makers = {"topics": make_topic_reader, "tagger": make_tagger, "reader": make_reader, "large": make_large_head}
    for stage in _STAGES[arguments.only] if arguments.only else makers:
        name = "reader" if stage == "large" else stage
        weights = arguments.workdir / f"{name}.safetensors"
        figures = makers[stage](sources, arguments.workdir / stage, weights)
        print(f"{stage}, on held-out sentences:")
        for measure, value in figures.items():
            print(f"  {value:.3f}  {measure}")
        say(f"Wrote {weights}. To use it, copy it into protolens_jax/{name}/.")


def main(argv: Sequence[str] | None = None) -> int:
    usage = "python train_reader.py --data DIR [--workdir DIR] [--only reader|large|tagger|topics]"
    description = "Train the opinion reader, the tagger and the topic reader that ship with the package."
    parser = Parser("python train_reader.py", usage, description, _EXAMPLES)
    parser.add_argument("--data", required=True, type=Path, metavar="DIR", help="the public data")
    parser.add_argument("--sentences", type=Path, default=SHIPPED, metavar="DIR", help="default: the package's own")
    parser.add_argument("--workdir", type=Path, default=Path("runs/reader"), metavar="DIR", help="default: runs/reader")
    parser.add_argument("--only", choices=list(_STAGES), help="default: all")
    arguments = parser.parse_args(argv)
    return run_command(lambda: _train(arguments))
