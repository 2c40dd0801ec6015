"""Read the model-written sentences that ship with the package. sentences/README.md gives their format."""

import zlib
from pathlib import Path
from typing import NamedTuple

from protolens_jax.reader.kinds import Kind
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.visible import one_line

SHIPPED = Path(__file__).parent.with_name("sentences")
MARKS = {
    "-": Kind.NEGATIVE,
    "0": Kind.NEUTRAL,
    "+": Kind.POSITIVE,
    "?": Kind.REQUEST,
    "@": Kind.MENTION,
    "~": Kind.NOTHING,
    "x": Kind.PLACEHOLDER,
    ">": Kind.REPLY,
}
"""In a file of opinions, each part of a sentence starts with the mark of its kind."""
_HELD_OUT_EVERY = 16
"""One sentence in this many is kept for validation."""
_FEW_HELD_OUT_EVERY = 4
_FEW = ("dynasent_r1", "dynasent_r2", "vader_products")
"""These sources have the few single sentences of reviews that people labelled, so validation takes more of them."""


class Part(NamedTuple):
    """Words of one `kind`.

    If the teachers have judged them, `moods` are the probabilities that they should get. With `is_mood_only`, the label
    only chooses among the moods, and does not deny that the words are a request or of another kind.
    """

    text: str
    kind: Kind
    moods: tuple[float, ...] = ()
    is_mood_only: bool = False


class Sentence(NamedTuple):
    """A sentence in parts of one kind each, and the file or the data set that it is from."""

    parts: tuple[Part, ...]
    source: str

    @property
    def text(self) -> str:
        return " ".join(part.text for part in self.parts)

    @property
    def is_hard(self) -> bool:
        return self.source.startswith("dynasent")

    @property
    def is_held_out(self) -> bool:
        return is_held_out(self.text, _FEW_HELD_OUT_EVERY if self.source in _FEW else _HELD_OUT_EVERY)


def is_held_out(text: str, every: int = _HELD_OUT_EVERY) -> bool:
    """Choose validation texts by their hash, so that adding others moves none across."""
    return zlib.crc32(text.encode()) % every == 0


def read_lines(path: Path) -> list[str]:
    return [line.strip() for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]


def _parse(line: str, path: Path) -> Sentence:
    parts = []
    for marked in line.split(" | "):
        mark, _, text = marked.partition(" ")
        if mark not in MARKS or not text.strip():
            raise ProtoLensError(
                f"In {path}, {one_line(marked, 60)!r} must be one of the marks {' '.join(MARKS)}, a space and words."
            )
        parts.append(Part(text.strip(), MARKS[mark]))
    return Sentence(tuple(parts), path.stem)


def read_written_opinions(folder: Path) -> list[Sentence]:
    paths = sorted(folder.glob("*.txt"))
    if not paths:
        raise ProtoLensError(f"{folder} has no .txt files of sentences.")
    return [_parse(line, path) for path in paths for line in read_lines(path)]
