"""`protolens serve`: answer over HTTP."""

import argparse
import signal
import socket
from typing import Any

from protolens_jax.cli.flags import add_command, add_model
from protolens_jax.cli.shell import say
from protolens_jax.runtime.errors import ProtoLensError

_SECONDS_TO_FINISH = 60
"""After Ctrl-C, requests that have begun get this long to finish."""


def _bind(host: str, port: int) -> socket.socket:
    if not 0 <= port < 2**16:
        raise ProtoLensError(f"--port must be from 0 to 65535, not {port}.")
    family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    listener = socket.socket(family, kind, protocol)
    # On Windows, SO_REUSEADDR would let a second server take a port that is in use.
    listener.setsockopt(socket.SOL_SOCKET, getattr(socket, "SO_EXCLUSIVEADDRUSE", socket.SO_REUSEADDR), 1)
    try:
        listener.bind(address)
    except OSError:
        listener.close()
        raise
    return listener


def _url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if listener.family == socket.AF_INET6:
        host = f"[{host}]"
    return f"http://{host}:{port}/"


def add_serve(commands: Any) -> None:
    parser = add_command(
        commands,
        "serve",
        serve,
        "Answer over HTTP, with a page for trying texts.",
        ["serve model", "serve model --host 0.0.0.0 --port 8080"],
    )
    add_model(parser)
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: this machine only)")
    parser.add_argument("--port", type=int, default=8000, help="default: 8000")
    parser.add_argument(
        "--allow-host", action="append", default=[], metavar="NAME", help="a name to answer to, such as a proxy's"
    )


def serve(arguments: argparse.Namespace) -> None:
    from protolens_jax.cli import inputs
    from protolens_jax.storage.models import load_model

    try:
        import uvicorn

        from protolens_jax.serve.app import create_app
        from protolens_jax.serve.guards import TimedProtocol
    except ImportError as error:
        raise ProtoLensError('The server needs the `serve` extra: pip install ".[serve]".') from error
    try:
        listener = _bind(arguments.host, arguments.port)
    except OSError as error:
        raise ProtoLensError(
            f"Cannot listen on {arguments.host}, port {arguments.port}: {error.strerror}. Change --host or --port."
        ) from error
    with listener:
        model = load_model(arguments.model, inputs.read_extensions(arguments), arguments.dtype)
        app = create_app(model, arguments.model.name, arguments.allow_host)
        config = uvicorn.Config(
            app,
            http=TimedProtocol,
            ws="none",
            access_log=False,
            log_level="warning",
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        server = uvicorn.Server(config)
        # Uvicorn finishes its requests and then raises the signal again. That is a clean end, not an interruption.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        listener.listen(config.backlog)
        say(f"Serving {arguments.model} at {_url_of(listener)} (Ctrl-C stops it).")
        server.run([listener])
