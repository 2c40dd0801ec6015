import asyncio
import contextlib
import re
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from numpy.testing import assert_allclose
from synthetic import finish, planted

from protolens_jax.cli import serving
from protolens_jax.cli.main import main
from protolens_jax.runtime.abandoning import AbandonedError
from protolens_jax.serve import schemas
from protolens_jax.serve.answers import Answers
from protolens_jax.serve.batching import Batcher, BusyError

TEXTS = planted(12, seed=1)[0]
STALLED = [b"", b"POST /predict HT", b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"]
NASTY = '<img src=x onerror="document.title=1"> \u202e'


def started(python, folder):
    (folder.parent / "home").mkdir()
    home = dict.fromkeys(["HOME", "TMPDIR", "XDG_CACHE_HOME", "PROTOLENS_CACHE"], str(folder.parent / "home"))
    process = python(
        "-c",
        "from protolens_jax.serve import schemas; schemas.SECONDS_FOR_A_REQUEST = 3\n"
        "from protolens_jax.cli.main import main; exit(main())",
        "serve",
        folder,
        "--port=0",
        "--allow-host=Proxy.example",
        "--dtype=int8",
        **home,
    )
    address = next(found[0] for line in process.stdout if (found := re.search(r"http://127\.0\.0\.1:\d+", line)))
    # A connection that is kept could reach the server's short deadline just as the next request is sent on it.
    limits = httpx.Limits(max_keepalive_connections=0)
    return process, httpx.Client(base_url=address, timeout=60, trust_env=False, limits=limits)


def test_the_server_from_start_to_sigterm(sped_up, python, tmp_path):
    """One test, since a server takes long to start."""
    sped_up.save(tmp_path / "model")
    process, client = started(python, tmp_path / "model")
    with client:
        stalled = [socket.create_connection(("127.0.0.1", client.base_url.port), 30) for _ in STALLED]
        for connection, start in zip(stalled, STALLED, strict=True):
            connection.sendall(start)
        check_routes(client, type(sped_up).load(tmp_path / "model", dtype="int8"))
        check_hosts(client)
        check_refusals(client)
        assert main(["serve", str(tmp_path / "model"), f"--port={client.base_url.port}"]) == 1
        for connection in stalled:
            with connection, contextlib.suppress(ConnectionResetError):
                assert connection.recv(1) == b""

        def body():
            yield b'{"texts": ["a filthy '
            client.get("/health")  # By its answer, the server has this request too.
            process.send_signal(signal.SIGTERM)
            with contextlib.suppress(ConnectionError):
                while True:  # Until it has stopped listening.
                    socket.create_connection(("127.0.0.1", client.base_url.port), 30).close()
            yield b'broken sink"]}'

        last = client.post("/predict", content=body(), headers={"content-type": "application/json"})
    assert last.json()["results"][0]["label"] == "bad"
    assert finish(process) == ""  # No text is logged.
    assert not list((tmp_path / "home").iterdir())


def check_routes(client, model):
    assert client.get("/health").json() == {"status": "ok"}
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda text: client.post("/predict", json={"texts": [text]}).json(), TEXTS))
    results = [schemas.Predictions(**reply).results[0] for reply in replies]
    assert [result.label for result in results] == model.predict(TEXTS).tolist()
    assert_allclose([list(result.probabilities.values()) for result in results], model.predict_proba(TEXTS), atol=1e-5)
    explained = client.post("/explain", json={"texts": [TEXTS[0], ""], "key_words": True}).json()
    assert schemas.Explanations(**explained).results[0].reasons[0].text == model.explain(TEXTS)[0].reasons[0].text
    (blank,) = schemas.Predictions(**client.post("/predict", json={"texts": [" "]}).json()).results
    assert (blank.label, blank.needs_review, explained["results"][1]["label"]) == (None, True, None)
    assert client.post("/predict", json={"texts": []}).json() == {"results": []}
    half = client.post("/explain", content=rb'{"texts": ["sink \ud83d"]}', headers={"content-type": "application/json"})
    assert half.json()["results"][0]["text"] == "sink \ud83d"
    listed = schemas.Prototypes(**client.get("/prototypes").json()).prototypes
    assert [p.text for p in listed] == [p.text for p in model.prototypes()]
    assert set(client.get("/openapi.json").json()["paths"]) == {"/predict", "/explain", "/prototypes", "/health"}
    assert "needs_review" in client.get("/docs").text
    assert not re.search(r"https?://(?!127\.0\.0\.1)", client.get("/docs").text + client.get("/").text)


def check_hosts(client):
    hosts = {
        "localhost:1": 200,
        "[::1]:80": 200,
        "proxy.example:443": 200,
        "rebound.example": 400,
        "127.0.0.1.example": 400,
    }
    assert {host: client.get("/prototypes", headers={"host": host}).status_code for host in hosts} == hosts
    assert client.post("/predict", content=b'{"texts": []}').status_code == 422  # As another site's page could send it.


def check_refusals(client):
    for options, status, message in [
        ({"json": {"texts": "secret"}}, 422, "valid list"),
        ({"json": {"texts": [1]}}, 422, "texts.0"),
        ({"content": b"{secret"}, 422, "Send JSON"),
        ({"json": {"texts": ["secret"] * 1001}}, 422, "1,000 texts"),
        ({"json": {"texts": ["secret " * 80_000]}}, 422, "limit is 500,000"),
        ({"content": b" " * 4_000_001}, 413, "4,000,000 bytes"),
        ({"content": iter([b" " * 1_000_001] * 4)}, 413, "4,000,000 bytes"),
    ]:
        reply = client.post("/predict", **options)
        assert (reply.status_code, message in reply.json()["detail"], "secret" in reply.text) == (status, True, False)


def test_waiting_requests_share_a_batch_until_the_queue_is_full():
    batches = []

    def work(texts):
        batches.append(len(texts))
        return [1 / int(text) for text in texts]

    async def run():
        batcher, count = Batcher(), schemas.MAX_WAITING_REQUESTS
        asked = (batcher.submit(work, [str(n), "1"]) for n in range(1, count + 2))
        *results, refused = await asyncio.gather(*asked, return_exceptions=True)
        assert (results, batches) == ([[1 / n, 1] for n in range(1, count + 1)], [2 * count])
        assert isinstance(refused, BusyError)
        with pytest.raises(ZeroDivisionError):
            await batcher.submit(work, ["0"])
        batches.clear()
        busy, free = threading.Event(), threading.Event()
        running = asyncio.create_task(batcher.submit(lambda texts: [(busy.set(), free.wait(30))], ["busy"]))
        await asyncio.to_thread(busy.wait, 30)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(batcher.submit(work, ["3", "4"]), 0.01)
        free.set()
        assert (await batcher.submit(work, ["2"]), batches) == ([0.5], [1])
        await running

    asyncio.run(run())


@pytest.mark.parametrize("kind", ["transformer", "paper"])
def test_work_stops_when_its_client_leaves_and_the_next_request_is_answered(kind, request):
    answers, outcomes = Answers(request.getfixturevalue(kind)._model), []
    begun, left = threading.Event(), threading.Event()

    def work(texts):
        begun.set()
        left.wait(30)
        try:
            return answers.for_display(texts)
        except Exception as error:
            outcomes.append(type(error))
            raise

    async def run():
        batcher = Batcher()
        abandoned = asyncio.create_task(batcher.submit(work, [" ".join(TEXTS)]))
        await asyncio.to_thread(begun.wait, 30)
        abandoned.cancel()
        left.set()
        return await batcher.submit(answers.predictions, ["a filthy broken sink"])

    assert [result["label"] for result in asyncio.run(run())] == ["bad"]
    assert outcomes == [AbandonedError]


def test_the_socket_is_asked_for_as_a_stream(monkeypatch):
    def as_on_windows(host, port, type=0, **_):
        return [(socket.AF_INET, type, 0, "", (host, port))]

    monkeypatch.setattr(socket, "getaddrinfo", as_on_windows)
    with serving._bind("127.0.0.1", 0) as listener:
        assert listener.type == socket.SOCK_STREAM
