"""`protolens speed-up`, `protolens package` and `protolens serve`."""

import argparse
import signal
import socket
from pathlib import Path
from typing import Any

from protolens_jax.cli.flags import add_columns, add_command, add_model, add_model_target
from protolens_jax.cli.shell import say
from protolens_jax.runtime.errors import ProtoLensError, notify

_SECONDS_TO_FINISH = 60
"""After Ctrl-C, requests that have begun get this long to finish."""


def _share_or_none(value: str) -> float | None:
    try:
        return None if value.lower() == "none" else float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{value!r} is not a share such as 0.003, or none") from None


def add_speed_up(commands: Any) -> None:
    parser = add_command(
        commands,
        "speed-up",
        speed_up,
        "Add a small, fast student to a transformer model.",
        [
            "speed-up model --data reviews.csv --out fast",
            "speed-up model --data reviews.csv --out tiny --max-loss none",
        ],
    )
    add_model(parser)
    parser.add_argument("--data", type=Path, required=True, metavar="FILE", help="texts to learn from, labelled or not")
    parser.add_argument(
        "--max-loss",
        type=_share_or_none,
        default=0.003,
        metavar="SHARE",
        help="the accuracy that may be lost, or `none` to leave the transformer out (default: 0.003)",
    )
    add_model_target(parser)
    add_columns(parser)


def speed_up(arguments: argparse.Namespace) -> None:
    from protolens_jax.cli import inputs, outputs
    from protolens_jax.data.classes import examples_for
    from protolens_jax.evaluate.reporting import own_page
    from protolens_jax.report.model_text import edit_text
    from protolens_jax.training.speed_up import speed_up as with_student

    target = outputs.ModelTarget(arguments)
    old = inputs.open_model(arguments)
    table = inputs.open_table(arguments.data, arguments, inputs.data_config(old), old)
    texts = table.texts()
    labels = None
    if table.has_all_labels():
        try:
            labels = examples_for(old, *table.labelled(notices=False)).labels
        except ProtoLensError as error:
            notify([f"The labels do not fit the model, so the texts are taken without them. {error}"])
    say(f"{len(texts):,} texts, {'without' if labels is None else 'with'} labels.")
    new = with_student(old, texts, labels, arguments.max_loss, progress=True)
    target.save(new, own_page(new, arguments.out))
    print(edit_text(new.provenance.edits[-1]))
    say(f"Saved the new model in {arguments.out}.")


def add_package(commands: Any) -> None:
    parser = add_command(
        commands,
        "package",
        package,
        "Write a model as one wheel, which needs no JAX.",
        ["package fast --name review_model --out dist"],
    )
    add_model(parser)
    parser.add_argument("--name", required=True, help="of the package, as `import` takes it")
    parser.add_argument("--version", default="1.0", help="of the package (default: 1.0)")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the wheel")


def package(arguments: argparse.Namespace) -> None:
    from protolens_jax.storage.models import load_model, needs_code
    from protolens_jax.storage.wheel import NEEDS_JAX, wheel_path, write_wheel

    path = wheel_path(arguments.out, arguments.name, arguments.version)
    if needs_code(arguments.model):
        raise ProtoLensError(NEEDS_JAX)
    write_wheel(load_model(arguments.model, dtype=arguments.dtype), path)
    print(path)
    say(f"{path.stat().st_size / 1e6:.1f} MB. Once it is installed: import {arguments.name}; {arguments.name}.load()")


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
        listener = _bound(arguments.host, arguments.port)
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
        host, port = listener.getsockname()[:2]
        say(f"Serving {arguments.model} at http://{f'[{host}]' if ':' in host else host}:{port}/ (Ctrl-C stops it).")
        server.run([listener])
