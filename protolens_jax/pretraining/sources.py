"""Read the public data that the shipped models learn from, which people labelled."""

from pathlib import Path

import pandas as pd

from protolens_jax.reader.kinds import Kind
from protolens_jax.reader.sentences import Part, Sentence
from protolens_jax.runtime.errors import ProtoLensError, first_line


def _read_public_table(data: Path, name: str, columns: list[str]) -> pd.DataFrame:
    path = data / name
    try:
        table = pd.read_json(path, lines=True) if ".jsonl" in name else pd.read_csv(path, keep_default_na=False)
        return table[columns].astype(str)
    except (OSError, KeyError, ValueError) as error:
        raise ProtoLensError(
            f"Cannot read the columns {', '.join(columns)} of {path} ({first_line(error)}). "
            "docs/reader.md says what the folder must hold."
        ) from error


def read_public_texts(data: Path, name: str) -> list[str]:
    return list(_read_public_table(data, name, ["text"]).text)


def read_public_opinions(data: Path) -> list[Sentence]:
    table = _read_public_table(data, "mood/train.csv.gz", ["text", "label", "source"])
    return [Sentence((Part(row.text, Kind[row.label.upper()]),), row.source) for row in table.itertuples()]
