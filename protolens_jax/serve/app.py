"""The server's routes."""

import asyncio
import json
from collections.abc import Collection
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse

from protolens_jax import __version__
from protolens_jax.report.html import api_page, source_of, trial_fragment, trial_page
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.inputs import as_texts
from protolens_jax.runtime.model import Model
from protolens_jax.serve import schemas
from protolens_jax.serve.answers import Answers
from protolens_jax.serve.batching import Batcher, BusyError, Work
from protolens_jax.serve.guards import BodyLimit, KnownHosts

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
    batcher = Batcher()
    answers = Answers(model)
    answers.warm_up()
    page = trial_page(model.public_prototypes(), source_of(model, name))
    listed = {"prototypes": answers.prototypes()}

    async def results(client: Request, work: Work, texts: list[str]) -> list[Any]:
        """When its client leaves, a request leaves the queue, or the work on it stops."""
        job = asyncio.create_task(batcher.submit(work, as_texts(texts)))
        gone = asyncio.ensure_future(client.receive())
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
        explained = await results(client, answers.for_display, texts)
        now, concerns = explained[0]
        before = None if request.before is None else explained[1][0]
        return HTMLResponse(trial_fragment(now, before, concerns, name))

    @app.get("/docs", include_in_schema=False)
    async def docs(client: Request) -> HTMLResponse:
        return HTMLResponse(api_page(app.openapi(), str(client.base_url)))

    return app
