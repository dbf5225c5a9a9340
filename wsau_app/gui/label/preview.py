"""An overlay that enlarges the selected image. The grid keeps the focus, so label keys work."""

from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from wsau_app.gui.label.image_grid import ImageGrid, draw_fitted_image
from wsau_app.gui.label.state import LabelState
from wsau_app.gui.label.thumbnails import read_scaled_qimage
from wsau_app.gui.shared.controls import ALIGN_CENTER, set_text_style
from wsau_app.gui.shared.tasks import Task, TaskRunner, cancel_tasks
from wsau_app.gui.shared.theme import VIEW_BACKGROUND

_MAX_IMAGE_SIDE = 1600
_CAPTION_HEIGHT = 36


class ImagePreview(QWidget):
    def __init__(self, grid: ImageGrid, label_state: LabelState, tasks: TaskRunner) -> None:
        super().__init__(grid)
        self.hide()
        self.image = QImage()
        self._grid = grid
        self._label_state = label_state
        self._tasks = tasks
        self._load_task: Task | None = None
        self._sample_index: int | None = None
        grid.doubleClicked.connect(self.toggle_visibility)
        grid.resized.connect(lambda: self.resize(grid.size()))
        grid.selectionModel().selectionChanged.connect(self._load_selected_image)
        label_state.opened.connect(self.hide)
        label_state.edited.connect(self.update)

    def toggle_visibility(self, *_: object) -> None:
        self.setVisible(self.isHidden())
        self.raise_()
        self._load_selected_image()

    def mousePressEvent(self, _: QMouseEvent) -> None:
        self.hide()

    def paintEvent(self, _: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.fillRect(self.rect(), QColor(VIEW_BACKGROUND))
            image_rect = QRectF(self.rect()).adjusted(8, 8, -8, -_CAPTION_HEIGHT)
            draw_fitted_image(painter, self.image, image_rect)
            if self._sample_index is not None:
                sample = self._label_state.samples[self._sample_index]
                label = sample.expression or "no label"
                caption = f"{sample.path.name} · {label} · Space goes back"
                set_text_style(painter, "white", 13)
                caption_rect = QRectF(0, image_rect.bottom(), self.width(), _CAPTION_HEIGHT)
                painter.drawText(caption_rect, ALIGN_CENTER, caption)

    def _load_selected_image(self, *_: object) -> None:
        cancel_tasks(self._load_task)
        if self.isHidden():
            return
        self._sample_index = next(iter(self._grid.selected_sample_indices), None)
        self._set_image(QImage())
        if self._sample_index is None:
            self.hide()
            return
        path = self._label_state.samples[self._sample_index].path
        self._load_task = self._tasks.start_task(
            lambda _: read_scaled_qimage(path, _MAX_IMAGE_SIDE), self._set_image
        )

    def _set_image(self, image: QImage) -> None:
        self.image = image
        self.update()
