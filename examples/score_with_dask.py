"""Score and explain a folder of Parquet files with a packaged model, on a Dask cluster.

    pip install dist/review_model-1.0-py3-none-any.whl "dask[distributed]" pyarrow
    python examples/score_with_dask.py review_model texts/ scored/

Each file is one task, whose output appears whole under the input's name. Dask runs a lost worker's tasks again, so no
row is lost or repeated. On a real cluster, install the wheel on every worker and give `Client` its address.
"""

import importlib
import sys
import uuid
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client

ADDED = {"predicted": pa.string(), "reason": pa.string(), "support": pa.float64(), "resembles": pa.string()}


def added_cells(explanation: Any) -> tuple[Any, ...]:
    """Give a row's value for each of the `ADDED` columns."""
    label = str(explanation.label) if explanation.text.strip() else None
    if not explanation.reasons:
        return label, None, None, None
    reason = explanation.reasons[0]
    return label, reason.text, reason.support, reason.phrase


def score_file(source: Path, package: str, out: Path) -> int:
    model = importlib.import_module(package).load()  # It is read once in each worker.
    file = pq.ParquetFile(source)
    draft = out / f".{source.name}.{uuid.uuid4().hex}"
    schema = file.schema_arrow
    for name, kind in ADDED.items():
        while name in schema.names:  # The input's own column keeps its name.
            name = f"model_{name}"
        schema = schema.append(pa.field(name, kind))
    with pq.ParquetWriter(draft, schema) as writer:
        for batch in file.iter_batches(5000):
            rows = map(added_cells, model.explain(batch["text"]))
            added_columns = map(list, zip(*rows, strict=True))
            writer.write_table(pa.table([*batch.columns, *added_columns], schema=schema))
    draft.replace(out / source.name)
    return int(file.metadata.num_rows)


def score_folder(client: Client, package: str, folder: Path, out: Path) -> int:
    """The number of rows."""
    out.mkdir(exist_ok=True)
    tasks = client.map(
        score_file, sorted(folder.resolve().glob("*.parquet")), package=package, out=out.resolve(), pure=False
    )
    rows = sum(client.gather(tasks))
    for draft in out.glob(".*.parquet.*"):  # What a killed worker left.
        draft.unlink()
    return rows


def local_cluster(workers: int | None = None) -> Client:
    return Client(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


if __name__ == "__main__":
    with local_cluster() as cluster:
        print(score_folder(cluster, sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])), "rows")
