"""Check texts and weights as they come from Python or from a table, before any long work."""

import numbers
import warnings
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from ..text.cutter import RULES, Cutter
from .errors import ProtoLensError, ProtoLensWarning, listing

MAX_CHARACTERS = 500_000
"""The longest text that is accepted. It is far above a review or a mail, and bounds one text's memory."""


def is_blank(value: Any) -> bool:
    """Whether `value` is white space, None, or one of NumPy's and pandas' missing values."""
    if isinstance(value, str):
        return not value or value.isspace()
    return (
        value is None
        or type(value).__name__ in ("NAType", "NaTType")
        or (isinstance(value, numbers.Real) and value != value)
    )


def check_length(text: str, where: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise ProtoLensError(
            f"{where} has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}. Split or shorten it."
        )


def as_column(values: Any, what: str) -> list[Any]:
    if isinstance(values, str | bytes):
        raise ProtoLensError(f"Expected a sequence of {what}, not one string. Put it in a list.")
    if hasattr(values, "to_pylist") and not hasattr(values, "shape"):  # An Arrow array.
        return list(values.to_pylist())
    if isinstance(values, Mapping | Set) or not isinstance(values, Iterable):
        raise ProtoLensError(f"Expected a sequence of {what}, not {type(values).__name__}.")
    shape: Sequence[int] = getattr(values, "shape", (0,))
    if len(shape) == 2 and shape[1] == 1:
        return list(np.asarray(values, object)[:, 0])
    if len(shape) != 1:
        raise ProtoLensError(f"Expected one column of {what}, one for each row, not an array of shape {tuple(shape)}.")
    return list(values)


def as_texts(values: Any) -> list[str]:
    """Convert any sequence to a list of strings. A missing value counts as an empty text, with a notice."""
    texts = as_column(values, "texts")
    missing = []
    for row, text in enumerate(texts):
        if type(text) is not str:
            if is_blank(text) and not isinstance(text, str):
                missing.append(row)
                text = ""
            elif not isinstance(text, str):
                raise ProtoLensError(f"The text in row {row} (counting from 0) is {type(text).__name__}, not a string.")
            texts[row] = text = str(text)
        if len(text) > MAX_CHARACTERS:
            check_length(text, f"The text in row {row} (counting from 0)")
    if missing:
        message = f"Missing texts count as empty: rows {listing(missing)} (counting from 0)."
        warnings.warn(message, ProtoLensWarning, stacklevel=3)
    return texts


def count_quoting(cutter: Cutter, texts: Iterable[str]) -> int:
    """Count the texts of which a part is not read, since it quotes an earlier mail."""
    return sum(bool(cutter.quotes(text)) for text in texts)


def quote_notices(cutter: Cutter, count: int) -> list[str]:
    """Say that `count` texts have a part that is not read."""
    if not count:
        return []
    notice = f"In {count:,} text(s), a part is taken for quoted mail and is not read. An explanation shows that part."
    if cutter.rules < RULES:
        notice += (
            " This model is from an earlier release, and also skips forwards and lists with '>'. To have those read, "
            "train it again, or update it with `protolens train --from`."
        )
    return [notice]


def as_weights(values: Any, n_texts: int) -> np.ndarray | None:
    """Check `sample_weight`, and scale it so that an average row weighs one."""
    if values is None:
        return None
    column = as_column(values, "weights")
    if len(column) != n_texts:
        raise ProtoLensError(f"There are {n_texts:,} texts but {len(column):,} sample weights.")
    are_numbers = all(isinstance(x, numbers.Real | np.bool_) and 0 <= float(x) < np.inf for x in column)
    if not are_numbers or not any(column):
        raise ProtoLensError("sample_weight must hold numbers of zero or more, and not only zeros.")
    weights = np.array(column, np.float64)
    return weights / weights[weights > 0].mean()
