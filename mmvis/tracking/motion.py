"""Predicts where the boxes of tracks go, by a Kalman filter that learns its noise from the video.

A box is a *shape*: its centre's x and y, its width and its height. Each of the four has a speed
that drifts at random and fades (an integrated Ornstein-Uhlenbeck process). Variances are in units
of a track's *size*, the diagonal of its box, so that they suit any resolution.

Shapes: T tracks, N detections, P pairs of a track and a detection.
"""

import math

import numpy as np

from mmvis.tracking.boxes import Bools, Floats, Ints

USUAL_RATE = 25  # frames a second, for frames without times
# A time-lapse or slow-motion video is taken as if it played at a rate between these two.
_LEAST_STEP, _MOST_STEP = 1 / 60, 1 / 5
_LEAST_FRAMES, _MOST_FRAMES = 0.05, 1e4  # in one step

# The noise at first, and its limits. All are variances, and the units are sizes and seconds.
_JITTER, _LEAST_JITTER = 0.03**2, 0.02**2  # of a sure detection's shape
_AGILITY, _LEAST_AGILITY, _MOST_AGILITY = 3.0**2, 0.01**2, 20.0**2  # what a speed gains a second
_SPEED, _LEAST_SPEED, _GROWTH = 1.2**2, 0.1**2, 0.3**2  # of the centre's speed, and the sides'

_FIRST_WEIGHT, _MEMORY = 6, 900  # in detections: what those first values weigh, and all at most
_LEARNING_RATE = 3.0
_USUAL_SURPRISE, _MOST_SURPRISE = 0.9, 4.0  # A surprise is an error squared, over its variance.
_SUDDEN = 9.0  # After a greater surprise, a filter trusts its past less.
_MOST_FADING = 10.0  # of a speed, a second
_LEAST_FRICTION = 0.2
_USUAL_ONWARD = 0.2  # Animals that dart and glide stay under this, and so keep their friction.
_SHRINKING = 0.5  # of a size, a second. It is slow, as a smaller box is often a half-hidden one.
_CAMERA_SPEED = 0.7  # the share of a camera's jolt that goes on in the next frame

_TO_SHAPE = np.array([[0.5, 0, 0.5, 0], [0, 0.5, 0, 0.5], [-1, 0, 1, 0], [0, -1, 0, 1]])


def shapes_of(boxes: Floats) -> Floats:
    """Returns the shapes [4, N] of boxes [N, 4]."""
    return _TO_SHAPE.dot(boxes.T)


class Clock:
    """Turns the times of frames into the steps between them."""

    def __init__(self) -> None:
        self.time, self.intervals = math.nan, list[float]()

    def step(self, time: float | None) -> tuple[float, int]:
        """Returns the seconds since the last frame, and how many frames seem to have been dropped.

        If the times do not tell, the step is the usual one.
        """
        last, self.time = self.time, math.nan if time is None else float(time)
        if is_known := 0 < (interval := self.time - last) < math.inf:
            self.intervals = [*self.intervals[-8:], interval]
        recent = sorted(self.intervals)[:-1] or self.intervals  # The longest may be a pause.
        usual = sum(recent) / len(recent) if recent else 1 / USUAL_RATE
        frames = min(max(interval / usual, _LEAST_FRAMES), _MOST_FRAMES) if is_known else 1
        return frames * min(max(usual, _LEAST_STEP), _MOST_STEP), max(round(frames) - 1, 0)


class Motion:
    """Holds the filters of a video's tracks, and the noise that they share."""

    def __init__(self) -> None:
        # Each shape, its speed, their (co)variances, its last error and detection, all as [4, T].
        self.state, self.sizes = np.zeros((7, 4, 0)), np.zeros(0)
        # Python is quicker than NumPy with four numbers.
        self.jitter, self.agility = [_JITTER] * 4, [_AGILITY] * 4
        self.speed = [_SPEED, _SPEED, _GROWTH, _GROWTH]
        self.friction = [1.0] * 4  # how fast a speed fades, as a share of what its noise implies
        self.weight, self.step = _FIRST_WEIGHT, 0.0

    @property
    def shapes(self) -> Floats:
        """Returns the tracks' shapes [4, T], in pixels."""
        return self.state[0]

    @property
    def variances(self) -> Floats:
        """Returns the variances [4, T] of those shapes."""
        return self.state[2]

    @property
    def last_seen(self) -> Floats:
        """Returns the shapes [4, T] of the tracks' latest detections."""
        return self.state[6]

    def predict(self, step: float) -> None:
        """Moves every track on by so many seconds."""
        entries = list[float]()
        for speed, agility, friction in zip(self.speed, self.agility, self.friction, strict=True):
            entries += _transition(step, speed, agility, friction)
        maps, state = np.fromiter(entries, float).reshape(4, 5, 6), self.state[:5].swapaxes(0, 1)
        np.add(maps[..., :5] @ state, maps[..., 5:], out=state)
        self.step = step

    def jolt(self, shifts: Floats) -> None:
        """Moves the tracks by `shifts` [2, T] in pixels, as a camera that starts to turn does."""
        self.state[0, :2] += shifts
        self.state[1, :2] += shifts * (_CAMERA_SPEED / self.step)

    def correct(self, tracks: Ints, shapes: Floats, noise: Floats, typical: Bools) -> None:
        """Gives these tracks their detections' shapes, which have the variances `noise` [4, P].

        The video's noise is learnt from the pairs for which `typical` [P] is true.
        """
        state, sizes = self.state.take(tracks, 2), self.sizes[tracks]
        x, v, xx, xv, vv, last, seen = state
        errors = shapes - x
        scaled = errors / (sizes * np.sqrt(xx + noise))
        surprise = scaled * scaled
        state[2:5] *= np.maximum(surprise / _SUDDEN, 1.0)
        total = xx + noise
        gain, speed_gain = xx / total, xv / total
        onward = np.tanh(3.0 * scaled[:2] * v[:2] / sizes)
        x += gain * errors
        v += speed_gain * errors
        vv -= speed_gain * xv
        xv[:], xx[:] = speed_gain * noise, gain * noise
        speeds = np.square(v[:2] / sizes) + vv[:2]
        self._learn(typical, surprise, np.tanh(3.0 * scaled * last), speeds, onward)
        last[:], seen[:] = scaled, shapes
        self.state[:, :, tracks] = state
        shrunk = sizes * math.exp(-_SHRINKING * min(self.step, _MOST_STEP))
        self.sizes[tracks] = np.maximum(shrunk, np.hypot(shapes[2], shapes[3]))

    def add(self, shapes: Floats) -> None:
        """Opens a track at each of these shapes, with a speed that is not known yet."""
        state = np.zeros((7, *shapes.shape))
        state[0] = state[6] = shapes
        state[2].T[:], state[4].T[:] = self.jitter, self.speed
        self.state = np.concatenate([self.state, state], 2)
        self.sizes = np.concatenate([self.sizes, np.hypot(shapes[2], shapes[3])])

    def keep(self, tracks: Ints) -> None:
        """Forgets all other tracks."""
        self.state, self.sizes = self.state.take(tracks, 2), self.sizes[tracks]

    def _learn(
        self, typical: Bools, surprise: Floats, repeats: Floats, speeds: Floats, onward: Floats
    ) -> None:
        """Raises the noise if errors are larger than it explains, and else lowers it.

        Errors that repeat their sign are put down to agility, and those that flip it to jitter.
        Errors that point `onward`, along the speed, lower the friction. Without that, a steady
        pace would pass for agility, under which speeds fade, and objects that cross would swap.
        """
        count = int(np.count_nonzero(typical))
        self.weight = min(self.weight, _MEMORY) + count
        terms = (
            np.minimum(surprise, _MOST_SURPRISE),
            repeats,
            np.maximum(speeds, _LEAST_SPEED),
            onward,
        )
        sums, rate = np.concatenate(terms).dot(typical).tolist(), _LEARNING_RATE / self.weight
        for axis in range(4):
            excess, lag = sums[axis] - count * _USUAL_SURPRISE, sums[4 + axis]
            jitter = self.jitter[axis] * math.exp(rate * (excess - lag))
            agility = self.agility[axis] * math.exp(rate * (excess + lag))
            self.jitter[axis] = max(jitter, _LEAST_JITTER)
            self.agility[axis] = min(max(agility, _LEAST_AGILITY), _MOST_AGILITY)
        for axis in range(2):
            self.speed[axis] += (sums[8 + axis] - count * self.speed[axis]) / self.weight
            excess = sums[10 + axis] - count * _USUAL_ONWARD
            friction = self.friction[axis] * math.exp(-2 * rate * excess)
            self.friction[axis] = min(max(friction, _LEAST_FRICTION), 1.0)


def _transition(step: float, speed: float, agility: float, friction: float) -> tuple[float, ...]:
    """Returns the affine map [5, 6], row by row, that predicts one axis of a filter.

    It takes the place x, the speed v, their covariances xx, xv and vv, and a 1.
    """
    speed = max(speed, agility / (2 * _MOST_FADING)) / friction
    fading = agility / (2 * speed)
    kept = math.exp(-step * fading)
    reach, drift = (1 - kept) / fading, speed * (1 - kept * kept)
    return (
        1.0, reach, 0.0, 0.0,       0.0,           0.0,
        0.0, kept,  0.0, 0.0,       0.0,           0.0,
        0.0, 0.0,   1.0, 2 * reach, reach * reach, drift * reach * step / 3,
        0.0, 0.0,   0.0, kept,      kept * reach,  drift * reach / 2,
        0.0, 0.0,   0.0, 0.0,       kept * kept,   drift,
    )  # fmt: skip
