"""The report as a browser shows it."""

import dataclasses

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver import Keys
from synthetic import TINY_BERT, planted

from protolens_jax.data.splits import Examples
from protolens_jax.evaluate.metrics import metrics_of
from protolens_jax.evaluate.reporting import Review, source_of
from protolens_jax.predicting import predictor_of
from protolens_jax.report.terminal import metrics_text, prototypes_text
from protolens_jax.runtime.explain.display import explanation_text
from protolens_jax.runtime.records import Example

NASTY = '<!-- x <script>document.title="ran"</script><img src=x onerror="document.title=1">&amp;\x1b[31m'
SHOWN = NASTY.replace("\x1b", "\\x1b")


@pytest.fixture(scope="module")
def hostile(transformer):
    """A model with markup in a label, a name and every prototype, and its explanations and metrics."""
    cards = tuple(
        dataclasses.replace(card, examples=(Example(NASTY, 1.0),) * 2, name=NASTY)
        for card in transformer._model.prototypes
    )
    model = dataclasses.replace(transformer._model, classes=np.array([NASTY, "good"]), prototypes=cards)
    long = f"{'w' * 200} {'we went to town ' * 300}lovely sunny terrace"
    rows = Examples([f"a filthy broken sink {NASTY}", *planted(2, seed=1)[0], long], np.array([0, 1, 1, 1]))
    review = Review(predictor := predictor_of(model), rows, predictor.logits(rows.texts))
    return review, review.cases(), metrics_of(model, review.logits, rows)


@pytest.fixture(scope="module")
def browser(chromium, hostile, tmp_path_factory):
    review, cases, metrics = hostile
    history = [dict.fromkeys(("accuracy", "validation_accuracy", "loss", "cross_entropy"), x) for x in (0.5, 0.9)]
    path, source = tmp_path_factory.mktemp("page") / "report.html", source_of(review.model, NASTY, "tickets.csv", 4)
    path.write_text(review.page(source, cases, {"test": metrics}, history), encoding="utf-8")
    return chromium, path.as_uri()


@pytest.fixture
def page(browser):
    chrome, address = browser
    chrome.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    chrome.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
    chrome.get("about:blank")
    chrome.get(address)
    return chrome


def select(within, selector):
    return within.find_elements("css selector", selector)


def test_markup_is_shown_and_nothing_runs_or_loads(page):
    assert page.title == "ProtoLens report"
    assert not select(page, "img, link, iframe, [src]")
    assert len(select(page, "script")) == 1
    assert f"The model is {SHOWN}, which reads with {TINY_BERT}" in select(page, "#source")[0].text
    assert "tickets.csv: this page explains 4 of its 4 texts" in select(page, "#source")[0].text
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert (
        "".join(
            piece.get_attribute("textContent")
            for piece in select(select(page, ".pl-text")[0], ":scope > :not(.pl-mark)")
        )
        == f"a filthy broken sink {SHOWN}"
    )
    assert select(page, ".pl-opening strong")[0].text == SHOWN
    assert all(SHOWN in card.text and "usage" in card.text for card in select(page, ".gallery section"))


def rows(page):
    return [int(case.get_attribute("id")[4:]) for case in select(page, ".pl-case") if case.is_displayed()]


def tab_to(page, selector):
    for _ in range(200):
        webdriver.ActionChains(page).send_keys(Keys.TAB).perform()
        if page.execute_script("return document.activeElement.matches(arguments[0])", selector):
            return page.switch_to.active_element
    pytest.fail(f"The keyboard does not reach {selector}")


def test_the_filters_work_by_keyboard(page):
    tab_to(page, "#word").send_keys("TERRACE lovely", Keys.ENTER)
    assert rows(page) == [3, 4]
    assert select(page, "#count")[0].text == "2 of 4 texts match."
    tab_to(page, "#clear").send_keys(Keys.ENTER)
    assert rows(page) == [1, 2, 3, 4]
    select(page, "#truth")[0].send_keys("good")
    assert rows(page) == [2, 3, 4]
    tab_to(page, "#mistakes").send_keys(Keys.SPACE)
    assert rows(page) == [2]


def test_a_reason_leads_to_its_prototype_and_back_to_its_texts(page, hostile):
    cases = hostile[1]
    number = cases[2].explanation.reasons[0].prototype
    fired = [case.row for case in cases if number in [reason.prototype for reason in case.explanation.reasons]]
    assert 0 < len(fired) < 4
    tab_to(page, "#row-3 .pl-reason a").send_keys(Keys.ENTER)
    (card,) = select(page, ":target")
    assert card.get_attribute("id") == f"prototype-{number}"
    assert select(page, ".group:has(:target) h3 bdi")[0].text == "good"
    assert [int(link.text) for link in select(card, "a[href^='#row']")] == fired
    tab_to(page, f"a[data-prototype='{number}']").send_keys(Keys.ENTER)
    assert rows(page) == fired
    assert all(select(group, ".drivers i")[0].size["width"] > 50 for group in select(page, ".group"))
    broken = "return [...document.links].filter(a => !document.getElementById(a.hash.slice(1))).length"
    assert page.execute_script(broken) == 0


def test_a_confused_pair_leads_to_its_texts_even_if_they_are_filtered_out(page):
    select(page, "#confusions a[data-truth]")[0].click()
    assert rows(page) == [2]
    select(page, "#word")[0].send_keys("no such words")
    assert rows(page) == []
    select(page, "#confusions a[href='#row-2']")[0].click()
    assert select(page, ":target")[0].is_displayed()


@pytest.mark.parametrize(("width", "media"), [(1200, "screen"), (340, "screen"), (700, "print")])
def test_nothing_hides_in_a_box_or_off_the_page(page, width, media):
    size = {"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media})
    hidden = """return [...document.querySelectorAll('body *:not(svg, svg *, select, option, input)')].filter(
        e => getComputedStyle(e).overflow !== 'visible' || e.getBoundingClientRect().right > innerWidth
    ).map(e => e.outerHTML.slice(0, 80))"""
    assert page.execute_script(hidden) == []
    assert rows(page) == [1, 2, 3, 4]


def test_hovering_links_text_and_prototype_both_ways(page):
    case = select(page, ".pl-case")[2]
    ends = [select(case, "mark.pl-r1")[0], select(case, ".pl-reason.pl-r1")[0]]
    for source, target in (ends, ends[::-1]):
        webdriver.ActionChains(page).move_to_element(select(case, "header")[0]).perform()
        assert target.value_of_css_property("outline-style") == "none"
        webdriver.ActionChains(page).move_to_element(source).perform()
        assert target.value_of_css_property("outline-style") == "solid"


def test_it_reads_without_colour_and_the_figures_add_up(page):
    case = select(page, ".pl-case")[2]
    assert select(case, "mark.pl-for")[0].value_of_css_property("border-bottom-style") == "solid"
    assert {mark.text for mark in select(case, ".pl-text .pl-mark")} == {
        mark.text for mark in select(case, ".pl-reason .pl-mark")
    }
    *parts, total = (float(value.text) for value in select(case, ".pl-value"))
    assert sum(parts) == pytest.approx(total, abs=0.05)


def test_notebooks_and_terminals_show_it_literally_too(hostile):
    review, cases, metrics = hostile
    prototypes, explanations = review.model.listed(), [case.explanation for case in cases]
    fragment = explanations[0]._repr_html_()
    assert "<mark" in fragment
    assert not any(markup in fragment for markup in ("<script", "<!--", "<img", "\x1b"))
    printed = explanation_text(explanations[0], colour=False) + prototypes_text(prototypes) + metrics_text(metrics, "")
    assert "\x1b" not in printed
    assert "\\x1b[31m" in printed
