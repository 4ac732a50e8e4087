"""The loopback HTTP server of `ssed serve`, and its authentication."""

import logging
import os
import secrets
import socket
import webbrowser
from contextlib import closing, suppress
from pathlib import Path
from threading import Thread

import uvicorn
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ssed.audio import Clock
from ssed.errors import SsedError
from ssed.review.work_directory import open_work_directory
from ssed.web.app import build_app
from ssed.web.directories import ServedDirectories
from ssed.web.workspace import DetectionJob, Workspace

logger = logging.getLogger(__name__)

HOST = "127.0.0.1"
SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; media-src blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class TokenAuthMiddleware:
    """Serves `app` under `/TOKEN/`. In a cookie, the token would also be sent to every other port of this host."""

    def __init__(self, app: ASGIApp, port: int) -> None:
        self.app, self.hosts = app, (f"{HOST}:{port}", f"localhost:{port}")
        self.prefix = f"/{secrets.token_urlsafe(24)}"
        self.url = f"http://{self.hosts[0]}{self.prefix}/"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SECURITY_HEADERS)
            await send(message)

        error_message = self._get_auth_error(scope["path"], Headers(scope=scope))
        app = PlainTextResponse(error_message, 403) if error_message else self.app
        await app({**scope, "root_path": self.prefix}, receive, send_with_headers)

    def _get_auth_error(self, path: str, headers: Headers) -> str | None:
        if (host := headers.get("host")) not in self.hosts:
            return f"ssed answers only at {self.hosts[0]}."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return "ssed does not answer other sites' pages."
        if not secrets.compare_digest(path[: len(self.prefix) + 1].encode(), f"{self.prefix}/".encode()):
            return "Open the whole address that ssed serve printed. It changes at every start."
        return None


def serve(directories: ServedDirectories, port: int, clock: Clock, upload_limit: int, open_browser: bool) -> None:
    """Print the page's URL, and serve it until interrupted. Port 0 selects a free port."""
    with (
        _create_listener(port) as listener,
        open_work_directory(directories.work) as work,
        closing(Workspace(directories, work, clock)) as workspace,
    ):
        if selection := work.read_selection():
            workspace.start_job("detection", DetectionJob(workspace, selection, load_only=True))
        app = TokenAuthMiddleware(build_app(workspace, upload_limit), listener.getsockname()[1])
        config = uvicorn.Config(app, log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=2)
        print(app.url, flush=True)
        logger.info("Open this address in a browser on this computer. Ctrl-C stops ssed.")
        if open_browser:
            _open_in_browser(app.url, work.path / "open-ssed.html")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _create_listener(port: int) -> socket.socket:
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise SsedError(f"cannot listen on port {port} ({error}); choose another with --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Nagle's algorithm delays small responses by 40 ms
    return listener


def _open_in_browser(url: str, redirect_path: Path) -> None:
    """Redirect through a private file, since other users of the host can read a browser's command line."""
    redirect_path.unlink(missing_ok=True)
    with open(redirect_path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(f'<!doctype html><meta http-equiv="refresh" content="0;url={url}"><a href="{url}">ssed</a>')
    Thread(target=webbrowser.open, args=[redirect_path.as_uri()], daemon=True).start()
