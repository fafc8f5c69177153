import json
from contextlib import closing
from http.client import HTTPConnection

import pytest

from mmvis.base.errors import MmvisError

pytest.importorskip("uvicorn")
from mmvis.editor.launch import Server


@pytest.fixture
def server(video, serve):
    return serve(video)


def ask(server, path, body=None, **headers):
    headers = {"Authorization": f"Bearer {server.link.split('#')[1]}"} | headers
    with closing(HTTPConnection("127.0.0.1", server.port)) as connection:
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read()


def test_only_its_own_page_with_the_token_gets_in(server):
    picture, check = "/api/videos/1/frames/0/picture", {"type": "check", "checked": True}
    check |= {"video": 1, "frame": 0}
    assert server.socket.getsockname()[0] == "127.0.0.1"
    for request in ((picture,), ("/api/reports/0",), ("/api/change", check)):
        for wrong in ("", "Bearer ", "Bearer é"):
            assert ask(server, *request, Authorization=wrong)[0] == 401
        assert ask(server, *request, Host="example.org")[0] == 403
        assert ask(server, *request, Host="localhost.example.org")[0] == 403
        assert ask(server, *request, Origin="http://127.0.0.1:1")[0] == 403
        assert ask(server, *request, Origin="null")[0] == 403
    assert not len(server.project.document(1).checked())
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert ask(server, picture, **tunnel)[0] == ask(server, "/api/change", check)[0] == 200


def test_it_serves_the_page_and_no_other_file(server):
    assert ask(server, "/page/main.js", Authorization="")[0] == 200
    for path in ("/page/../guard.py", "/page/%2e%2e/guard.py", "/page/../api/view", "/balls.mp4"):
        assert ask(server, path)[0] == 404


def test_faulty_requests_get_a_message(server):
    start = {"video": 1, "frame": 0}
    bow = {"name": "bow", "polygon": [[0, 0], [9, 9], [9, 0], [0, 9]]}
    for change, message in (
        ({"type": "check", "checked": True, "last": 24}, b"has no such frame"),
        ({"type": "check", "checked": True, "video": 7}, b"no longer in"),
        ({"type": "split", "object": 1}, b"between its first and its last"),
        ({"type": "propagate", "objects": [], "last": 3}, b"no mask to propagate"),
        ({"type": "add shape", "group": "zones", "fields": bow}, b"crosses itself"),
        ({"type": "other"}, b"cannot be saved"),
    ):
        status, answer = ask(server, "/api/change", start | change)
        assert status == 400 and message in answer


def test_a_port_that_is_taken(server):
    with pytest.raises(MmvisError, match="Choose another --port"):
        Server(None, server.port)
