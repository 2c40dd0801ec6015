"""Read a Parquet file. Its library is slow to import, so that waits for the first such file."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from protolens_jax.data.columns import ColumnRequest
from protolens_jax.data.source import RawTable, Row, Source
from protolens_jax.runtime.errors import ProtoLensError

_PARQUET_ROWS = 256
"""Rows are read this many at a time, so that long texts do not fill the memory."""


def read_parquet(source: Source, text: ColumnRequest, label: ColumnRequest) -> RawTable:
    import pyarrow.parquet

    schema = pyarrow.parquet.read_schema(source.path)

    def values(column: Any, name: str) -> list[Any]:
        try:
            return list(column.to_pylist())
        except OverflowError as error:
            raise ProtoLensError(
                f"The column {name!r} of {source} has a date outside the years 1 to 9999. Correct or drop it."
            ) from error

    def cells() -> Iterator[Sequence[Any]]:
        with pyarrow.parquet.ParquetFile(source.path) as file:
            for batch in file.iter_batches(_PARQUET_ROWS):
                yield from zip(*map(values, batch.columns, schema.names), strict=True)

    def rows() -> Iterator[Row]:
        return (Row(*row) for row in enumerate(cells(), 1))

    return RawTable(schema.names, rows, schema=schema.remove_metadata(), class_names=class_names(schema), keyed=True)


def class_names(schema: Any) -> dict[str, list[str]]:
    """For each `ClassLabel` column of a Parquet file from the `datasets` library, the names of its numbers."""
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    found = {}
    for name, feature in described.get("info", {}).get("features", {}).items():
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(inner, dict) and inner.get("_type") == "ClassLabel":
            found[name] = list(inner["names"])
    return found
