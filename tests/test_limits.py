"""Files that would fill the memory are refused, in a process that has little of it."""

import json
import struct
import subprocess
import sys
import zipfile
import zlib

import pytest

from tests.labels.conversion.formats import cvat_xml
from tests.support import ONE_CORE, write_json

SCRIPT = """
import json, pathlib, re, resource, sys
import cv2, pycocotools.mask
from mmvis.cli import main
used = re.search(r"VmSize:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
resource.setrlimit(resource.RLIMIT_AS, (int(used) * 1024 + 2**29,) * 2)
sys.modules["torch"] = None
for command in json.loads(sys.argv[1]):
    assert main(command) == 1, command
    print("\\0", end="", file=sys.stderr)
"""


def png_header(width, height):
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT" + zlib.compress(bytes(9))) + chunk(b"IEND")


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's cap on memory")
def test_refusals_under_a_memory_cap(tmp_path):
    cases, empty = [], write_json(tmp_path / "empty.json", [])

    def file(suffix, content):
        path = tmp_path / str(len(cases)) / f"a{suffix}"
        path.parent.mkdir()
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def annotations(message, mask=None, side=4096, extra=""):
        video = {"id": 1, "width": side, "height": side, "file_names": ["v/0.jpg"]}
        track = {"id": 1, "video_id": 1, "category_id": 1, "segmentations": [mask]}
        content = {
            "videos": [video],
            "categories": [{"id": 1, "name": "a"}],
            "annotations": [track],
        }
        path = file(".json", json.dumps(content)[:-1] + extra + "}")
        cases.append((["eval", path, empty], message))
        return path

    def labels(message, suffix, content):
        path = file(suffix, content)
        source = path.parent if suffix == ".png" else path
        cases.append((["convert", source, tmp_path / "out", "--classes", "a"], message))

    def cvat(message, size=3, shape=""):
        sides = "<original_size><width>9</width><height>9</height></original_size>"
        task = f"<task><size>{size}</size>{sides}</task>"
        labels(message, ".xml", cvat_xml(task, f'<track id="0" label="a">{shape}</track>'))

    annotations("a side must be 1 to 16384", side=10**6)
    annotations("over 4194304 runs", {"size": [4096, 4096], "counts": "0" * 2**22 + "0"})
    annotations("over 32 MiB", {"size": [4096, 4096], "counts": "0" * 2**25})
    annotations("outline is over", [[0, 0, 40000, 40000] * 10**4])
    annotations("nested too deeply", extra=', "info": ' + "[" * 10**6 + "]" * 10**6)
    with annotations("the limit is 16").open("ab") as huge:
        huge.truncate(2**35)
    cvat("1 to 4194304 frames", size=10**12)
    cvat("nested over 100", shape="<a>" * 10**6)
    cvat("a side must be", shape='<mask frame="0" left="0" top="0" width="1e6" height="1e6"/>')
    labels("DOCTYPE", ".xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotations>&b;</annotations>')
    labels("a side must be", ".txt", "0 1 1 99999 99999 0")
    labels("too large", ".txt", "0 1 1 1 1 01\n99999999999 1 1 1 1 01")
    labels("pixels. Make it smaller", ".png", png_header(50_000, 50_000))
    labels("a side must be", ".png", png_header(50_000, 2))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("annotations.xml", "")
        archive.filelist[0].file_size = 2**50
    labels("it would take", ".zip", (tmp_path / "a.zip").read_bytes())

    commands = json.dumps([list(map(str, command)) for command, _ in cases])
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, commands], capture_output=True, text=True, env=ONE_CORE
    )
    assert done.returncode == 0, done.stderr
    for (_, message), printed in zip(cases, done.stderr.split("\0")[:-1], strict=True):
        assert message in printed and printed.count("error: ") == 1
