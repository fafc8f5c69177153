"""The addresses that the page asks. None of them takes a file's name from it."""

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
from mmvis.editor.edits import Name, Whole
from mmvis.editor.guard import PAGE, Guard
from mmvis.editor.session import Change, Session, Stale
from mmvis.editor.variety import varied_frames
from mmvis.editor.worker import described

_FILES = Path(__file__).parent / "page"


class _Look(msgspec.Struct):
    video: Whole
    frame: Whole
    object: Whole | None
    category: Name
    prepare: bool


class _Export(msgspec.Struct):
    unchecked: bool = False


def application(session: Session, token: str) -> Guard:
    project = session.project

    def varied(video: int) -> list[int]:
        with closing(project.new_frames(video)) as frames:
            return varied_frames(frames)

    def look(view: _Look) -> None:
        session.look(msgspec.structs.asdict(view), view.prepare)

    def export(request: _Export) -> object:
        from mmvis.editor.exporting import export_labels  # The converters would slow the start.

        return export_labels(project, request.unchecked)._asdict()

    video, frame = "/api/videos/{video:int}", "/api/videos/{video:int}/frames/{frame:int}"
    routes = [
        Route("/", lambda _: FileResponse(_FILES / "index.html")),
        Mount(PAGE, StaticFiles(directory=_FILES)),
        _route("/api/outline", session.outline),
        _route("/api/status", session.status),
        _route(video, session.video),
        _route(f"{video}/overview", session.overview),
        _route(f"{video}/varied", varied),
        _route(f"{frame}/picture", session.picture),
        _route(f"{frame}/masks", session.masks),
        _route("/api/look", look, _Look),
        _route("/api/change", session.change, Change),
        _route("/api/stop", lambda _: session.stop(), dict),
        _route("/api/export", export, _Export),
        _route("/api/save", lambda _: save_corrected(project)._asdict(), dict),
    ]
    return Guard(Starlette(routes=routes), token)


def _route(path: str, answer: Callable[..., object], posted: Any = None) -> Route:
    """`answer` takes the path's numbers, or what is posted. It gives a JPEG or what JSON holds."""

    def respond(body: bytes, numbers: dict[str, int]) -> Response:
        try:
            result = answer(msgspec.json.decode(body, type=posted)) if posted else answer(**numbers)
        except msgspec.DecodeError as error:
            return _json({"error": f"That cannot be saved: {str(error).split(' - at ')[0]}."}, 400)
        except Exception as error:
            status = (
                409 if isinstance(error, Stale) else 400 if isinstance(error, MmvisError) else 500
            )
            return _json({"error": as_text(described(error))}, status)
        return Response(result, media_type="image/jpeg") if type(result) is bytes else _json(result)

    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(respond, await request.body(), request.path_params)

    return Route(path, endpoint, methods=["POST" if posted else "GET"])


def _json(content: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")
