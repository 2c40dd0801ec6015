"""Tell copies of a text from other texts."""

import hashlib
import re
from collections.abc import Iterable

import numpy as np

_NOT_A_WORD = re.compile(r"""[\s.,;:!?'"\u2018\u2019\u201c\u201d]+""")


def text_keys(texts: Iterable[str]) -> np.ndarray:
    """A number for each text that its copies share. A copy may differ in letter case, spaces and punctuation."""
    plain = (_NOT_A_WORD.sub("", text.casefold()) or text for text in texts)
    digests = (hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).digest() for text in plain)
    return np.frombuffer(b"".join(digests), "<u8")
