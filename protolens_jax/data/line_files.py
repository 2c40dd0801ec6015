"""Read a text file: one text on each line, fastText's labelled lines, or a table after all."""

import itertools
import re
from collections.abc import Iterator, Sequence

from protolens_jax.data.columns import ColumnRequest
from protolens_jax.data.delimited import Trial, table_of, try_separators
from protolens_jax.data.header import filled, find_header
from protolens_jax.data.quoting import head, joins_lines
from protolens_jax.data.source import RawTable, Row, Source

_FASTTEXT = re.compile(r"(?<!\S)__label__([^\s,]+)[\s,]*")


def _is_fasttext(lines: Sequence[str]) -> bool:
    return bool(_FASTTEXT.search(next(filter(str.strip, lines))))


def _read_fasttext(source: Source) -> RawTable:
    several = any(len(_FASTTEXT.findall(line)) > 1 for line in source.lines())

    def rows() -> Iterator[Row]:
        for number, line in enumerate(source.lines(), 1):
            labels = _FASTTEXT.findall(line)
            text = _FASTTEXT.sub("", line).strip()
            cells = [text, labels if several else "".join(labels)]
            yield Row(number, cells if line.strip() else [])

    return RawTable(["text", "label"], rows, has_header=False)


def _is_a_table(reading: Trial, *, is_a_column_named: bool) -> bool:
    place, names_text, sure, doubt = reading.header
    if len(reading.rows[place]) <= 1:
        return False
    has_bare_separators = reading.bare[place] > 0
    if is_a_column_named or (sure and has_bare_separators):
        return True
    has_a_plain_header = names_text and not doubt and not any(map(filled, reading.rows[:place]))
    are_wide = [len(row) > 1 for row in reading.rows[place + 1 :] if filled(row)]
    return (has_bare_separators or has_a_plain_header) and 2 * sum(are_wide) >= max(len(are_wide), 1)


def read_lines(source: Source, text: ColumnRequest, label: ColumnRequest) -> RawTable:
    """Read a text file.

    It is a table if it has a header, if a column is asked for, or if most lines have separators.
    """
    lines = head(source)
    if _is_fasttext(lines):
        return _read_fasttext(source)
    readings = try_separators(source, lines, text, label)
    if _is_a_table(readings[0], is_a_column_named=bool(text.given or label.given)):
        return table_of(source, lines, readings, text)

    header = find_header([[line.strip().strip('"')] for line in lines], text, label)
    name = lines[header.place].strip().strip('"')
    is_first = not "".join(lines[: header.place]).strip()
    named = source.form.header and header.names_text and (name == "text" or is_first)
    skipped = header.place + 1 if named else 0
    if named and readings[0].header.place == header.place:
        one_column = table_of(source, lines, readings, text)
        if joins_lines(one_column.rows) is not None:  # Its quotes are well formed, and so are not text.
            return one_column

    def rows() -> Iterator[Row]:
        for number, line in itertools.islice(enumerate(source.lines(), 1), skipped, None):
            yield Row(number, [line.rstrip("\r\n")] if line.strip() else [])

    above = sum(bool(line.strip()) for line in lines[: max(skipped - 1, 0)])
    return RawTable([name if named else "text"], rows, above, has_header=named)
