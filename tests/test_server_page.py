"""The server's page in a browser."""

import contextlib
import json
import shlex
import socket
import threading

import httpx
import pytest
import uvicorn
from browsing import WIDTHS, check_access, follow, opened, select, shown, until
from selenium.webdriver import Keys
from synthetic import PHRASES

from protolens_jax.serve.answers import Answers
from protolens_jax.serve.app import create_app
from protolens_jax.serve.batching import Batcher, BusyError

NASTY = '<img src=x onerror="document.title=1">'
TEXT = "filthy broken sink. We went to town"
QUICKER_TIMERS = "const real = setTimeout; window.setTimeout = (work, wait) => real(work, wait / 5);"


@contextlib.contextmanager
def serving(app, port=0):
    with socket.create_server(("127.0.0.1", port)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, ws="none", log_level="critical"))
        thread = threading.Thread(target=server.run, args=[[listener]])
        port = listener.getsockname()[1]
        thread.start()
        try:
            yield port
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def app(transformer):
    return create_app(transformer._model, "model")


@pytest.fixture(params=WIDTHS)
def width(request):
    return request.param


@pytest.fixture
def page(chromium, app, width):
    with serving(app) as port:
        yield opened(chromium, f"http://127.0.0.1:{port}/", width)


def paste(page, text, times=1):
    """In place of what the box holds."""
    script = "const box = document.getElementById('text'); box.value = arguments[0].repeat(arguments[1]);"
    page.execute_script(script + "box.dispatchEvent(new Event('input'))", text, times)


def explained(page, words):
    until(page, lambda: words in "".join(shown(page, "#result[aria-busy=false] .pl-text")))


def test_a_slow_change_is_compared_with_the_text_as_it_was_and_both_survive_a_reload(page, width):
    box = select(page, "#text")[0]
    box.send_keys(TEXT)
    explained(page, "town")
    box.send_keys(Keys.HOME, Keys.DELETE * 18, "lovely su")
    explained(page, "lovely su")
    box.send_keys("nny terrace")
    for move in (
        lambda: None,
        page.refresh,
        lambda: (follow(page, "a[href=docs]"), until(page, lambda: "API" in page.title), page.back()),
    ):
        move()
        explained(page, "terrace")
        rows = shown(page, "#moved tr")
        assert [row.split("\t")[1] for word in ("sink", "terrace") for row in rows if word in row] == ["gone", "added"]
        came = next(row for row in rows if "terrace" in row).split("\t")[-1]
        assert (came[0], came in shown(page, ".pl-value")) == ("+", True)  # Plus is for "good" in every text.
    check_access(page, width)
    select(page, "#pin")[0].click()
    until(page, lambda: not shown(page, "#moved"))
    select(page, "#pin")[0].click()
    paste(page, TEXT)
    assert "good went from" in until(page, lambda: shown(page, "#moved p"))[0]


def test_each_fault_gets_a_message_beside_the_box_until_its_cause_has_gone(chromium, app, width, monkeypatch):
    def told(words):
        until(page, lambda: words in shown(page, "#message")[0])
        assert not shown(page, ".pl-case")
        assert select(page, "#text")[0].rect["y"] + select(page, "#text")[0].rect["height"] < 700

    def failing(error):
        monkeypatch.setattr(Batcher, "submit", lambda *_: (_ for _ in ()).throw(error))
        paste(page, TEXT)

    with serving(app) as port:
        page = opened(chromium, f"http://127.0.0.1:{port}/", width)
        page.execute_script(QUICKER_TIMERS)
        for name, limit in (("runtime.inputs.MAX_CHARACTERS", 500), ("serve.schemas.MAX_BODY_BYTES", 500)):
            paste(page, TEXT)
            explained(page, "town")
            assert shown(page, "#message") == [""]
            monkeypatch.setattr(f"protolens_jax.{name}", limit)
            paste(page, "word\n", 200)
            told("too long")
        failing(ZeroDivisionError())
        told("could not answer (status 500)")
        failing(BusyError())
        told("queue is full")
        monkeypatch.undo()
        explained(page, "town")
    paste(page, "lovely sunny terrace")
    told("does not answer")
    with serving(app, port):
        explained(page, "terrace")
        assert shown(page, "#message") == [""]


def test_a_text_that_is_too_long_cannot_be_pinned(page):
    paste(page, "word ", 100_001)
    assert not select(page, "#pin")[0].is_enabled()
    paste(page, TEXT)
    explained(page, "town")


def test_a_text_that_needs_review_says_why_and_markup_stays_text(page):
    paste(page, f"{NASTY} Zimmer leider ziemlich schmutzig gewesen")
    explained(page, NASTY)
    assert "unlike the texts" in shown(page, "#review")[0]
    assert (page.title, select(page, "img")) == ("ProtoLens", [])


def test_only_a_text_with_reasons_on_both_sides_is_said_to_pull_both_ways(transformer):
    texts = [f"{PHRASES['bad']}. {PHRASES['good']}.", f"{PHRASES['bad']}, but {PHRASES['bad']}"]
    opposed, agreed = (" ".join(why) for _, why in Answers(transformer._model).for_display(texts))
    assert ("both ways" in opposed, "both ways" in agreed) == (True, False)


def test_a_search_of_the_prototypes_reads_their_phrases_alone(page, transformer):
    follow(page, "nav a[href$=prototypes]")
    for word in ("usage", transformer.prototypes()[0].text.split()[1]):
        select(page, "[name=q]")[0].send_keys(Keys.BACKSPACE * 9, word)
        assert len(shown(page, "article")) == sum(word in p.text.split() for p in transformer.prototypes())


def test_each_route_has_a_curl_call_that_works(page, width):
    page.get(page.current_url.partition("#")[0] + "docs")
    check_access(page, width)
    calls = list(map(shlex.split, shown(page, "pre")))
    assert len(calls) == 4
    for _, url, *options in calls:
        flags = dict(zip(options[::2], options[1::2], strict=True))
        body = {"json": json.loads(flags["-d"]), "headers": [flags["-H"].split(": ")]} if flags else {}
        assert httpx.request("POST" if flags else "GET", url, trust_env=False, **body).status_code == 200
