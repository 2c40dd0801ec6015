"""The report as a browser shows it."""

import dataclasses
import re

import numpy as np
import pytest
from browsing import WIDTHS, check_access, emulate, follow, opened, select, shown, tab_to, until
from selenium import webdriver
from selenium.webdriver import Keys
from synthetic import PHRASES, planted

from protolens_jax.data.splits import Examples
from protolens_jax.evaluate.metrics import measure, metrics_of
from protolens_jax.evaluate.reporting import ScoredExamples
from protolens_jax.inference.predictors import predictor_of
from protolens_jax.report.html import report, source_of
from protolens_jax.report.metrics_text import metrics_text
from protolens_jax.report.model_text import prototypes_text
from protolens_jax.runtime.records import Confusion, Example
from protolens_jax.runtime.targets import ONE_LABEL
from protolens_jax.runtime.terminal import explanation_text
from protolens_jax.runtime.visible import one_line

NASTY = '<!-- x <script>document.title="ran"</script><img src=x onerror="document.title=1">&amp;\x1b[31m'
SHOWN = NASTY.replace("\x1b", "\\x1b")
LONG_NAMES = [f"wrong_exchange_rate_for_withdrawal_{number}" for number in range(150)]


@pytest.fixture(scope="module")
def hostile(transformer):
    """A model with markup in a label, a name and every prototype, and its explanations and metrics."""
    prototypes = tuple(
        dataclasses.replace(one, examples=(Example(NASTY, 1.0),) * 2, name=NASTY)
        for one in transformer._model.prototypes
    )
    model = dataclasses.replace(transformer._model, classes=np.array([NASTY, "good"]), prototypes=prototypes)
    many = f"{PHRASES['good']}. Green road. {PHRASES['bad']}. Old town. {PHRASES['good']}. Near noon. " * 5
    texts = [f"an ant, a filthy broken sink {NASTY}", f"{'w' * 200} we want. {many}", *planted(24, seed=1)[0]]
    rows = Examples(texts, np.array([0, 1, 1, 1, *[0, 1] * 11]))
    review = ScoredExamples(predictor := predictor_of(model), rows, predictor.logits(rows.texts))
    return review, review.cases(), metrics_of(model, review.logits, rows)


@pytest.fixture(scope="module")
def address(hostile, tmp_path_factory):
    review, cases, metrics = hostile
    history = [dict.fromkeys(("accuracy", "validation_accuracy", "loss", "cross_entropy"), x) for x in (0.5, 0.9)]
    path, source = tmp_path_factory.mktemp("page") / "report.html", source_of(review.model, NASTY, "tickets.csv", 26)
    source = source._replace(shortcuts=[{"phrase": NASTY, "label": "good", "texts": 50, "share": 1.0}])
    path.write_text(review.page(source, cases, {"test": metrics}, history), encoding="utf-8")
    return path.as_uri()


@pytest.fixture(params=WIDTHS)
def width(request):
    return request.param


@pytest.fixture
def page(chromium, address, width):
    return opened(chromium, f"{address}#view=texts", width)


def rows(page):
    return [int(link.removeprefix("Row ")) for link in shown(page, ".pl-case header a")]


def test_markup_is_shown_and_nothing_runs_or_loads(chromium, address):
    page = opened(chromium, address)
    assert f"The model is {SHOWN}, which reads with bert" in shown(page, "#source")[0]
    follow(page, "nav a[href$=prototypes]")
    assert [SHOWN in card for card in shown(page, "article")] == [True] * 6
    follow(page, "nav a[href$=texts]")
    parts = select(select(page, ".pl-text")[0], ":scope > :not(.pl-mark)")
    assert "".join(part.get_attribute("textContent") for part in parts) == f"an ant, a filthy broken sink {SHOWN}"
    assert (page.title, select(page, "img, link, iframe, [src]")) == ("ProtoLens report", [])
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_every_view_is_accessible_and_fits(chromium, address, width):
    page = opened(chromium, address, width)
    for view in ("overview", "texts&row=1&q=ant", "prototypes", "scores"):
        page.get(f"{address}#view={view}")
        check_access(page, width)


def test_it_opens_on_what_matters_and_each_part_leads_to_its_texts(chromium, address, width, hostile):
    page, wrong = opened(chromium, address, width), [case.row for case in hostile[1] if case.wrong]
    assert shown(page, "h2")[:4] == [
        "Accuracy",
        "Boilerplate gives the label away",
        "Most often confused",
        "Most used prototypes",
    ]
    for part in ("accuracy", "confusions", "shortcuts", "strongest"):
        follow(page, f"#{part} a")
        found = until(page, lambda: rows(page))
        assert (
            3 in found and set(found) <= set(wrong) if part in ("accuracy", "confusions") else shown(page, ".pl-fired")
        )
        page.back()


def test_a_search_finds_whole_words_and_marks_them(page):
    tab_to(page, "[name=q]").send_keys("ANT", Keys.ENTER)
    assert (rows(page), shown(page, ".pl-hit"), shown(page, ".count")) == ([1], ["ant"], ["1 to 1 of 1 texts."])
    tab_to(page, ".filters a").send_keys(Keys.ENTER)
    assert rows(page) == list(range(1, 11))
    follow(page, "[rel=next]")
    assert rows(page) == list(range(11, 21))


def test_a_search_matches_words_as_they_are_typed(chromium, address):
    page = opened(chromium, f"{address}#view=texts")
    for query, hits in (
        ("ants", []),
        ('"an ant"', ["an ant"]),
        ("'an ant'", ["an ant"]),
        ("\u2018an ant\u2019 ", ["an ant"]),
        ("an-ant", ["an ant"]),
        ("ant,", ["ant"]),
        ('"ant an"', []),
        ("a-nt", []),
        ("ant%", []),
    ):
        select(page, "[name=q]")[0].clear()
        select(page, "[name=q]")[0].send_keys(query)
        assert (query, shown(page, ".pl-hit")) == (query, hits)


def test_a_count_says_how_many_of_its_texts_are_on_the_page(chromium, hostile, tmp_path, monkeypatch):
    monkeypatch.setattr("protolens_jax.evaluate.reporting._CASES", 8)
    monkeypatch.setattr("protolens_jax.evaluate.reporting._MISTAKES", 3)
    model = hostile[0].model
    rows = Examples(planted(30, seed=1)[0], np.array([1, 0] * 6 + [0, 1] * 9))
    review = ScoredExamples(hostile[0].predictor, rows, np.eye(2)[[0, 1] * 15])
    metrics = {"test": metrics_of(model, review.logits, rows)}
    (tmp_path / "r.html").write_text(review.page(source_of(model, "m", "t.csv", 30), review.cases(), metrics), "utf-8")
    page = opened(chromium, address := (tmp_path / "r.html").as_uri())
    assert shown(page, "#accuracy a") == ["Read 3 of the 12 mistakes"]
    follow(page, "#accuracy a")
    assert "of 12 texts. This page holds 3 of them. The scores count every text" in shown(page, ".count")[0]
    for filters, count in (("truth=good", "of 15 texts. This page"), ("predicted=good", "texts on this page.")):
        page.get(f"{address}#view=texts&{filters}")
        assert count in shown(page, ".count")[0]


def test_a_class_keeps_its_colour_and_sign_from_text_to_text(transformer):
    for label, side, sign in (("good", "for", "+"), ("bad", "against", "-")):
        html = transformer.explain([PHRASES[label]])[0]._repr_html_()
        assert f'<mark class="pl-{side} pl-listed' in html
        assert "Evidence for good (+) or for bad (-)" in re.sub("<[^>]*>", "", html)
        assert re.findall(r'class="pl-value">(.)', html)[-1] == sign


def test_reasons_with_no_space_between_them_are_set_apart(chromium, transformer, tmp_path):
    html = transformer.explain([f"{PHRASES['bad']}.{PHRASES['good'].title()}"])[0]._repr_html_()
    (tmp_path / "r.html").write_text(html, encoding="utf-8")
    first, second = select(opened(chromium, (tmp_path / "r.html").as_uri()), ".pl-text mark")
    assert [mark.value_of_css_property("margin-left") == "0px" for mark in (first, second)] == [True, False]


def test_a_long_quote_is_cut_between_words_and_says_so(transformer):
    assert one_line("The bathroom, however, was unspeakable", 30) == "The bathroom, however, was..."
    assert one_line("x" * 40, 10) == "xxxxxxx..."
    explanation = transformer.explain([f"{PHRASES['bad']}. " * 9])[0]
    assert re.search(r'because of "(filthy broken sink\. )+filthy( broken)?( sink)?\.\.\."', str(explanation))


def test_reloading_keeps_the_place(page):
    page.execute_script("scrollTo(0, 400)")
    until(page, lambda: page.execute_script("return history.state?.y") == 400)
    page.refresh()
    assert page.execute_script("return scrollY") == 400


def test_back_returns_to_the_same_place_filters_and_open_cards(page, width):
    tab_to(page, "[name=q]").send_keys("terrace")
    before, weaker = rows(page), shown(page, "#row-2 .pl-reason")
    tab_to(page, "#row-2 summary").send_keys(Keys.ENTER)
    assert len(shown(page, "#row-2 .pl-reason")) > len(weaker)
    until(page, lambda: "open=" in page.current_url)
    link = tab_to(page, "#row-2 details a")
    place, number = page.execute_script("return scrollY"), link.get_attribute("href").rpartition("=")[2]
    link.send_keys(Keys.ENTER)
    assert [f"Prototype {number} " in card for card in shown(page, "article")] == [True]
    follow(page, "article a")
    assert len(shown(page, ".pl-text:has(.pl-fired)")) == len(rows(page)) > 0
    assert {mark.get_attribute("data-prototype") for mark in select(page, ".pl-fired")} == {number}
    assert len(shown(page, ".pl-reason.pl-fired")) == len(select(page, ".pl-reason.pl-fired"))  # None is folded away.
    page.back()
    page.back()
    assert (page.execute_script("return scrollY"), place > 0) == (place, True)
    for view in (page, None):  # The address alone gives the same view.
        view = view or opened(page, page.current_url, width)
        assert (rows(view), select(view, "[name=q]")[0].get_attribute("value")) == (before, "terrace")
        assert len(shown(view, "#row-2 .pl-reason")) > len(weaker)


def test_one_explanation_prints_whole_and_reads_without_colour(page, width, hostile):
    page.execute_script("window.print = () => dispatchEvent(new Event('beforeprint'))")
    select(page, "#row-2 .pl-print")[0].click()
    emulate(page, width, "print", "dark")
    assert (rows(page), shown(page, "nav, h1, button")) == ([2], [])
    assert f"From the model {SHOWN}" in shown(page, ".pl-key")[0]
    figures = list(map(float, shown(page, ".pl-reason:not(summary) .pl-value")))
    assert len(figures) == len(hostile[1][1].explanation.reasons) + 2
    assert sum(figures[:-1]) == pytest.approx(figures[-1], abs=0.1)
    styles = [
        select(page, f"#row-2 mark.pl-{side}")[0].value_of_css_property("border-bottom-style")
        for side in ("for", "against")
    ]
    assert styles == ["solid", "dashed"]
    assert select(page, "#row-2")[0].value_of_css_property("background-color") == "rgba(255, 255, 255, 1)"


def test_hovering_links_text_and_prototype_both_ways(chromium, address):
    page = opened(chromium, f"{address}#view=texts&row=4")
    ends = [select(page, "mark.pl-r1")[0], select(page, ".pl-reason.pl-r1")[0]]
    for source, target in (ends, ends[::-1]):
        webdriver.ActionChains(page).move_to_element(select(page, "h1")[0]).perform()
        assert target.value_of_css_property("outline-style") == "none"
        webdriver.ActionChains(page).move_to_element(source).perform()
        assert target.value_of_css_property("outline-style") == "solid"


def many_classes(count):
    return measure(ONE_LABEL, np.roll(np.eye(count), 1, axis=0), np.arange(count), np.array(LONG_NAMES[:count]))


def test_long_names_of_many_classes_fit_and_break_between_words(chromium, transformer, tmp_path):
    pairs, model = [Confusion(*LONG_NAMES[:2], [0], [1])], transformer._model
    html = report(
        model.public_prototypes(), source_of(model, "m"), metrics={"test": many_classes(150)}, confusions=pairs
    )
    (tmp_path / "r.html").write_text(html, encoding="utf-8")
    broken = """return [...document.querySelectorAll('.name')].flatMap(name => [...name.childNodes]).filter(word => {
        const range = new Range(); range.selectNodeContents(word); return range.getClientRects().length > 1 }).length"""
    for view in ("overview", "scores"):
        page = opened(chromium, f"{(tmp_path / 'r.html').as_uri()}#view={view}", 390)
        assert (
            page.execute_script(
                "return [document.documentElement.scrollWidth <= 390, document.body.scrollHeight < 3000]"
            )
            == [True] * 2
        )
        assert (LONG_NAMES[0] in shown(page, ".name"), page.execute_script(broken)) == (True, 0)


def test_a_matrix_that_does_not_fit_a_terminal_gives_way_to_pairs(monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    assert "true \\ predicted" in metrics_text(many_classes(2), "")
    lines = metrics_text(many_classes(12), "").splitlines()
    assert (max(map(len, lines)) <= 120, any("commonest mistakes" in line for line in lines)) == (True, True)


def test_notebooks_and_terminals_show_it_literally_too(hostile):
    review, cases, metrics = hostile
    prototypes, explanations = review.model.public_prototypes(), [case.explanation for case in cases]
    fragment = explanations[0]._repr_html_()
    assert "<mark" in fragment
    assert not any(markup in fragment for markup in ("<script", "<!--", "<img", "\x1b"))
    printed = explanation_text(explanations[0], colour=False) + prototypes_text(prototypes) + metrics_text(metrics, "")
    assert "\x1b" not in printed
    assert "\\x1b[31m" in printed
