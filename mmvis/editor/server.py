"""Routes the page's requests to the session. No request can name a file."""

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from mmvis.base.errors import MmvisError
from mmvis.base.files import read_text
from mmvis.base.names import as_text
from mmvis.editor.corrected import save_corrected
from mmvis.editor.edits import Question
from mmvis.editor.guard import PAGE, Guard
from mmvis.editor.model_thread import error_message
from mmvis.editor.selection import Choices
from mmvis.editor.session import Change, EditorSession, View

_FILES = Path(__file__).parent / "page"
_KEPT_ANSWERS = 1000  # of each route


def application(session: EditorSession, token: str) -> Guard:
    """Returns the web application of a session, which answers only requests with the token."""
    project, reports = session.project, list[Path]()  # The page knows a report by its position.

    def export(choices: Choices) -> object:
        from mmvis.editor.exporting import export_labels  # The converters would slow the start.

        session.require_rest()
        return export_labels(project, choices)._asdict()

    def save(_: object) -> object:
        session.require_rest()
        saved = save_corrected(project)
        reports.extend(saved.reports.values())
        return saved._asdict() | {
            "reports": {x: reports.index(y) for x, y in saved.reports.items()}
        }

    def report(number: int) -> str:
        if number >= len(reports):
            raise MmvisError("There is no such report. Save the tracks first.")
        return read_text(reports[number])

    video, frame = "/api/videos/{video:int}", "/api/videos/{video:int}/frames/{frame:int}"
    routes = [
        Route("/", lambda _: FileResponse(_FILES / "index.html")),
        Mount(PAGE, StaticFiles(directory=_FILES)),
        _route("/api/summary", session.summary),
        _route("/api/status/{tab:int}", session.status),
        _route(video, session.video),
        _route(f"{video}/overview", session.overview),
        _route(f"{video}/varied", session.varied),
        _route(f"{frame}/picture", session.picture),
        _route(f"{frame}/masks", session.masks),
        _route("/api/view", session.set_view, View),
        _route("/api/change", session.change, Change),
        _route("/api/stop", lambda _: session.stop(), dict),
        _route("/api/review", session.review, Choices),
        _route("/api/export", export, Choices),
        _route("/api/save", save, dict),
        _route("/api/reports/{number:int}", report),
    ]
    return Guard(Starlette(routes=routes), token)


def _route(path: str, answer: Callable[..., object], posted: Any = None) -> Route:
    """Makes a route to `answer`, which takes the path's numbers or else the posted JSON.

    Bytes that it returns are sent as a JPEG, and anything else as JSON. A request that the page
    repeats, because its answer was lost, gets the first one's answer and is not carried out again.
    """
    answers = dict[str, asyncio.Future[Response]]()  # by the key that the page gave its request

    def respond(body: bytes, numbers: dict[str, int]) -> Response:
        try:
            result = answer(msgspec.json.decode(body, type=posted)) if posted else answer(**numbers)
        except msgspec.DecodeError as error:
            return _json({"error": f"That cannot be saved: {str(error).split(' - at ')[0]}."}, 400)
        except Question as question:
            return _json({"error": as_text(question), "confirm": question.confirm}, 409)
        except Exception as error:
            status = 400 if isinstance(error, MmvisError) else 500
            return _json({"error": as_text(error_message(error))}, status)
        return Response(result, media_type="image/jpeg") if type(result) is bytes else _json(result)

    async def endpoint(request: Request) -> Response:
        try:
            work = partial(respond, await request.body(), request.path_params)
        except ClientDisconnect:
            return Response(status_code=400)
        if not (key := request.headers.get("idempotency-key")):
            return await run_in_threadpool(work)
        if key not in answers:
            answers[key] = asyncio.ensure_future(run_in_threadpool(work))
            if len(answers) > _KEPT_ANSWERS:
                del answers[next(iter(answers))]
        return await asyncio.shield(answers[key])

    return Route(path, endpoint, methods=["POST" if posted else "GET"])


def _json(content: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")
