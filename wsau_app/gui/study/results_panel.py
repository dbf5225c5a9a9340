"""The tabs that show a study's results: quality, figures and methods."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QScrollArea, QTableWidget, QTableWidgetItem, QWidget

from wsau_app.gui.shared.controls import (
    STRETCH,
    create_column,
    create_group,
    create_label,
    create_panel,
)
from wsau_app.gui.shared.theme import theme
from wsau_app.study.report import QUALITY_HEADINGS, format_headline, format_quality_row
from wsau_app.study.results import StudyResults

_MAX_COLUMN_WIDTH = 170
_MAX_FIGURE_WIDTH = 1100


def create_result_tabs(results: StudyResults) -> dict[str, QWidget]:
    """By title."""
    headline_label = create_label(format_headline(results.row_results), "heading")
    quality_layout = create_column(headline_label, _QualityTable(results))
    tabs: dict[str, QWidget] = {"Quality": create_panel(quality_layout, "", 8)}
    for figure in results.figures.values():
        scroll_area = QScrollArea(widgetResizable=True)
        scroll_area.setFrameShape(QScrollArea.Shape.NoFrame)
        scroll_area.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        scroll_area.setWidget(_FigureView(QImage.fromData(figure.png)))
        caption_label = create_label(figure.caption, "muted", wrap=True)
        tabs[figure.title] = create_group(create_column(caption_label, scroll_area))
    methods_label = create_label(results.methods, wrap=True)
    methods_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    tabs["Methods"] = create_panel(create_column(methods_label, STRETCH), "", 8)
    return tabs


class _QualityTable(QTableWidget):
    def __init__(self, results: StudyResults) -> None:
        super().__init__(len(results.row_results), len(QUALITY_HEADINGS))
        self.setProperty("role", "plain")
        self.setHorizontalHeaderLabels(QUALITY_HEADINGS)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.horizontalHeader().setStretchLastSection(True)
        self.verticalHeader().hide()
        self.setEditTriggers(self.EditTrigger.NoEditTriggers)
        unusable_first = sorted(results.row_results, key=lambda result: result.is_usable)
        for row_index, result in enumerate(unusable_first):
            for column_index, text in enumerate(format_quality_row(result)):
                item = QTableWidgetItem(text)
                if not result.is_usable:
                    item.setForeground(QColor(theme.colours.danger))
                elif result.problems:
                    item.setForeground(QColor(theme.colours.warning))
                self.setItem(row_index, column_index, item)
        for column_index in range(len(QUALITY_HEADINGS) - 1):
            self.resizeColumnToContents(column_index)
            width = min(self.columnWidth(column_index), _MAX_COLUMN_WIDTH)
            self.setColumnWidth(column_index, width)
        self.horizontalHeader().sectionResized.connect(lambda *_: self.resizeRowsToContents())


class _FigureView(QWidget):
    def __init__(self, image: QImage) -> None:
        super().__init__()
        self._image = image
        self._scaled_image = image

    def resizeEvent(self, _: QResizeEvent) -> None:
        pixel_ratio = self.devicePixelRatioF()
        width = round(min(self.width(), _MAX_FIGURE_WIDTH) * pixel_ratio)
        mode = Qt.TransformationMode.SmoothTransformation
        self._scaled_image = self._image.scaledToWidth(width, mode)
        self._scaled_image.setDevicePixelRatio(pixel_ratio)
        self.setMinimumSize(QSize(0, round(self._scaled_image.height() / pixel_ratio)))

    def paintEvent(self, _: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.drawImage(0, 0, self._scaled_image)
