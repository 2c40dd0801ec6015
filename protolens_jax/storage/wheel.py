"""A model, with the source of the runtime, as one wheel. The same model always gives the same bytes."""

import base64
import dataclasses
import hashlib
import importlib.metadata
import keyword
import re
import sys
import textwrap
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from protolens_jax import __version__
from protolens_jax.data.files import atomically, check_writable
from protolens_jax.data.rare_words import common_english_words
from protolens_jax.report.model_text import info_text
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.storage.models import model_files
from protolens_jax.storage.wheel_licences import licence_files

NEEDS_JAX = (
    "This model needs JAX or code of your own, which a wheel does not hold. Package one of the default recipe or, if "
    "only its transformer is the cause, its student alone."
)
_FOR_ANY = ("numpy>=2.1", "regex>=2024.4", "threadpoolctl>=3.5")
_FOR_A_TRANSFORMER = ("onnxruntime>=1.22", "tokenizers>=0.22,<1")
_SUMMARY = "A ProtoLens model"
_TAKEN = {"test", "protolens", "pip", "setuptools", "wheel", "torch", "tensorflow", "spacy", "dask", "pyspark"}
"""Names to refuse, besides Python's own modules and all that is installed. `sys.stdlib_module_names` lacks `test`."""
_INIT = '''"""A ProtoLens model. `load()` gives it."""

import functools
from pathlib import Path

from .legacy.in_numpy import with_old_runtime
from .runtime.errors import ProtoLensError
from .runtime.folder import DESCRIPTION, Folder, read_model
from .runtime.packaged import PackagedModel

__all__ = ["ProtoLensError", "load"]
__version__ = "{version}"


@functools.cache
def load() -> PackagedModel:
    """Read the model, once in each process."""
    folder = Folder(Path(__file__).parent / "model")
    return PackagedModel(with_old_runtime(read_model(folder, folder.json(DESCRIPTION))), load)
'''
_COPIED = (
    "runtime/*.py", "text/*.py",
    "legacy/__init__.py", "legacy/in_numpy.py", "legacy/cutters.py", "legacy/first_rules.py", "legacy/quotes.py",
)  # fmt: skip
"""The source files that a wheel holds."""
_CARD = """# {name}

A text classifier whose reasons can be read and checked, packaged by ProtoLens {packager}. It holds phrases from its
training texts.

```python
import {name}

model = {name}.load()
model.predict(["a text"])
model.assess(["a text"])["needs_review"]
print(model.explain(["a text"])[0])
```

{info}
"""


def _is_taken(name: str) -> bool:
    """Whether a wheel of this name would hide or replace something other than an earlier version of itself."""
    if keyword.iskeyword(name) or name in sys.stdlib_module_names or name in _TAKEN:
        return True
    owners = [name, *importlib.metadata.packages_distributions().get(name, [])]
    installed = (found for owner in owners for found in importlib.metadata.distributions(name=owner))
    return any(found.metadata.get_all("Summary") != [_SUMMARY] for found in installed)


def wheel_path(folder: Path, name: str, version: str) -> Path:
    """Where the wheel will go. Bad names, and a wheel that is there already, are refused."""
    if not re.fullmatch(r"[a-z](?:_?[a-z0-9]){0,59}", name):
        raise ProtoLensError(f"The name {name!r} is what `import` will take, so use a form such as review_model.")
    if _is_taken(name):
        raise ProtoLensError(
            f"The name {name!r} belongs to Python, or to a package that it would replace. Take another."
        )
    if not re.fullmatch(r"(?:0|[1-9]\d*)(?:\.(?:0|[1-9]\d*))*", version, re.ASCII):
        raise ProtoLensError(f"The version must be numbers and dots, such as 1.0, not {version!r}.")
    path = folder / f"{name}-{version}-py3-none-any.whl"
    check_writable(path)
    if path.exists():
        raise ProtoLensError(f"{path} is there already. Give another --version or --out.")
    return path


def _strip_for_the_runtime(model: Model) -> Model:
    """Drop what only training and editing need, and refuse a model that needs JAX."""
    readable = model.encoder is None or (isinstance(model.encoder, Pretrained) and model.encoder.architecture.has_graph)
    if model.extensions.names() or not model.has_default_network or not readable:
        raise ProtoLensError(NEEDS_JAX)
    unneeded: dict[str, Any] = dict.fromkeys(["validation_outputs", "split", "removed", "validated"])
    vocabulary = model.provenance.vocabulary
    if vocabulary is not None:
        unneeded["vocabulary"] = vocabulary.without_rare_words(common_english_words(), model.classes.tolist())
    params = model.params
    if model.encoder is None:  # A student places its windows by itself.
        params = {name: array for name, array in params.items() if name not in ("leaning", "adapter")}
    return dataclasses.replace(model, params=params, provenance=dataclasses.replace(model.provenance, **unneeded))


def _metadata(model: Model, name: str, version: str) -> str:
    needs = _FOR_ANY if model.encoder is None else _FOR_ANY + _FOR_A_TRANSFORMER
    fields = ["Metadata-Version: 2.4", f"Name: {name}", f"Version: {version}", f"Summary: {_SUMMARY}"]
    fields += [f"License-File: {file}" for file in licence_files(model)]
    fields += ["Requires-Python: >=3.11", *(f"Requires-Dist: {need}" for need in needs)]
    card = _CARD.format(name=name, packager=__version__, info=textwrap.indent(info_text(model.info()), "    "))
    return "\n".join([*fields, "Description-Content-Type: text/markdown", "", card])


def _record(files: Mapping[str, bytes], own: str) -> bytes:
    """List each file with its hash and size, and last the list's `own` name."""
    lines = []
    for name, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        lines.append(f"{name},sha256={digest},{len(content)}\n")
    lines.append(f"{own},,\n")
    return "".join(lines).encode()


def write_wheel(model: Model, path: Path) -> None:
    """Write the wheel to a `path` that `wheel_path` gave."""
    model = _strip_for_the_runtime(model)
    name, version, *_ = path.name.split("-")
    source = Path(__file__).parents[1]
    code = sorted(file for pattern in _COPIED for file in source.glob(pattern))
    files = {f"{name}/__init__.py": _INIT.format(version=version).encode()}
    files |= {f"{name}/{file.relative_to(source).as_posix()}": file.read_bytes() for file in code}
    files |= {f"{name}/model/{part}": content for part, content in sorted(model_files(model).items())}
    about = f"{name}-{version}.dist-info"
    files[f"{about}/METADATA"] = _metadata(model, name, version).encode()
    files |= {f"{about}/licenses/{part}": text.encode() for part, text in licence_files(model).items()}
    files[f"{about}/WHEEL"] = b"Wheel-Version: 1.0\nGenerator: protolens\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{about}/RECORD"] = _record(files, f"{about}/RECORD")
    with atomically(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for inside, content in files.items():
            entry = zipfile.ZipInfo(inside)
            entry.create_system = 3  # Unix, on any machine.
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
