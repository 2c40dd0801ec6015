"""Fill a template. Users' text stays text, and a page runs one script and loads nothing."""

import base64
import functools
import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

import jinja2
from markupsafe import Markup

from protolens_jax.report.model_text import edit_text
from protolens_jax.runtime.display import (
    Explained,
    account_of,
    as_list,
    columns_text,
    key_word_parts,
    label_text,
    origin,
    resemblance,
)
from protolens_jax.runtime.visible import one_line, visible

_LONGEST_WORD = 18
"""A longer word may break in the middle, since it would not fit in a narrow column."""
FEW_CLASSES = 3
"""Up to this many classes have a fixed order on a page, as negative, neutral and positive do."""


def _as_class_name(label: Any) -> Markup:
    """A class's name, which breaks between its words, and within one only if that could not fit."""
    words = re.split(r"(?<=[_/.,])(?=[^\W\d])|(?<=[a-z])(?=[A-Z])", visible(label))
    has_a_long_word = any(len(part) > _LONGEST_WORD for word in words for part in word.split())
    style = "name long" if has_a_long_word else "name"
    return Markup('<bdi class="{}">{}</bdi>').format(style, Markup("<wbr>").join(words))


def _keys_as_json(keys: Mapping[str, Any]) -> str:
    shown = {name: [visible(key) for key in as_list(own)] for name, own in keys.items()}
    return json.dumps(shown, separators=(",", ":"))


def plus_sign(explanation: Explained, label: Any = None, rival: Any = None) -> int:
    """Give 1 if a page shows evidence for `label` as plus, and -1 if that for `rival`. They default to the verdict's.

    A class should keep its colour and its sign from text to text. So among a few classes, plus is for the later of the
    two, and among several labels it is for the label. Among many classes no order could hold, and it is for `label`.
    """
    classes = list(explanation.baseline)
    if label is None:
        label, rival = explanation.label, explanation.rival
    if explanation.scale or len(classes) > FEW_CLASSES:
        return 1
    if explanation.of_several:
        return 1 if label == classes[0] else -1
    return 1 if classes.index(label) > classes.index(rival) else -1


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("protolens_jax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else visible(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    functions = (account_of, resemblance, key_word_parts, label_text, columns_text, origin, edit_text, plus_sign)
    environment.globals |= {function.__name__: function for function in functions}
    environment.filters |= {
        "name": _as_class_name,
        "keys": _keys_as_json,
        "shown": visible,
        "one_line": one_line,
        "zip": zip,
    }
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment


def render(template: str, *scripts: str, **values: Any) -> str:
    """Fill a template, in which users' text stays text. The `scripts` become one, which the page allows by its hash."""
    code = "\n".join(_templates().get_template(name).render() for name in scripts)
    digest = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    return _templates().get_template(template).render(script=(Markup(code), digest), **values)
