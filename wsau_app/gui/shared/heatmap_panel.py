"""The panel that shows an AU's description, its heatmap on the average face and its weights."""

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from wsau_app.core.facs import format_au, get_action_unit
from wsau_app.core.landmarks import AVERAGE_FACE
from wsau_app.gui.shared.controls import (
    ALIGN_LEFT,
    STRETCH,
    create_column,
    create_label,
    create_legend_key,
    create_row,
    set_text_style,
)
from wsau_app.gui.shared.face_painting import paint_face
from wsau_app.gui.shared.plots import WeightChart
from wsau_app.gui.shared.theme import SERIES_COLOURS, compute_heatmap_colours, theme
from wsau_app.learning.explanation import Heatmap
from wsau_app.learning.metrics import rate_reliability
from wsau_app.learning.model import Model

_FACE_BOUNDS = QRectF(-0.86, -0.52, 1.72, 1.72)  # the visible area, in AVERAGE_FACE coordinates
_RELIABILITY_TEXTS = {
    "good": "Agreed well with AU labels in testing.",
    "fair": "Agreed fairly with AU labels in testing.",
    "weak": "Agreed poorly with AU labels in testing.",
    "unvalidated": "Not validated against AU labels.",
}


class _AverageFaceView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setFixedSize(176, 128)
        self.heatmap: Heatmap | None = None

    def paintEvent(self, _: QPaintEvent) -> None:
        offsets = AVERAGE_FACE - (_FACE_BOUNDS.left(), _FACE_BOUNDS.top())
        points = offsets * (self.height() - 4) / _FACE_BOUNDS.width() + 2
        with QPainter(self) as painter:
            painter.setRenderHints(
                QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform
            )
            paint_face(painter, points, self.heatmap, QColor(theme.colours.muted), opacity=0.8)
            if self.heatmap:
                self._paint_colour_bar(painter, self.heatmap)

    def _paint_colour_bar(self, painter: QPainter, heatmap: Heatmap) -> None:
        face_size = self.height()
        minimum = -1 if heatmap.is_signed else 0
        colours = compute_heatmap_colours(np.linspace(1, minimum, 64), heatmap.is_signed)
        pixels = np.ascontiguousarray(colours)
        image = QImage(pixels.data, 1, len(pixels), 3, QImage.Format.Format_RGB888)
        painter.drawImage(QRectF(face_size + 2, 6, 8, face_size - 12), image)
        set_text_style(painter, theme.colours.muted, 10)
        for top, fraction in ((0, 1), (face_size - 16, minimum)):
            text = f"{fraction * heatmap.max_magnitude:.2f}" if fraction else "0"
            painter.drawText(QRectF(face_size + 13, top, 40, 16), ALIGN_LEFT, text)


class HeatmapPanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.title_label = create_label(role="heading")
        self._description_label = create_label(wrap=True)
        self._reliability_label = create_label(role="muted", wrap=True)
        self._caption_label = create_label(role="muted")
        self._face_view = _AverageFaceView()
        self._weight_chart = WeightChart()
        text_column = create_column(self._description_label, self._reliability_label, STRETCH)
        legend = create_row(
            self._caption_label,
            STRETCH,
            create_legend_key("● x", SERIES_COLOURS[0]),
            create_legend_key("● y", SERIES_COLOURS[1]),
        )
        face_row = create_row(self._face_view, (text_column, 1))
        self.setLayout(
            create_column(self.title_label, face_row, legend, (self._weight_chart, 1), spacing=6)
        )

    def show_au(self, model: Model | None, au: int | None, heatmap: Heatmap | None) -> None:
        if au:
            action_unit = get_action_unit(au)
            metrics = model.quality.get("aus", {}).get(format_au(au)) if model else None
            self.title_label.setText(f"{format_au(au)}  {action_unit.name}")
            self._description_label.setText(action_unit.description)
            self._reliability_label.setText(_RELIABILITY_TEXTS[rate_reliability(metrics)])
        else:
            self.title_label.setText("Heatmap")
            self._description_label.setText("")
            self._reliability_label.setText("")
        is_signed = heatmap is not None and heatmap.is_signed
        caption = "Each point's part in the score" if is_signed else "Each point's weight"
        self._caption_label.setText(caption)
        self._face_view.heatmap = heatmap
        self._face_view.update()
        self._weight_chart.plot_weights(heatmap)
