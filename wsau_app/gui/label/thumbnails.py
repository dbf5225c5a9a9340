"""An LRU cache of thumbnails, loaded in the background, newest request first."""

from collections import OrderedDict
from pathlib import Path
from queue import LifoQueue

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QImage

from wsau_app.core.errors import WsauError
from wsau_app.gui.shared.display_state import convert_to_qimage
from wsau_app.gui.shared.tasks import Task, TaskRunner
from wsau_app.media.image import read_image

_THUMBNAIL_SIDE = 256
_CACHE_SIZE = 300
_MAX_PENDING_REQUESTS = 200  # older requests are for cells that have scrolled out of view


def read_scaled_qimage(path: Path, longest_side: int) -> QImage:
    return convert_to_qimage(read_image(path, longest_side).to_rgb(longest_side))


class ThumbnailCache(QObject):
    loaded = Signal()

    def __init__(self, tasks: TaskRunner) -> None:
        super().__init__()
        self._images: OrderedDict[Path, QImage] = OrderedDict()
        self._pending_paths: OrderedDict[Path, None] = OrderedDict()
        self._queue: LifoQueue[Path | None] = LifoQueue()
        tasks.start_task(self._load_thumbnails).on_cancel = lambda: self._queue.put(None)

    def request_thumbnail(self, path: Path) -> QImage | None:
        """Return the cached thumbnail, which is null if `path` is unreadable.

        On a cache miss, return None; `loaded` is emitted when the thumbnail is available.
        """
        if path in self._images:
            self._images.move_to_end(path)
            return self._images[path]
        if path not in self._pending_paths:
            self._pending_paths[path] = None
            self._queue.put(path)
            if len(self._pending_paths) > _MAX_PENDING_REQUESTS:
                self._pending_paths.popitem(last=False)
        return None

    def _load_thumbnails(self, task: Task) -> None:
        while (path := self._queue.get()) is not None:
            task.check_cancelled()
            if path in self._pending_paths:
                try:
                    image = read_scaled_qimage(path, _THUMBNAIL_SIDE)
                except WsauError:
                    image = QImage()
                task.post(self._store_thumbnail, path, image)

    def _store_thumbnail(self, path: Path, image: QImage) -> None:
        self._pending_paths.pop(path, None)
        self._images[path] = image
        if len(self._images) > _CACHE_SIZE:
            self._images.popitem(last=False)
        self.loaded.emit()
