"""Holds the model that answers the user's clicks, and encodes frames before they are clicked."""

from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np

from mmvis.base.errors import MmvisError
from mmvis.editor.model_thread import ModelThread, error_message
from mmvis.editor.project import Project
from mmvis.prompts.protocol import Bitmap, Hint, Promptable

_PREPARED_FRAMES = 4


class Assistant:
    """Holds the model, the thread that it runs in, and the last few encoded frames."""

    def __init__(self, load: Callable[[], Promptable[Any]]) -> None:
        self.thread = ModelThread()
        self._load, self._loading = load, Future[Promptable[Any]]()
        self._prepared = OrderedDict[tuple[Project, int, int], object]()

    def close(self) -> None:
        """Waits for the model's step in hand, and ends its thread."""
        self.thread.close()

    def start_loading(self) -> None:
        """Starts to load the model. That slows all else for seconds, so serve the page first."""
        self.thread.submit(self.model)

    def model(self) -> Promptable[Any]:
        """Returns the model, and loads it at the first call, which the model's thread must make."""
        if not self._loading.done():
            try:
                self._loading.set_result(self._load())
            except Exception as error:
                self._loading.set_exception(MmvisError(error_message(error)))
        return self._loading.result()

    def status(self, project: Project) -> dict[str, object]:
        """Tells the page whether the model is loading, failed or ready, and for which frames."""
        if not self._loading.done():
            return {"state": "loading"}
        if error := self._loading.exception():
            return {"state": "failed", "error": str(error)}
        prepared = [key[1:] for key in list(self._prepared) if key[0] is project]
        return {"state": "ready", "slow": self.model().slow, "prepared": prepared}

    def prepare(self, project: Project, video: int, frame: int) -> None:
        """Encodes a frame when the model is idle, so that a click on it is answered quickly."""
        self.thread.when_idle(lambda: self._encoded(project, video, frame))

    def segment(self, project: Project, video: int, frame: int, hint: Hint) -> Bitmap:
        """Waits for the model, and returns its mask for a hint."""

        def task() -> Bitmap:
            return self.model().segment(self._encoded(project, video, frame), [hint])[0].mask

        return np.ascontiguousarray(self.thread.submit(task).result())

    def _encoded(self, project: Project, video: int, frame: int) -> object:
        if (key := (project, video, frame)) not in self._prepared:
            self._prepared[key] = self.model().encode(project.frames(video)[frame])
            if len(self._prepared) > _PREPARED_FRAMES:
                self._prepared.popitem(last=False)
        self._prepared.move_to_end(key)
        return self._prepared[key]
