"""A bar chart of AU strengths, for either the top five AUs or all of them."""

import math

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QHelpEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QToolTip, QWidget

from wsau_app.core.facs import SIDED_AUS, format_au, format_withheld_labels, get_action_unit
from wsau_app.gui.shared.controls import (
    ALIGN_CENTER,
    ALIGN_LEFT,
    ALIGN_RIGHT,
    format_tooltip,
    set_text_style,
)
from wsau_app.gui.shared.display_state import DisplayState
from wsau_app.gui.shared.theme import create_withheld_brush, theme
from wsau_app.learning.model import TOP_AU_COUNT

_COMPACT_ROW_MAX_HEIGHT = 34


class AuBars(QWidget):
    def __init__(self, display_state: DisplayState) -> None:
        super().__init__()
        self.setMinimumHeight(200)
        self.setMaximumHeight(300)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self._display_state = display_state
        self._is_showing_all_aus = False
        self._is_showing_sides = False
        display_state.changed.connect(self.update)

    def set_all_aus_visible(self, is_visible: bool) -> None:
        self._is_showing_all_aus = is_visible
        self.update()

    def set_sides_visible(self, is_visible: bool) -> None:
        self._is_showing_sides = is_visible
        self.update()

    def compute_bar_rects(self) -> dict[int, QRectF]:
        """Return the rectangle of each displayed AU, in widget coordinates."""
        face = self._display_state.face
        aus = list(face.aus) if face and self._is_showing_all_aus else self._display_state.top_aus
        column_count = 2 if len(aus) > 2 * TOP_AU_COUNT else 1
        row_count = max(TOP_AU_COUNT, math.ceil(len(aus) / column_count))
        width = self.width() / column_count
        height = self.height() / row_count
        return {
            au: QRectF(index // row_count * width, index % row_count * height, width, height)
            for index, au in enumerate(aus)
        }

    def _find_au(self, point: QPointF) -> int | None:
        rects = self.compute_bar_rects()
        return next((au for au, rect in rects.items() if rect.contains(point)), None)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if au := self._find_au(event.position()):
            self._display_state.toggle_au_selection(au)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and (au := self._find_au(QPointF(event.pos()))):
            tooltip = format_tooltip("\n".join(get_action_unit(au)))
            QToolTip.showText(event.globalPos(), tooltip, self)
            return True
        return super().event(event)

    def paintEvent(self, _: QPaintEvent) -> None:
        face = self._display_state.face
        rects = self.compute_bar_rects()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if face is None:
                self._paint_placeholder(painter, "No face to measure")
                return
            if not rects:
                self._paint_placeholder(painter, format_withheld_labels(face.withheld).capitalize())
            strengths = dict(zip(face.aus, face.strengths.tolist(), strict=True))
            for au, rect in rects.items():
                sides = face.sides(au) if self._is_showing_sides and au in SIDED_AUS else ()
                self._paint_bar(painter, au, strengths[au], sides, rect)

    def _paint_placeholder(self, painter: QPainter, text: str) -> None:
        set_text_style(painter, theme.colours.muted, 13)
        painter.drawText(self.rect(), ALIGN_CENTER, text)

    def _paint_bar(
        self, painter: QPainter, au: int, strength: float, sides: tuple[float, ...], rect: QRectF
    ) -> None:
        """If `sides` is given, the bar is split, and its upper half is the person's left side."""
        colours = theme.colours
        is_compact = rect.height() <= _COMPACT_ROW_MAX_HEIGHT
        painter.setPen(Qt.PenStyle.NoPen)
        if au == self._display_state.selected_au:
            painter.setBrush(QColor(colours.tint))
            painter.drawRoundedRect(rect, 6, 6)
        content = rect.adjusted(6, 0, -6, 0)
        track_top = content.center().y() + (6 if is_compact else 5)
        track = QRectF(content.left(), track_top, content.width(), 3 if is_compact else 8)
        values = sides if sides and not math.isnan(sides[0]) else (strength,)
        _paint_track(painter, track, values)

        text_top = track.top() - (15 if is_compact else 20)
        text_rect = QRectF(content.left(), text_top, content.width(), 15 if is_compact else 18)
        text_colour = colours.text if strength >= 0.5 else colours.muted
        font_size = 11 if is_compact else 13
        set_text_style(painter, text_colour, font_size, bold=True)
        painter.drawText(text_rect, ALIGN_LEFT, format_au(au))
        set_text_style(painter, text_colour, font_size)
        if not is_compact:
            painter.drawText(text_rect, ALIGN_RIGHT, _format_strengths(values))
        name_rect = text_rect.adjusted(3.4 * font_size, 0, 0, 0)
        painter.drawText(name_rect, ALIGN_LEFT, get_action_unit(au).name)


def _paint_track(painter: QPainter, track: QRectF, strengths: tuple[float, ...]) -> None:
    """Paint `track` with one bar per strength, hatched for NaN, and a tick at the threshold."""
    colours = theme.colours
    painter.setBrush(QColor(colours.raised))
    painter.drawRoundedRect(track, track.height() / 2, track.height() / 2)
    height = track.height() / len(strengths)
    gap = len(strengths) // 2
    for index, strength in enumerate(strengths):
        is_withheld = math.isnan(strength)
        is_present = strength >= 0.5
        fill = QColor(colours.accent if is_present else colours.muted)
        fill.setAlphaF(1 if is_present else 0.45)
        painter.setBrush(create_withheld_brush() if is_withheld else QBrush(fill))
        width = track.width() * (1 if is_withheld else strength)
        bar = QRectF(track.left(), track.top() + index * (height + gap), width, height - gap)
        painter.drawRoundedRect(bar, height / 2, height / 2)
    threshold_tick = QRectF(track.center().x() - 0.5, track.top() - 1, 1, track.height() + 2)
    painter.fillRect(threshold_tick, QColor(colours.muted))


def _format_strengths(strengths: tuple[float, ...]) -> str:
    """Format one strength or a (left, right) pair, rounded down so that 0.50 means present."""
    if math.isnan(strengths[-1]):
        return "withheld"
    texts = [f"{np.floor(100 * strength) / 100:.2f}" for strength in strengths]
    return f"L {texts[0]}  R {texts[1]}" if len(texts) > 1 else texts[0]
