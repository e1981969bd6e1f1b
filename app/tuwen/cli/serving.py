"""`tuwen serve` and `tuwen worker`."""

import gc
import os
import shlex
import signal
import socket
import sys
import threading
from typing import TYPE_CHECKING, Annotated

import typer

from tuwen_models.errors import InputError

if TYPE_CHECKING:
    from tuwen.service import Service

SHUTDOWN_SECONDS = 25  # for open requests to finish


def serve(
    host: Annotated[str, typer.Option(help="0.0.0.0 admits other machines.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    demo: Annotated[
        bool, typer.Option("--demo", help="Serve a sample catalogue, kept apart from yours.")
    ] = False,
    worker: Annotated[
        bool, typer.Option(help="Run jobs too. Without, start `tuwen worker` yourself.")
    ] = True,
) -> None:
    """Serve the web page and the HTTP API."""
    listener = _listen(host, port)  # First, so that a taken port fails before any download.

    import uvicorn

    from tuwen.api.app import create_app
    from tuwen.demo import demo_settings, fill_demo
    from tuwen.jobs.processes import keep_a_worker
    from tuwen.logs import start_logging
    from tuwen.service import Service
    from tuwen.settings import read_settings
    from tuwen_models.scheduling import reserve_cores
    from tuwen_training.progress import Reporter

    gc.freeze()  # A full collection would stall every request to search the libraries' objects.
    start_logging(settings := read_settings())
    reserve_cores()
    service = Service(demo_settings(settings) if demo else settings)
    if demo:
        fill_demo(service, Reporter())
    new_key = service.keys.ensure_admin()

    address = _address(listener)
    print(f"Tuwen is starting at {address}, with its data in {service.settings.data_dir}")
    if new_key:
        shown = f": {new_key}" if sys.stdout.isatty() else "."  # Never into a log.
        print(f"A new admin key is in {service.keys.admin_file}{shown}")
    sys.stdout.flush()
    threading.Thread(target=_announce, args=(service, address, demo), daemon=True).start()
    if worker:
        threading.Thread(target=keep_a_worker, args=[service.settings], daemon=True).start()

    # uvicorn's access log would hold what users search for, and signed links to their photos.
    config = uvicorn.Config(
        create_app(service),
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    _exit_on_signals()
    uvicorn.Server(config).run([listener])


def work() -> None:
    """Run retraining, switching and import jobs at low priority, until stopped.

    It needs the server's settings. The next worker resumes an interrupted job.
    """
    from tuwen.database import Database
    from tuwen.jobs.processes import keep_a_worker
    from tuwen.logs import start_logging
    from tuwen.settings import read_settings
    from tuwen.storage import open_storage

    start_logging(settings := read_settings())
    _exit_on_signals()
    Database(settings).engine.dispose()  # So that a wrong setting ends it with its message.
    open_storage(settings)
    keep_a_worker(settings)


def _exit_on_signals() -> None:
    """Python's own exit aborts if a model is still loading in its thread.

    uvicorn first finishes the open requests, and then passes the signal on.
    """
    signal.signal(signal.SIGINT, lambda *_: os._exit(130))
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(
            host, port, proto=socket.IPPROTO_TCP
        )[0]
        bound = socket.create_server(address, family=family)
    except OSError as error:
        raise InputError(
            "cannot_listen",
            f"Cannot listen on {host}:{port} ({error.strerror}). Choose another --host or --port.",
        ) from None
    # asyncio turns Nagle's delay off only for sockets that name their protocol.
    return socket.socket(family, kind, protocol, bound.detach())


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _announce(service: Service, address: str, demo: bool) -> None:
    """Print a link and a request that work, once they do."""
    from tuwen_models.samples import sample_photo

    service.live.ready.wait()
    file = service.keys.admin_file
    if service.settings.admin_key:
        key = "$TUWEN_ADMIN_KEY"
    elif file.exists() and service.keys.scope_of(file.read_text().strip()):
        key = f"$(cat {shlex.quote(str(file))})"
    else:
        key = "YOUR_KEY"
    if demo:
        request = f"-F {shlex.quote(f'image=@{sample_photo()}')} {address}/v1/search/captions"
    else:
        request = shlex.quote(f"{address}/v1/search/images?q=a+dog")
    if sys.stdout.isatty():  # Never into a log. A browser does not send what follows the #.
        link = f"{address}/#/sign-in?code={service.keys.new_code()}"
        opening = f"This link signs you in, once:\n\n  {link}\n\n"
    else:
        opening = "Open it, and sign in with a key. "
    print(
        f"\nReady at {address} (the API is described at {address}/docs).\n{opening}Or try:\n\n"
        f'  curl -H "Authorization: Bearer {key}" {request}\n',
        flush=True,
    )
