"""Open a work folder of any format."""

from pathlib import Path

from protolens_jax.legacy.runs import EarlierWorkFolder
from protolens_jax.runs.workdir import FORMAT, RECORD, WorkFolder, read_record


def open_work_folder(path: Path) -> WorkFolder:
    """Open the folder of a run. It need not exist yet."""
    if not (path / RECORD).is_file():
        return WorkFolder(path, None)
    record = read_record(path / RECORD)
    return WorkFolder(path, record) if record.format == FORMAT else EarlierWorkFolder(path, record)
