"""Generated fish in a tank: a video of any length that repeats itself, and its true tracks."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import msgspec
import numpy as np

from mmvis.base.files import write_json
from mmvis.editor.rows import Origin, measured
from mmvis.inference.outputs.table import HEADER
from mmvis.masks import rle
from mmvis.video.frames import Frame

WIDTH, HEIGHT, RATE = 1280, 720, 25
LOOP = 250  # frames, with one key frame, as x264 spaces them unasked
FISH = 20

_OUTLINE = np.array([30, 24 + 6j, 10 + 9j, -8 + 6j, -22 + 2j, -33 + 9j, -30])
_OUTLINE = np.concatenate([_OUTLINE, _OUTLINE[-2:0:-1].conj()])


def masks_at(frame: int) -> list[rle.Boundaries]:
    rng, masks = np.random.default_rng(0), []
    for _ in range(FISH):
        middle = complex(rng.uniform(200, WIDTH - 200), rng.uniform(170, HEIGHT - 170))
        reach, way = rng.uniform(50, 120), rng.choice([-1, 1])
        turn = np.exp(2j * np.pi * (rng.random() + way * frame / LOOP))
        body = middle + reach * turn + _OUTLINE * 1j * way * turn
        bitmap = np.zeros((WIDTH, HEIGHT), np.uint8)  # Masks run down the columns.
        cv2.fillPoly(bitmap, [np.column_stack([body.imag, body.real]).astype(np.int32)], (1,))
        masks.append(rle.from_bitmap(bitmap.T > 0))
    return masks


def _picture(masks: list[rle.Boundaries]) -> Frame:
    light = np.random.default_rng(0).uniform(0.85, 1, (9, 16, 1)) * (214, 208, 184)
    water = cv2.resize(light.astype(np.uint8), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    columns = np.ascontiguousarray(water.transpose(1, 0, 2)).reshape(-1, 3)
    for start, end in np.concatenate(masks).reshape(-1, 2).tolist():
        columns[start:end] = 62, 66, 74
    return np.ascontiguousarray(columns.reshape(WIDTH, HEIGHT, 3).transpose(1, 0, 2), np.uint8)


def write_tank(folder: Path, loops: int) -> None:
    """tank.mp4, and tracks/ as from `mmvis track --save results`."""
    (folder / "tracks").mkdir(parents=True)
    masks = [masks_at(frame) for frame in range(LOOP)]
    _write_video(folder / "tank.mp4", masks, loops)
    _write_tracks(folder / "tracks", (folder / "tank.mp4").resolve(), masks, loops)


def _write_video(path: Path, masks: list[list[rle.Boundaries]], loops: int) -> None:
    with av.open(path, "w") as file:
        stream = file.add_stream("h264", Fraction(RATE), {"preset": "veryfast", "g": str(LOOP)})
        stream.width, stream.height = WIDTH, HEIGHT
        frames = (av.VideoFrame.from_ndarray(_picture(found), "bgr24") for found in masks)
        packets = [packet for frame in frames for packet in stream.encode(frame)]
        packets += stream.encode(None)
        for loop in range(loops):
            for packet in packets:
                copy = av.Packet(bytes(packet))
                copy.stream, copy.time_base = stream, packet.time_base
                copy.pts, copy.dts = packet.pts + loop * LOOP, packet.dts + loop * LOOP
                copy.is_keyframe, copy.duration = packet.is_keyframe, 1
                file.mux(copy)


def _write_tracks(out: Path, video: Path, masks: list[list[rle.Boundaries]], loops: int) -> None:
    length, ends = loops * LOOP, [list(map(_row_end, found)) for found in masks]
    with (out / "tracks.csv").open("w") as file:
        file.write(HEADER)
        for frame in range(length):
            for track, end in enumerate(ends[frame % LOOP], 1):
                file.write(f'"tank",{frame},{frame / RATE:.4f},{track},"fish",0.9000,{end}\n')
    records = [
        {"video_id": 1, "category_id": 1, "score": 0.9, "segmentations": track * loops}
        for track in ([rle.encode(x[fish], HEIGHT, WIDTH) for x in masks] for fish in range(FISH))
    ]
    (out / "results.json").write_bytes(msgspec.json.encode(records))
    names = [f"tank/{frame:06d}.jpg" for frame in range(length)]
    entry = {"id": 1, "width": WIDTH, "height": HEIGHT, "source": str(video), "file_names": names}
    write_json(out / "videos.json", {"videos": [entry], "categories": [{"id": 1, "name": "fish"}]})
    (out / "videos.csv").write_text(
        "video,status,frames,rate,width,height,first_frame,last_frame,stride,pixel_aspect,source\n"
        f'tank,done,{length},{RATE},{WIDTH},{HEIGHT},0,{length - 1},1,1,"{video}"\n'
    )


def _row_end(edges: rle.Boundaries) -> str:
    (row,) = measured(0, Origin.TRACKED, edges, (WIDTH, HEIGHT))
    values = *row["box"], *row["centre"], row["area"], row["orientation"]
    return "{:.1f},{:.1f},{:.1f},{:.1f},{:.2f},{:.2f},{},{:.1f}".format(*values)
