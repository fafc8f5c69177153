import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from mmvis import MmvisError, load_config
from mmvis.checkpoint import sources
from mmvis.checkpoint.sources import fetch
from mmvis.checkpoint.start import starting_weights
from tests.support import DEFAULT, ROOT

BODY = b"weights" * 1000
HASHED = f"net-{hashlib.sha256(BODY).hexdigest()[:8]}.pth"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Stands in for PyTorch's site. Its `requests` lists what was asked for."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            self.send_response(404 if "absent" in self.path else 200)
            self.send_header("Content-Type", "text/html" if "page" in self.path else "binary/data")
            self.send_header("Content-Length", str(len(BODY) + ("cut" in self.path)))
            self.end_headers()
            self.wfile.write(BODY)

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/"
    monkeypatch.setenv("MMVIS_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(sources, "PYTORCH_MODELS", server.url)
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield server
    server.shutdown()
    server.server_close()


def test_a_download_is_cached_and_checked_again(server, mmvis):
    status, out, _ = mmvis("fetch", DEFAULT, "--load-from", server.url + HASHED)
    path = fetch(server.url + HASHED)
    assert (status, out.strip(), path.read_bytes(), len(server.requests)) == (0, str(path), BODY, 1)
    path.write_bytes(b"damaged")
    assert fetch(server.url + HASHED).read_bytes() == BODY


def test_missing_data_is_reported_before_a_download(server, mmvis, tmp_path):
    flags = ["--work-dir", tmp_path / "run", "--load-from", server.url + HASHED]
    status, _, log = mmvis("train", DEFAULT, *flags, "--cfg-options", f"data_root={tmp_path}")
    assert status == 1 and "There is no annotation file" in log and not server.requests


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent.pth", "Not Found"),
        ("page", "web page"),
        ("cut.pth", "broke off"),
        ("a-00000000.pth", "hash"),
    ],
)
def test_a_failed_download_says_what_to_do(server, tmp_path, name, cause):
    with pytest.raises(
        MmvisError, match=f"{cause}.*by hand and save it as .*--load_from none"
    ) as error:
        starting_weights(load_config(DEFAULT, {"load_from": server.url + name}))
    assert not list((tmp_path / "weights").iterdir())
    if cause != "hash":
        by_hand = tmp_path / str(error.value).split("save it as ")[1].split(", or")[0]
        by_hand.write_bytes(b"mine")
        assert fetch(server.url + name) == by_hand


def test_what_a_killed_download_left_is_removed(server):
    path = fetch(server.url + HASHED)
    abandoned = path.rename(path.with_name(f".{path.name}.0123abcd.partial"))
    os.utime(abandoned, (0, 0))
    running = path.with_name(f".{path.name}.4567abcd.partial")
    running.touch()
    assert {fetch(server.url + HASHED), running} == set(path.parent.iterdir())


def test_the_dead_url_leads_to_torchvisions_weights(server, monkeypatch, caplog):
    assert load_config(DEFAULT).load_from == sources.COCO_URL
    monkeypatch.setattr(sources, "COCO_URL", server.url + HASHED)
    assert fetch(sources.DEAD_COCO_URL).read_bytes() == BODY
    assert "in place of" in caplog.text and "still offered in 2021" in caplog.text


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names of any bytes")
def test_a_printed_path_names_its_file_even_if_it_is_not_utf8(tmp_path):
    (path := tmp_path / "caf\udce9.pth").touch()
    command = [sys.executable, "-m", "mmvis", "fetch", "--load-from", path]
    assert subprocess.check_output(command, cwd=ROOT) == bytes(path) + b"\n"


def test_modelzoo_names(monkeypatch):
    monkeypatch.setattr(sources, "_download", str)
    assert fetch("modelzoo://resnet50") == sources.PYTORCH_MODELS + "resnet50-0676ba61.pth"
    with pytest.raises(MmvisError, match="Did you mean resnet101?"):
        fetch("modelzoo://resnet-101")
