"""Routes the page's requests to the session. No request can name a file."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from mmvis.base.errors import MmvisError
from mmvis.base.names import as_text
from mmvis.editor.corrected import save_corrected
from mmvis.editor.guard import PAGE, Guard
from mmvis.editor.model_thread import error_message
from mmvis.editor.session import Change, EditorSession, StaleRevision, View
from mmvis.editor.variety import varied_frames

_FILES = Path(__file__).parent / "page"


class _Export(msgspec.Struct):
    unchecked: bool = False


def application(session: EditorSession, token: str) -> Guard:
    """Returns the web application of a session, which answers only requests with the token."""
    project = session.project

    def varied(video: int) -> list[int]:
        with closing(project.new_reader(video)) as frames:
            return varied_frames(frames)

    def export(request: _Export) -> object:
        from mmvis.editor.exporting import export_labels  # The converters would slow the start.

        return export_labels(project, request.unchecked)._asdict()

    video, frame = "/api/videos/{video:int}", "/api/videos/{video:int}/frames/{frame:int}"
    routes = [
        Route("/", lambda _: FileResponse(_FILES / "index.html")),
        Mount(PAGE, StaticFiles(directory=_FILES)),
        _route("/api/summary", session.summary),
        _route("/api/status", session.status),
        _route(video, session.video),
        _route(f"{video}/overview", session.overview),
        _route(f"{video}/varied", varied),
        _route(f"{frame}/picture", session.picture),
        _route(f"{frame}/masks", session.masks),
        _route("/api/view", session.set_view, View),
        _route("/api/change", session.change, Change),
        _route("/api/stop", lambda _: session.stop(), dict),
        _route("/api/export", export, _Export),
        _route("/api/save", lambda _: save_corrected(project)._asdict(), dict),
    ]
    return Guard(Starlette(routes=routes), token)


def _route(path: str, answer: Callable[..., object], posted: Any = None) -> Route:
    """Makes a route to `answer`, which takes the path's numbers or else the posted JSON.

    Bytes that it returns are sent as a JPEG, and anything else as JSON.
    """

    def respond(body: bytes, numbers: dict[str, int]) -> Response:
        try:
            result = answer(msgspec.json.decode(body, type=posted)) if posted else answer(**numbers)
        except msgspec.DecodeError as error:
            return _json({"error": f"That cannot be saved: {str(error).split(' - at ')[0]}."}, 400)
        except Exception as error:
            status = (
                409
                if isinstance(error, StaleRevision)
                else 400
                if isinstance(error, MmvisError)
                else 500
            )
            return _json({"error": as_text(error_message(error))}, status)
        return Response(result, media_type="image/jpeg") if type(result) is bytes else _json(result)

    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(respond, await request.body(), request.path_params)

    return Route(path, endpoint, methods=["POST" if posted else "GET"])


def _json(content: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")
