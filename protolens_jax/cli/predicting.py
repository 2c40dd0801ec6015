"""`protolens predict`."""

import argparse
import collections
import itertools
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from protolens_jax.cli.flags import INPUT, add_columns, add_command, add_model, add_table_target
from protolens_jax.cli.shell import say
from protolens_jax.data.workers import ITEMS_FOR_EACH, Workers
from protolens_jax.runtime.errors import ProtoLensError, listing, notify

if TYPE_CHECKING:
    from protolens_jax.data.record import Record
    from protolens_jax.runtime.model import Model

_MOST_WORKERS = 8
"""One process reads and writes the table, and cannot keep more workers busy than this."""
_MOST_REASONS = 20
"""Each reason adds three columns or more, so their number is limited."""


def add_predict(commands: Any) -> None:
    parser = add_command(
        commands,
        "predict",
        predict,
        "Add a predicted label and probabilities to each row.",
        [
            "predict model new.csv > predictions.csv",
            "predict model new.xlsx --out predictions.xlsx",
            "predict model new.csv --review --accuracy 0.98 --reasons 2",
        ],
    )
    add_model(parser)
    parser.add_argument("data", type=Path, help=f"a table with texts: {INPUT}")
    add_table_target(parser)
    parser.add_argument(
        "--verbatim", action="store_true", help="in CSV and TSV, put no ' before text that looks like a formula"
    )
    parser.add_argument("--review", action="store_true", help="add confidence, familiarity and needs_review")
    parser.add_argument(
        "--accuracy", type=float, metavar="SHARE", help="--review, so that the other rows reach this, such as 0.98"
    )
    parser.add_argument("--reasons", type=int, default=0, metavar="N", help="add the N strongest reasons")
    add_columns(parser)


def _most_workers(arguments: argparse.Namespace, model: "Model") -> int:
    """Count the processes that could score. Only a student alone needs any: a transformer uses all cores by itself."""
    from protolens_jax.runtime.threads import core_count

    return min(core_count(), _MOST_WORKERS) if model.encoder is None and not arguments.extensions else 0


def _count_workers(chunks: Iterator[list["Record"]], most: int) -> tuple[int, Iterator[list["Record"]]]:
    """Count the workers that the first chunks would keep busy, and give all the chunks back."""
    first_chunks = list(itertools.islice(chunks, ITEMS_FOR_EACH * most))
    count = len(first_chunks) // ITEMS_FOR_EACH
    all_chunks = itertools.chain(iter(first_chunks), chunks)  # Given the list itself, it would keep it to the end.
    return (count if count > 1 else 0), all_chunks


def _size_of(record: "Record") -> int:
    return sum(map(sys.getsizeof, record.cells))


def _score(chunks: Iterable[list["Record"]], workers: Workers, *, styled: bool) -> Iterator[list["Record"]]:
    """Give the chunks back in order, with the predictions after each record's cells. Workers get the texts alone."""
    from protolens_jax.cli.prediction_columns import PredictionColumns

    waiting = collections.deque[list["Record"]]()

    def hand_over(chunk: list["Record"]) -> list[str]:
        waiting.append(chunk)
        return [record.text for record in chunk]

    def take_back(added: Sequence[Sequence[Any]]) -> list["Record"]:
        pairs = zip(waiting.popleft(), added, strict=True)
        return [record.extended(cells, styled=styled) for record, cells in pairs]

    return map(take_back, workers.map(PredictionColumns.cells, map(hand_over, chunks)))


def predict(arguments: argparse.Namespace) -> None:
    from protolens_jax.cli import inputs, outputs
    from protolens_jax.cli.prediction_columns import PredictionColumns
    from protolens_jax.data.writing import check_fits, ending_of

    out = arguments.out
    outputs.check_output(out, arguments.data)
    if not 0 <= arguments.reasons <= _MOST_REASONS:
        raise ProtoLensError(
            f"--reasons must be from 0 to {_MOST_REASONS}, not {arguments.reasons}. For all, use explain."
        )
    model = inputs.open_model(arguments)
    table = inputs.open_table(arguments.data, arguments, inputs.data_config(model))
    columns = PredictionColumns(model, out, arguments.reasons, review=arguments.review, accuracy=arguments.accuracy)
    if taken := [name for name in columns.names if name in table.names]:
        raise ProtoLensError(f"{table.path} already has the columns {listing(taken)}. Rename or remove them first.")
    notify([model.caveat] if arguments.reasons and model.caveat else [])
    names = [*table.names, *columns.names]
    ending = ".csv" if out is None else ending_of(out)

    chunks = inputs.chunks_to_score(table.records(notices=False), model, _size_of)
    n_workers, chunks = _count_workers(chunks, _most_workers(arguments, model))
    with Workers(columns, n_workers) as workers:
        scored = _score(chunks, workers, styled=ending == ".xlsx")

        # While any workers begin, the whole file is read once, so that a fault shows before anything is written.
        total = table.check()
        if out is not None:
            check_fits(out, names, ((record.number, record.cells) for record in table.records(notices=False)))
        types = [*table.types(), *columns.arrow_types()] if ending == ".parquet" else []

        shown = inputs.with_progress(scored, total, model, lambda record: record.text)
        rows = ([record.cells for record in chunk] for chunk in shown)
        outputs.write_rows(out, names, rows, types=types, verbatim=arguments.verbatim)
    if out is not None:
        say(f"Wrote {total:,} rows to {out}.")
