"""A student as an `Encoder`, for the networks that the runtime cannot run."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from protolens_jax.encoders.base import CuttingEncoder
from protolens_jax.encoders.rows import Rows, combined_rows, vector_rows
from protolens_jax.model.base import Embedded
from protolens_jax.runtime.student import Student
from protolens_jax.text.windows import Windows


@dataclasses.dataclass(frozen=True)
class StudentEncoder(CuttingEncoder):
    """Gives the network a student's vectors, which are already in the prototypes' space."""

    student: Student

    reader = "student"

    @property
    def dim(self) -> int:
        return int(self.student.basis.shape[1])

    def _rows(self, windows: Windows) -> Rows:
        vectors = self.student.read(windows)[0] @ self.student.basis
        return combined_rows(Embedded, vector_rows(vectors, np.diff(windows.edges), offsets=windows.offsets))

    def read(self, texts: Sequence[str]) -> Rows:
        return self._rows(self.cutter.cut(texts))

    def read_phrases(self, phrases: Sequence[str]) -> Rows:
        return self._rows(self.cutter.uncut(phrases))
