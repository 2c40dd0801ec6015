"""HTML is read as a person sees it, with offsets into its source."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from synthetic import PHRASES

from protolens_jax.text.cutter import Cutter
from protolens_jax.text.markup import rendered

MAIL = """<!DOCTYPE html><html><head><title>{0}</title><style>
.cell {{ margin: 0; content: "{0}" }}
</style></head><body><!-- {0} --><div style="DISPLAY: none">{0} <div>{0}</div> {0}</div>
<table><tr><td class="cell"
 title='a > b' nowrap>{1}<o:p></o:p></td></tr></table><script>if (a < b) "{0}"</script></body></html>"""


def read(text):
    return " ".join((cutter := Cutter(12, tight=False)).strings(cutter.cut([text])))


@pytest.mark.parametrize(
    ("source", "seen"),
    [
        (MAIL.format("hidden words", "It is late."), "It is late"),
        ("I don&rsquo;t like the caf&eacute; &amp; bar", "I don\u2019t like the café & bar"),
        ('<p hidden>no</p><p class="hidden" style="overflow: hidden">yes</p>', "yes"),
        ("<!--[if mso]>no<![endif]--><!--[if !mso]><!-->yes<!--<![endif]-->", "yes"),
        ("my <style> never closed", "my never closed"),
        ("an open <!-- hides nothing",) * 2,
        ("price <a third, says <nobody>",) * 2,
    ],
)
def test_what_is_read(source, seen):
    assert read(source) == seen


@given(
    st.lists(st.sampled_from(["<p>", "</p>", "<!--", "-->", "<style>", "</style>", "&amp;", "&#x1F600;", "é ", "<"]))
)
def test_no_character_moves(pieces):
    assert len(rendered("".join(pieces))) == len("".join(pieces))


def test_html_mail_gets_the_answer_of_its_plain_text(transformer):
    plain = f"we went {PHRASES['bad']}"
    mail = MAIL.format(PHRASES["good"], plain)
    assert_allclose(*transformer.predict_proba([mail, plain]), atol=1e-5)
    assert_allclose(*transformer.assess([mail, plain])["familiarity"], atol=1e-4)
    reason = transformer.explain([mail])[0].reasons[0]
    assert mail[reason.start : reason.end] == reason.text in plain
