"""Generates footage of animals in a tank, with their true masks."""

import cv2
import numpy as np

from tests.video.encoding import encode

WIDTH, HEIGHT = 224, 160


def tank(
    path,
    sizes=(1, 1, 1),
    colours=(60,),
    floor=190,
    frames=60,
    resting=0.0,
    shadow=False,
    dusk=False,
    pan=0,
    pace=1,
    blackout=0,
):
    """Writes a video, and returns the masks [frames, animals, H, W].

    Each animal runs round its own ellipse. The first rests for the `resting` share of the frames.
    """
    rng = np.random.default_rng(0)
    gravel = cv2.GaussianBlur(rng.normal(0, 1, (HEIGHT, WIDTH + pan * frames)), (0, 0), 3)
    ground = np.add.outer(gravel / gravel.std() * (25 if pan else 6), np.broadcast_to(floor, 3))
    starts, rates = rng.uniform(0, 2 * np.pi, len(sizes)), rng.uniform(0.07, 0.13, len(sizes))
    masks, images = np.zeros((frames, len(sizes), HEIGHT, WIDTH), np.uint8), []
    for time, shown in enumerate(masks):
        for animal, (mask, size) in enumerate(zip(shown, sizes, strict=True)):
            steps = max(time - resting * frames, 0) * 3 if resting and not animal else pace * time
            turn = np.exp(1j * (starts[animal] + (-1) ** animal * rates[animal] * steps))
            middle = 70 + 84 * animal / max(len(sizes) - 1, 1) + 45 * turn.real, 80 + 55 * turn.imag
            body = middle, (26 * size, 11 * size), np.angle(turn, deg=True) + 90
            cv2.ellipse(mask, body, 1, cv2.FILLED)
        image = ground[:, pan * time :][:, :WIDTH].copy()
        if shadow:
            cast = np.roll(shown.max(0), (6, 6), (0, 1)).astype(float)
            image *= 1 - 0.3 * cv2.GaussianBlur(cast, (0, 0), 2)[..., None]
        for animal, mask in enumerate(shown):
            image[mask > 0] = colours[animal % len(colours)]
        image *= time >= blackout
        if dusk:
            image *= 1 - time / frames * np.linspace(0.2, 0.5, WIDTH)[:, None]
        images.append((image + rng.normal(0, 2, (HEIGHT, WIDTH, 1))).clip(0, 255).astype(np.uint8))
    encode(path, images, "h264", "yuv420p", options={"crf": "16"})
    return masks > 0
