"""Routes the page's requests to the workspace and its sessions. No request can name a file."""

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
from mmvis.editor.edits import Question
from mmvis.editor.guard import PAGE, Guard
from mmvis.editor.model_thread import error_message
from mmvis.editor.selection import Choices
from mmvis.editor.session import Change, EditorSession, View
from mmvis.editor.workspace import Train, Visit, Workspace

_FILES = Path(__file__).parent / "page"
_KEPT_ANSWERS = 1000  # of each route


def application(workspace: Workspace, token: str) -> Guard:
    """Returns the web application of a workspace, which answers only requests with the token."""
    reports = list[Path]()  # The page knows a report by its position.

    def in_session(method: Callable[..., object]) -> Callable[..., object]:
        return lambda round_, *posted, **numbers: method(
            workspace.session(round_), *posted, **numbers
        )

    def in_any_round(answer: Callable[..., object]) -> Callable[..., object]:
        return lambda _, *posted, **numbers: answer(*posted, **numbers)

    def status(session: EditorSession, tab: int) -> object:
        return session.status(tab) | {"rounds": workspace.status()}

    def save(session: EditorSession, _: object) -> object:
        from mmvis.editor.corrected import save_corrected  # The measures would slow the start.

        session.require_rest()
        saved = save_corrected(session.project)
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
        _route("/api/summary", in_session(EditorSession.summary)),
        _route("/api/status/{tab:int}", in_session(status)),
        _route(video, in_session(EditorSession.video)),
        _route(f"{video}/overview", in_session(EditorSession.overview)),
        _route(f"{video}/suggested", in_session(EditorSession.suggested)),
        _route(f"{frame}/picture", in_session(EditorSession.picture)),
        _route(f"{frame}/masks", in_session(EditorSession.masks)),
        _route("/api/view", in_session(EditorSession.set_view), View),
        _route("/api/change", in_session(EditorSession.change), Change),
        _route("/api/stop", in_session(lambda session, _: session.stop()), dict),
        _route("/api/save", in_session(save), dict),
        _route("/api/review", workspace.review, Choices),
        _route("/api/export", lambda *given: workspace.export(*given)._asdict(), Choices),
        _route("/api/train", workspace.train, Train),
        _route("/api/reports/{number:int}", in_any_round(report)),
        _route("/api/rounds/visit", in_any_round(workspace.visit), Visit),
        _route("/api/rounds/stop", lambda *_: workspace.stop(), dict),
        _route("/api/rounds/resume", lambda *_: workspace.resume(), dict),
        _route("/api/rounds/{number:int}", in_any_round(workspace.details)),
        _route("/api/rounds/{number:int}/preview", in_any_round(workspace.preview)),
    ]
    return Guard(Starlette(routes=routes), token)


def _route(path: str, answer: Callable[..., object], posted: Any = None) -> Route:
    """Makes a route to `answer`, which takes the page's round, and the path's numbers or the JSON.

    Bytes that it returns are sent as a JPEG, and anything else as JSON. A request that the page
    repeats, because its answer was lost, gets the first one's answer and is not carried out again.
    """
    answers = dict[str, asyncio.Future[Response]]()  # by the key that the page gave its request

    def respond(round_: str, body: bytes, numbers: dict[str, int]) -> Response:
        try:
            content = [msgspec.json.decode(body, type=posted)] if posted else []
            result = answer(msgspec.json.decode(round_, type=int), *content, **numbers)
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
            round_ = request.headers.get("mmvis-round", "0")
            work = partial(respond, round_, await request.body(), request.path_params)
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
