"""A grid of a directory's images that loads and paints only the visible cells."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import (
    QAbstractListModel,
    QItemSelectionModel,
    QModelIndex,
    QPersistentModelIndex,
    QRectF,
    QSize,
    QSizeF,
    Qt,
    Signal,
)
from PySide6.QtGui import QColor, QImage, QKeyEvent, QPainter, QPen, QResizeEvent
from PySide6.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from wsau_app.datasets.sample import Sample
from wsau_app.gui.label.state import LabelState
from wsau_app.gui.label.thumbnails import ThumbnailCache
from wsau_app.gui.shared.controls import ALIGN_CENTER, ALIGN_LEFT, format_tooltip, set_text_style
from wsau_app.gui.shared.theme import SERIES_COLOURS, theme
from wsau_app.learning.knowledge import NEUTRAL

_MIN_CELL_WIDTH = 136
_CAPTION_HEIGHT = 24

type _ModelIndex = QModelIndex | QPersistentModelIndex


def get_expression_colour(label_state: LabelState, expression: str) -> str:
    labels = label_state.labels
    if expression == NEUTRAL or expression not in labels:
        return "#808999"
    return SERIES_COLOURS[labels.index(expression) % len(SERIES_COLOURS)]


def draw_fitted_image(painter: QPainter, image: QImage, bounds: QRectF) -> None:
    target = QRectF()
    target.setSize(QSizeF(image.size()).scaled(bounds.size(), Qt.AspectRatioMode.KeepAspectRatio))
    target.moveCenter(bounds.center())
    painter.drawImage(target, image)


class _SampleListModel(QAbstractListModel):
    def __init__(self, label_state: LabelState) -> None:
        super().__init__()
        self._label_state = label_state
        self.sample_indices: list[int] = []

    def rowCount(self, parent: _ModelIndex | None = None) -> int:
        return 0 if parent and parent.isValid() else len(self.sample_indices)

    def data(self, index: _ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role not in (Qt.ItemDataRole.ToolTipRole, Qt.ItemDataRole.AccessibleTextRole):
            return None
        sample = self._label_state.samples[self.sample_indices[index.row()]]
        text = "\n".join(filter(None, (str(sample.path), sample.expression, sample.subject)))
        return format_tooltip(text) if role == Qt.ItemDataRole.ToolTipRole else text


class _CellDelegate(QStyledItemDelegate):
    def __init__(
        self, grid: ImageGrid, label_state: LabelState, thumbnails: ThumbnailCache
    ) -> None:
        super().__init__(grid)
        self._grid = grid
        self._label_state = label_state
        self._thumbnails = thumbnails

    def sizeHint(self, _option: QStyleOptionViewItem, _index: _ModelIndex) -> QSize:
        return self._grid.gridSize()

    def paint(self, painter: QPainter, option: Any, index: _ModelIndex) -> None:
        sample_index = self._grid.sample_indices[index.row()]
        sample = self._label_state.samples[sample_index]
        colours = theme.colours
        cell_rect = QRectF(option.rect).adjusted(4, 4, -4, -4)
        is_selected = bool(option.state & QStyle.StateFlag.State_Selected)
        painter.setRenderHints(
            QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform
        )
        painter.setPen(QPen(QColor(colours.accent), 2.5) if is_selected else Qt.PenStyle.NoPen)
        painter.setBrush(QColor(colours.tint if is_selected else colours.raised))
        painter.drawRoundedRect(cell_rect, 7, 7)

        image_rect = cell_rect.adjusted(4, 4, -4, -_CAPTION_HEIGHT)
        if thumbnail := self._thumbnails.request_thumbnail(sample.path):
            draw_fitted_image(painter, thumbnail, image_rect)
        prediction = self._label_state.predictions.get(sample_index)
        suggestion = self._label_state.get_suggestion(sample_index)
        exclusion_reason = prediction.exclusion_reason if prediction else ""
        mismatch = f"looks like {suggestion}" if suggestion and sample.expression else ""
        if warning := exclusion_reason or mismatch:
            warning_rect = QRectF(
                image_rect.left(), image_rect.bottom() - 18, image_rect.width(), 18
            )
            painter.fillRect(warning_rect, QColor("#f0b24b" if mismatch else "#bf3325"))
            set_text_style(painter, "black" if mismatch else "white", 11)
            painter.drawText(warning_rect, ALIGN_CENTER, warning)
        self._draw_caption(painter, image_rect, sample, suggestion)

    def _draw_caption(
        self, painter: QPainter, image_rect: QRectF, sample: Sample, suggestion: str
    ) -> None:
        left = image_rect.left()
        rect = QRectF(left + 16, image_rect.bottom(), image_rect.width() - 16, _CAPTION_HEIGHT)
        if expression := sample.expression or suggestion:
            colour = QColor(get_expression_colour(self._label_state, expression))
            painter.setPen(QPen(colour, 1.3))
            painter.setBrush(colour if sample.expression else Qt.BrushStyle.NoBrush)
            painter.drawEllipse(QRectF(left + 3, rect.center().y() - 4, 8, 8))
        label = sample.expression or (f"{suggestion}?" if suggestion else "")
        text = " · ".join(filter(None, [label, sample.subject, "AUs" if sample.aus else ""]))
        set_text_style(
            painter, theme.colours.text if sample.expression else theme.colours.muted, 12
        )
        text = painter.fontMetrics().elidedText(
            text, Qt.TextElideMode.ElideRight, int(rect.width())
        )
        painter.drawText(rect, ALIGN_LEFT, text)


class ImageGrid(QListView):
    key_typed = Signal(str)
    """Carries the character, on any keyboard layout, of a key that does not navigate or select."""
    resized = Signal()

    def __init__(self, label_state: LabelState, thumbnails: ThumbnailCache) -> None:
        super().__init__(uniformItemSizes=True, isWrapping=True, flow=QListView.Flow.LeftToRight)
        self.setProperty("role", "plain")
        self.setResizeMode(self.ResizeMode.Adjust)
        self.setSelectionMode(self.SelectionMode.ExtendedSelection)
        self.setVerticalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.setGridSize(QSize(_MIN_CELL_WIDTH, _MIN_CELL_WIDTH + _CAPTION_HEIGHT))
        self._label_state = label_state
        self._model = _SampleListModel(label_state)
        self.setModel(self._model)
        self.setItemDelegate(_CellDelegate(self, label_state, thumbnails))
        # Connected first, so that no other slot reads the previous directory's selection.
        label_state.opened.connect(self._clear_samples)
        for signal in (thumbnails.loaded, label_state.edited, label_state.predictions_updated):
            signal.connect(self._update_viewport)

    @property
    def sample_indices(self) -> list[int]:
        """For each cell, an index into `LabelState.samples`."""
        return self._model.sample_indices

    @property
    def selected_sample_indices(self) -> list[int]:
        ranges = self._list_selected_ranges()
        return [index for cells in ranges for index in self.sample_indices[cells]]

    def filter_samples(self, predicate: Callable[[int], bool]) -> None:
        self._model.beginResetModel()
        self._model.sample_indices = list(filter(predicate, range(len(self._label_state.samples))))
        self._model.endResetModel()
        self._select_cell(0)

    def select_next_sample(self) -> None:
        next_cell = max((cells.stop for cells in self._list_selected_ranges()), default=0)
        self._select_cell(min(next_cell, len(self.sample_indices) - 1))

    def select_sample(self, sample_index: int) -> None:
        if sample_index in self.sample_indices:
            self._select_cell(self.sample_indices.index(sample_index))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.text() and not event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.key_typed.emit(event.text())
        else:
            super().keyPressEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        available_width = self.viewport().width() - 1
        column_count = max(1, available_width // _MIN_CELL_WIDTH)
        cell_width = available_width // column_count
        self.setGridSize(QSize(cell_width, cell_width + _CAPTION_HEIGHT - 4))
        super().resizeEvent(event)
        self.resized.emit()

    def _list_selected_ranges(self) -> list[slice]:
        """Return ranges of cells, because listing each selected index is too slow for 10,000."""
        selection = self.selectionModel().selection()
        ranges = map(selection.at, range(selection.count()))
        return [slice(cells.top(), cells.bottom() + 1) for cells in ranges]

    def _select_cell(self, cell_index: int) -> None:
        flag = QItemSelectionModel.SelectionFlag.ClearAndSelect
        self.selectionModel().setCurrentIndex(self._model.index(cell_index), flag)

    def _clear_samples(self) -> None:
        self.filter_samples(lambda _: False)

    def _update_viewport(self, *_: object) -> None:
        self.viewport().update()
