"""`protolens serve`."""

import argparse
import signal
import socket

from protolens_jax.cli.inputs import read_extensions
from protolens_jax.cli.shell import say
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.storage import load_model

_SECONDS_TO_FINISH = 60


def _bound(host: str, port: int) -> socket.socket:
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


def serve(arguments: argparse.Namespace) -> None:
    try:
        import uvicorn

        from protolens_jax.serve.app import create_app
        from protolens_jax.serve.guards import TimedProtocol
    except ImportError as error:
        raise ProtoLensError('The server needs the `serve` extra: pip install ".[serve]".') from error
    try:
        listener = _bound(arguments.host, arguments.port)
    except OSError as error:
        raise ProtoLensError(
            f"Cannot listen on {arguments.host}, port {arguments.port}: {error.strerror}. Change --host or --port."
        ) from error
    with listener:
        model = load_model(arguments.model, read_extensions(arguments), arguments.dtype)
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
        host, port = listener.getsockname()[:2]
        say(f"Serving {arguments.model} at http://{f'[{host}]' if ':' in host else host}:{port}/ (Ctrl-C stops it).")
        server.run([listener])
