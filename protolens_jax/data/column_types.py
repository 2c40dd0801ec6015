"""Infer the Arrow type of each column from its cells, for Parquet."""

from collections.abc import Iterable, Sequence
from typing import Any

from protolens_jax.text.chunks import chunks as chunks_of


def _common_type(cells: Sequence[Any], so_far: Any) -> Any:
    """The Arrow type that holds `cells` and the earlier ones unchanged, or None if only text does."""
    import pyarrow

    try:
        kinds = {type(cell) for cell in cells} - {type(None)}
        if len(kinds) > 1 and kinds != {int, float}:
            return None
        schemas = [pyarrow.schema([("", kind)]) for kind in (so_far, pyarrow.array(cells).type)]
        found = pyarrow.unify_schemas(schemas, promote_options="permissive").types[0]
    except (pyarrow.ArrowException, OverflowError, UnicodeError):
        return None
    return None if found == pyarrow.string() or "struct<>" in str(found) else found


def column_types(rows: Iterable[Sequence[Any]], width: int) -> list[Any]:
    """Infer each column's Arrow type from its cells, for `write_table`. None stands for text."""
    import pyarrow

    types = [pyarrow.null()] * width
    huge: set[int] = set()
    for chunk in chunks_of(rows, 2000, 2000, lambda _: 1):
        for at, cells in enumerate(zip(*chunk, strict=True)):
            if types[at] is not None:
                types[at] = _common_type(cells, types[at])
                huge |= {at for cell in cells if isinstance(cell, int) and abs(cell) > 2**53}
        if all(kind is None for kind in types):
            break
    for at, kind in enumerate(types):
        would_lose_digits = at in huge and kind == pyarrow.float64()
        if would_lose_digits or kind == pyarrow.null():
            types[at] = None
    return types
