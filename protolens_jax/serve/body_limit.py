"""Refuse a request's body as soon as it is known to be too large."""

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from protolens_jax.serve.schemas import MAX_BODY_BYTES


class BodyLimit:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        declared, seen = int(dict(scope.get("headers", ())).get(b"content-length", 0)), 0

        async def counted() -> Message:
            nonlocal seen
            if declared <= MAX_BODY_BYTES:
                message = await receive()
                if (seen := seen + len(message.get("body", b""))) <= MAX_BODY_BYTES:
                    return message
            raise HTTPException(413, f"A request holds at most {MAX_BODY_BYTES:,} bytes. Send fewer texts at a time.")

        await self._app(scope, counted, send)
