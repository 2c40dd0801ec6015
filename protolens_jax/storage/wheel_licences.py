"""The licences and notices that a wheel must carry, for its code and for its encoder's weights."""

import importlib.metadata
from pathlib import Path

from protolens_jax.config.settings import ENGLISH, MULTILINGUAL
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.model import Model

_E5_TERMS = "the MIT License, copyright Microsoft Corporation. LICENSE has its terms"
_APACHE_FILE = "LICENSE-Apache-2.0"
_APACHE_TERMS = f"the Apache License 2.0, whose text is in {_APACHE_FILE}"
_ENCODER_TERMS = {
    ENGLISH: _E5_TERMS,
    "intfloat/e5-base-v2": _E5_TERMS,
    MULTILINGUAL: _APACHE_TERMS,
    "sentence-transformers/all-MiniLM-L6-v2": _APACHE_TERMS,
    "sentence-transformers/all-MiniLM-L12-v2": _APACHE_TERMS,
    "sentence-transformers/all-mpnet-base-v2": _APACHE_TERMS,
    "distilbert/distilbert-base-uncased": _APACHE_TERMS,
    "google-bert/bert-base-uncased": _APACHE_TERMS,
    "google-bert/bert-base-cased": _APACHE_TERMS,
    "google-bert/bert-base-multilingual-cased": _APACHE_TERMS,
}
_UNKNOWN_TERMS = "terms of its own, which its model card gives. Add any text that they ask for before you pass this on"
_NOTICE = """The code in runtime/, text/ and legacy/ is from ProtoLens in JAX, under the terms in LICENSE.

The weights in model/ are copied from the encoder {encoder}, or were learned from it.
That encoder is published under {terms}.

The model also holds phrases from its training texts, whose terms are those of their owners.
"""
_READER_NOTICE = """
The weights also hold, or were learned from, ProtoLens's opinion reader. It was taught by e5-large-v2 (Microsoft) and
roberta-large (Facebook), both under the MIT License. It learned from DynaSent (Potts, Wu, Geiger and Kiela 2021) and
CEBaB (Abraham et al. 2022), both under CC BY 4.0, and from VADER's ratings (Hutto and Gilbert 2014, MIT License).
"""


def licence_files(model: Model) -> dict[str, str]:
    encoder = model.settings["encoder.name"]
    terms = _ENCODER_TERMS.get(encoder.partition("@")[0], _UNKNOWN_TERMS)
    own = importlib.metadata.distribution("protolens-jax").read_text("licenses/LICENSE")
    if own is None:
        raise ProtoLensError(
            "This installation of ProtoLens lacks its licence, which a wheel must carry. Reinstall it."
        )
    name = Path(encoder).name if Path(encoder).is_dir() else encoder
    files = {"LICENSE": own, "NOTICE": _NOTICE.format(encoder=name, terms=terms)}
    if model.moods is not None:
        files["NOTICE"] += _READER_NOTICE
    if terms == _APACHE_TERMS:
        files[_APACHE_FILE] = (Path(__file__).parent / "licences" / "Apache-2.0.txt").read_text("utf-8")
    return files
