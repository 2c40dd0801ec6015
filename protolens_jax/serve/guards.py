"""What the server refuses before a route sees it: another site's name, a body that is too large, a stalled client."""

import asyncio
import ipaddress
import re
from collections.abc import Collection
from typing import Any

import h11
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from protolens_jax.serve import schemas


def host_name(host: str) -> str:
    """Strip any scheme, port, brackets or final dot from a host."""
    return re.sub(r"^\w+://|(?<!:):\d*/?$", "", host.strip().lower()).strip("[]./")


def _is_loopback(name: str) -> bool:
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost" or name.endswith(".localhost")
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback or address.is_unspecified


class KnownHosts:
    """Refuses a request over loopback that names another host, since a web page can point its own name here.

    On other addresses any name passes, unless some are `allowed`.
    """

    def __init__(self, app: ASGIApp, allowed: Collection[str]) -> None:
        self._app = app
        self._allowed = set(map(host_name, allowed))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and (self._allowed or _is_loopback(scope["server"][0])):
            name = host_name(Headers(scope=scope).get("host", "localhost"))
            if not (name in self._allowed or _is_loopback(name) or name == scope["server"][0]):
                detail = "This server does not answer to that host name. To add one, start it with --allow-host NAME."
                app = JSONResponse({"detail": detail}, 400)
        await app(scope, receive, send)


class BodyLimit:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope.get("headers", ()))
        declared = int(headers.get(b"content-length", 0))
        seen = 0
        limit = schemas.MAX_BODY_BYTES

        async def counted() -> Message:
            nonlocal seen
            if declared <= limit:
                message = await receive()
                seen += len(message.get("body", b""))
                if seen <= limit:
                    return message
            raise HTTPException(413, f"A request holds at most {limit:,} bytes. Send fewer texts at a time.")

        await self._app(scope, counted, send)


class TimedProtocol(H11Protocol):
    """Drops a client that stops sending its request or reading the answer. Uvicorn would wait for ever."""

    _deadline: asyncio.TimerHandle | None = None

    def _start_clock(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = self.loop.call_later(schemas.SECONDS_FOR_A_REQUEST, self._time_is_up)

    def _time_is_up(self) -> None:
        if self.conn.their_state in (h11.IDLE, h11.SEND_BODY) or self.transport.get_write_buffer_size():
            self.transport.abort()
        else:  # The model is still at work.
            self._start_clock()

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._start_clock()

    def on_response_complete(self) -> None:
        self._start_clock()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._deadline:
            self._deadline.cancel()
        super().connection_lost(exc)
