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

from protolens_jax.report.info import edit_text
from protolens_jax.runtime.explain import summary
from protolens_jax.text.display import visible

_LONGEST_WORD = 18


def _name(label: Any) -> Markup:
    """A class's name, which breaks between its words, and within one only if that could not fit."""
    words = re.split(r"(?<=[_/.,])(?=[^\W\d])|(?<=[a-z])(?=[A-Z])", visible(label))
    long = any(len(part) > _LONGEST_WORD for word in words for part in word.split())
    return Markup('<bdi class="name{}">{}</bdi>').format(" long" * long, Markup("<wbr>").join(words))


def _keys(keys: Mapping[str, Any]) -> str:
    return json.dumps(
        {name: list(map(visible, summary.as_list(own))) for name, own in keys.items()}, separators=(",", ":")
    )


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
    names = ("summarise", "resemblance", "key_word_parts", "label_text", "columns_text", "origin")
    environment.globals |= {name: getattr(summary, name) for name in names} | {"edit_text": edit_text}
    environment.filters |= {"name": _name, "keys": _keys, "shown": visible, "zip": zip}
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment


def filled(template: str, *scripts: str, **values: Any) -> str:
    """The `scripts` are joined into one, which the page's security policy allows by its hash."""
    code = "\n".join(_templates().get_template(name).render() for name in scripts)
    script = Markup(code), base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    return _templates().get_template(template).render(script=script, **values)
