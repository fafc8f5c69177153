"""Keeps out other users of the machine, and other sites in the user's browser."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

PAGE = "/page/"  # Its files are the same for everyone, and need no token.

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?")  # A tunnel may have any port.
_MOST_BYTES = 2**22
_HEADERS = {
    # A report that the page opens inherits this, and has its style and its pictures within it.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    """Lets only the editor's own page reach the application, and adds security headers.

    The token comes in a header, since a cookie would be sent to every other port of the machine.
    """

    def __init__(self, app: ASGIApp, token: str) -> None:
        self.app, self.credentials = app, f"Bearer {token}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answers a request with a refusal, or hands it on to the application."""

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(scope) or self.app)(scope, receive, send_guarded)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        host, length = headers.get("host", ""), headers.get("content-length", "")
        if not _LOOPBACK.fullmatch(host) or headers.get("origin") not in (None, f"http://{host}"):
            return JSONResponse({"error": "The editor answers only its own page."}, 403)
        is_public = scope["path"] == "/" or scope["path"].startswith(PAGE)
        given = headers.get("authorization", "").encode()
        if not is_public and not secrets.compare_digest(given, self.credentials):
            return JSONResponse({"error": "Open the link that mmvis label printed."}, 401)
        if scope["method"] == "POST" and not (length.isdecimal() and int(length) <= _MOST_BYTES):
            return JSONResponse({"error": "That change is too large."}, 413)
        return None
