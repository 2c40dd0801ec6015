"""The server's routes, and the queue behind them."""

import asyncio
import collections
import json
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse

from protolens_jax import __version__
from protolens_jax.report.html import api_page, source_of, trial_fragment, trial_page
from protolens_jax.runtime.abandoning import abandoned_when
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.inputs import as_texts
from protolens_jax.runtime.model import Model
from protolens_jax.serve import schemas
from protolens_jax.serve.answers import Answers
from protolens_jax.serve.guards import BodyLimit, KnownHosts
from protolens_jax.serve.schemas import MAX_TEXTS, MAX_WAITING_CHARACTERS, MAX_WAITING_REQUESTS

# Requests that arrive while the model is busy are answered together.

Work = Callable[[Sequence[str]], list[Any]]
"""From texts to a result for each."""
_BATCH_CHARACTERS = 200_000
"""Requests are answered together up to this much text, so that none waits long for the others."""


class BusyError(Exception):
    """The queue is full."""


class _Job(NamedTuple):
    work: Work
    texts: Sequence[str]
    characters: int
    results: asyncio.Future[list[Any]]


def _answer(batch: Sequence[_Job]) -> list[Any]:
    """Work on the texts of all these jobs, but only while a client waits for one of them."""
    texts = [text for job in batch for text in job.texts]
    with abandoned_when(lambda: all(job.results.cancelled() for job in batch)):
        return batch[0].work(texts)


class Batcher:
    """Answers together the requests that arrive while the model is busy. No request waits for a batch to fill."""

    def __init__(self) -> None:
        self._waiting: collections.deque[_Job] = collections.deque()
        self._thread = ThreadPoolExecutor(1)
        self._running: asyncio.Task[None] | None = None

    async def submit(self, work: Work, texts: Sequence[str]) -> list[Any]:
        job = _Job(work, texts, sum(map(len, texts)), asyncio.get_running_loop().create_future())
        characters = job.characters + sum(other.characters for other in self._waiting)
        if len(self._waiting) >= MAX_WAITING_REQUESTS or characters > MAX_WAITING_CHARACTERS:
            raise BusyError
        self._waiting.append(job)
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._drain())
        try:
            return await job.results
        except asyncio.CancelledError:  # Nobody waits for it any more.
            self._waiting = collections.deque(other for other in self._waiting if other is not job)
            raise

    def _next_batch(self) -> list[_Job]:
        """The oldest job, and as many others of its kind as fit."""
        batch = [self._waiting.popleft()]
        texts, characters = len(batch[0].texts), batch[0].characters
        for _ in range(len(self._waiting)):
            job = self._waiting.popleft()
            fits = texts + len(job.texts) <= MAX_TEXTS and characters + job.characters <= _BATCH_CHARACTERS
            if fits and job.work == batch[0].work:
                batch.append(job)
                texts, characters = texts + len(job.texts), characters + job.characters
            else:
                self._waiting.append(job)
        return batch

    async def _drain(self) -> None:
        while self._waiting:
            batch = self._next_batch()
            done = asyncio.get_running_loop().run_in_executor(self._thread, _answer, batch)
            await asyncio.wait([done])
            error, start = done.exception(), 0
            for job in batch:
                if not job.results.done():  # It is cancelled if the server stops waiting for it.
                    if error:
                        job.results.set_exception(error)
                    else:
                        job.results.set_result(done.result()[start : start + len(job.texts)])
                start += len(job.texts)


# The routes.

_PROBLEMS: dict[int | str, dict[str, Any]] = {
    413: {"model": schemas.Problem, "description": f"The body has over {schemas.MAX_BODY_BYTES:,} bytes"},
    422: {"model": schemas.Problem, "description": "The body has the wrong form, or too many or too long texts"},
    503: {"model": schemas.Problem, "description": "The queue is full; try again in a moment"},
}


class _Json(JSONResponse):
    """JSON in ASCII, since a text may hold half an emoji, which UTF-8 cannot."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()


def _refusal(request: Request, error: Exception) -> _Json:
    """Turn an error into a response. Its message never quotes a text."""
    if isinstance(error, BusyError):
        return _Json({"detail": "The server's queue is full. Try again in a moment."}, 503, {"Retry-After": "1"})
    if not isinstance(error, RequestValidationError):
        return _Json({"detail": str(error)}, 422)
    first = error.errors()[0]
    place = ".".join(str(part)[:40] for part in first["loc"])
    form = f'Send JSON such as {{"texts": ["a text"]}}, as application/json, with at most {schemas.MAX_TEXTS:,} texts.'
    return _Json({"detail": f"{place}: {first['msg']}. {form}"}, 422)


def create_app(model: Model, name: str, allowed_hosts: Collection[str] = ()) -> FastAPI:
    """Build the server's application. The model is warm when this returns."""
    # FastAPI's own pages for the schema load their scripts from another site.
    app = FastAPI(title="ProtoLens", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(BodyLimit)
    app.add_middleware(KnownHosts, allowed=allowed_hosts)
    for kind in (RequestValidationError, ProtoLensError, BusyError):
        app.add_exception_handler(kind, _refusal)
    answers, batcher = Answers(model), Batcher()
    answers.warm_up()
    shown = model.public_prototypes()
    page, listed = trial_page(shown, source_of(model, name)), {"prototypes": answers.prototypes()}

    async def results(client: Request, work: Work, texts: list[str]) -> list[Any]:
        """When its client leaves, a request leaves the queue, or the work on it stops."""
        job, gone = asyncio.create_task(batcher.submit(work, as_texts(texts))), asyncio.ensure_future(client.receive())
        try:
            await asyncio.wait([job, gone], return_when=asyncio.FIRST_COMPLETED)
            if not job.done():
                raise HTTPException(408, "The client has gone.")
            return job.result()
        finally:
            job.cancel()
            gone.cancel()

    @app.post("/predict", response_model=schemas.Predictions, responses=_PROBLEMS)
    async def predict(request: schemas.PredictRequest, client: Request) -> _Json:
        """Each text's label and probabilities, and whether a person should see it."""
        return _Json({"results": await results(client, answers.predictions, request.texts)})

    @app.post("/explain", response_model=schemas.Explanations, responses=_PROBLEMS)
    async def explain(request: schemas.ExplainRequest, client: Request) -> _Json:
        """Each text's label, and the reasons that add up to it."""
        work = answers.with_key_words if request.key_words else answers.explanations
        return _Json({"results": await results(client, work, request.texts)})

    @app.get("/prototypes", response_model=schemas.Prototypes)
    async def prototypes() -> _Json:
        """The phrases that texts are compared with."""
        return _Json(listed)

    @app.head("/health", include_in_schema=False)
    @app.get("/health")
    async def health() -> schemas.Health:
        """It answers once the model is warm."""
        return schemas.Health(status="ok")

    @app.get("/", include_in_schema=False)
    async def home() -> HTMLResponse:
        return HTMLResponse(page)

    @app.post("/view", include_in_schema=False)
    async def view(request: schemas.ViewRequest, client: Request) -> HTMLResponse:
        texts = [request.text] if request.before is None else [request.text, request.before]
        (now, concerns), *earlier = await results(client, answers.for_display, texts)
        return HTMLResponse(trial_fragment(now, earlier[0][0] if earlier else None, concerns, name))

    @app.get("/docs", include_in_schema=False)
    async def docs(client: Request) -> HTMLResponse:
        return HTMLResponse(api_page(app.openapi(), str(client.base_url)))

    return app
