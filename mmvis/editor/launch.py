"""Starts the server on the loopback address, and tells the user how to reach it."""

import getpass
import mimetypes
import os
import secrets
import socket
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import uvicorn

from mmvis.base.errors import MmvisError
from mmvis.base.locks import remove
from mmvis.editor.server import application
from mmvis.editor.workspace import Workspace

USUAL_PORT = 8642  # so that the ssh line stays the same
_ADDRESS = "127.0.0.1"
# Windows' registry may give these other types, and a browser would then refuse the page's files.
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


class Server:
    """Serves a workspace. It listens at once, and answers once it runs. Port 0 is any free one."""

    def __init__(self, workspace: Workspace, port: int | None = None) -> None:
        self.socket, token = _listen(port), secrets.token_urlsafe(24)
        self.port = self.socket.getsockname()[1]
        self.link = f"http://{_ADDRESS}:{self.port}/#{token}"
        for suffix, kind in _TYPES.items():
            mimetypes.add_type(kind, suffix)
        config = uvicorn.Config(
            application(workspace, token),
            log_config=None,
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Answers requests until `stop` is called or Ctrl+C is pressed."""
        with self.socket:
            self._server.run([self.socket])

    def stop(self) -> None:
        """Makes `run` return. Any thread may call this."""
        self._server.should_exit = True


def serve(workspace: Workspace, port: int | None, browser: bool) -> None:
    """Prints the link, opens it if `browser` allows, and serves the page until Ctrl+C."""
    server = Server(workspace, port)
    threading.Thread(target=workspace.opened.find_first_footage, daemon=True).start()
    tunnel = f"ssh -N -L {server.port}:{_ADDRESS}:{server.port}"
    print(
        f"Open this link in a browser, and keep it to yourself:\n\n    {server.link}\n\n"
        "If the browser is on another computer, run this there first:\n\n"
        f"    {tunnel} {getpass.getuser()}@{socket.gethostname()}\n\n"
        f"Each edit is saved at once, in {workspace.opened.out}. Press Ctrl+C to end.",
        flush=True,
    )
    has_screen = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        if browser and has_screen and "SSH_CONNECTION" not in os.environ:
            page = stack.enter_context(_redirect_file(server.link, workspace.opened.out))
            threading.Thread(target=webbrowser.open, args=[page], daemon=True).start()
        server.run()
    print("\nYour edits are saved. Ending, as soon as the model and any training have stopped.")


def _listen(port: int | None) -> socket.socket:
    # asyncio turns off the delay of small packets only for a socket that names its protocol.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    if sys.platform != "win32":  # There this would let it share a port that is in use.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((_ADDRESS, USUAL_PORT if port is None else port))
        listener.listen()
    except (OSError, OverflowError) as error:
        listener.close()
        if port is None:
            return _listen(0)
        raise MmvisError(f"Cannot use port {port}: {error}. Choose another --port.") from None
    return listener


@contextmanager
def _redirect_file(link: str, folder: Path) -> Iterator[str]:
    """Yields the URI of a private file that leads to the link.

    The link itself must not be a browser's argument, since all users can see those.
    """
    descriptor, name = tempfile.mkstemp(".html", "open-", folder)
    try:
        with os.fdopen(descriptor, "wb") as file:  # Windows opens it only once it is closed.
            file.write(f'<meta http-equiv="refresh" content="0; url={link}">'.encode())
        yield Path(name).resolve().as_uri()
    finally:
        remove(Path(name))
