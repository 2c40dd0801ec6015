"""Texts kept in a temporary file, so that memory does not grow with the data set."""

import array
import errno
import os
import tempfile
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from protolens_jax.data.splits import Subset
from protolens_jax.runtime.errors import ProtoLensError


class TextSpool(Sequence[str]):
    """Texts in a temporary file, so that memory does not grow with them.

    Append all first, and then read in any order.
    """

    def __init__(self) -> None:
        # With a buffer, a full disk would fail again when the file is closed, where nothing can report it.
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - it lives as long as this object
        weakref.finalize(self, self._file.close)
        self._ends = array.array("q", [0])
        self.rows = array.array("q")
        """Each text's row number in its table."""
        self._lock = threading.Lock()

    def append(self, text: str, row: int | None = None) -> None:
        self.rows.append(row or len(self) + 1)
        content = text.encode("utf-8", "surrogatepass")
        try:
            if self._file.write(content) < len(content):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError as error:
            raise ProtoLensError(
                f"Cannot keep the texts in the temporary folder {tempfile.gettempdir()}: {error.strerror}. "
                "Free some space there, or name another folder in TMPDIR."
            ) from error
        self._ends.append(self._ends[-1] + len(content))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Subset(self, np.arange(len(self))[index])
        index = range(len(self))[index]
        with self._lock:
            self._file.seek(self._ends[index])
            return self._file.read(self._ends[index + 1] - self._ends[index]).decode("utf-8", "surrogatepass")
