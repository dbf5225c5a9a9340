"""The timeline widget: zooming, scrubbing, selecting and saving a figure."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPointF, QRect, QRectF, QSize, Qt
from PySide6.QtGui import (
    QColor,
    QImage,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QPixmap,
    QWheelEvent,
)
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import QScrollBar, QWidget

from wsau_app.analysis.events import Event
from wsau_app.core.arrays import FloatArray
from wsau_app.core.errors import WsauError
from wsau_app.gui.review.corrections_editor import END_EPSILON_S
from wsau_app.gui.review.state import ReviewState
from wsau_app.gui.review.timeline_chart import (
    AXIS_HEIGHT,
    BASELINE_MARK,
    GUTTER_WIDTH,
    LANE_HEIGHT,
    LEGEND_HEIGHT,
    FaceLanes,
    TimelineChart,
)
from wsau_app.gui.shared.theme import LIGHT_COLOURS, theme
from wsau_app.recording.corrections import Mark
from wsau_app.storage.files import check_not_existing, replace_atomically

_MIN_VISIBLE_S = 0.5
_SCROLL_BAR_WIDTH = 12
_HIT_TOLERANCE = 4  # pixels
_FIGURE_WIDTH = 1000
_FIGURE_MARGIN = 8
_FIGURE_SCALE = 3


class _Drag(NamedTuple):
    fixed_s: float
    """The end of the selection that does not move."""
    trimmed_event: Event | None = None


class Timeline(QWidget):
    """Caches the chart as a pixmap, so that playback redraws only the playhead."""

    def __init__(self, review: ReviewState) -> None:
        super().__init__()
        self.setMinimumHeight(170)
        self.setMouseTracking(True)
        self.setToolTip(
            "Drag to select a stretch, or along the times to scrub. Click an event or a mark to "
            "select it; drag an event's end to trim it. Scroll to zoom, Shift+scroll to pan."
        )
        self._review = review
        self._player = review.player
        self._editor = review.corrections_editor
        self.visible_range_s: tuple[float, float] | None = None
        """None while the whole video is visible."""
        self._faces: list[FaceLanes] = []
        self._faces_cache_key: object = None
        self._pixmap = QPixmap()
        self._pixmap_cache_key: object = None
        self._press_position: QPointF | None = None
        self._drag: _Drag | None = None
        self.scroll_bar = QScrollBar(self)
        self.scroll_bar.valueChanged.connect(self.update)
        for signal in (review.changed, self._editor.changed):
            signal.connect(self.update)
        review.display_state.changed.connect(self._scroll_to_playhead)
        review.display_state.focus_changed.connect(self._scroll_to_selected_lane)

    @property
    def chart(self) -> TimelineChart:
        review = self._review
        analysis = review.analysis
        face_ids = review.timeline_face_ids
        cache_key = analysis.recording, face_ids
        if cache_key != self._faces_cache_key:
            self._faces = [FaceLanes(analysis, face_id) for face_id in face_ids]
            self._faces_cache_key = cache_key
        baseline_marks = [mark for face in self._faces for mark in face.baseline_marks]
        event_au = review.event_au
        lane_aus = {au for face in self._faces for au in face.events}
        if review.display_state.selected_au and event_au:
            lane_aus.add(event_au)
        return TimelineChart(
            faces=self._faces,
            marks=sorted([*analysis.recording.provenance.marks, *baseline_marks]),
            lane_aus=sorted(lane_aus),
            selected_au=event_au,
            visible_range_s=self._get_visible_range(),
            width=max(self.width() - _SCROLL_BAR_WIDTH, GUTTER_WIDTH + 50),
            colours=theme.colours,
        )

    def zoom_view(self, factor: float, center_s: float | None = None) -> None:
        """Scale the visible duration by `factor` about `center_s`, by default the playhead."""
        start_s, end_s = self._get_visible_range()
        if center_s is None:
            center_s = self._player.position_s
        duration_s = end_s - start_s
        factor = max(factor, _MIN_VISIBLE_S / duration_s)
        self._set_visible_range(center_s - (center_s - start_s) * factor, duration_s * factor)

    def save_figure(self, path: Path, overwrite: bool = False) -> None:
        """Save the visible range, with every lane, on white: SVG if `path` ends so, else PNG."""
        check_not_existing([path], overwrite)
        chart = replace(self.chart, width=_FIGURE_WIDTH, colours=LIGHT_COLOURS)
        size = QSize(chart.width + 2 * _FIGURE_MARGIN, chart.full_height + 2 * _FIGURE_MARGIN)
        with replace_atomically(path) as temp_path:
            canvas: QSvgGenerator | QImage
            if path.suffix.lower() == ".svg":
                canvas = QSvgGenerator()
                canvas.setFileName(str(temp_path))
                canvas.setTitle("Timeline")
                canvas.setViewBox(QRect(0, 0, size.width(), size.height()))
            else:
                canvas = QImage(size * _FIGURE_SCALE, QImage.Format.Format_RGB32)
                canvas.setDevicePixelRatio(_FIGURE_SCALE)
            with QPainter(canvas) as painter:
                painter.fillRect(0, 0, size.width(), size.height(), QColor("white"))
                painter.translate(_FIGURE_MARGIN, _FIGURE_MARGIN)
                chart.draw(painter, chart.full_height)
            if isinstance(canvas, QImage) and not canvas.save(str(temp_path), "PNG"):  # type: ignore[call-overload]
                raise WsauError(f"{path}: the PNG image cannot be written")

    def wheelEvent(self, event: QWheelEvent) -> None:
        delta = event.angleDelta()  # 120 per wheel notch
        x = event.position().x()
        is_shift_held = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        if x < GUTTER_WIDTH:
            self.scroll_bar.event(event)
        elif abs(delta.x()) > abs(delta.y()) or is_shift_held:
            start_s, end_s = self._get_visible_range()
            duration_s = end_s - start_s
            shift_s = (delta.x() or delta.y()) / 1200 * duration_s
            self._set_visible_range(start_s - shift_s, duration_s)
        else:
            self.zoom_view(0.75 ** (delta.y() / 120), self.chart.convert_x_to_time(x))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        position = event.position()
        time_s = self.chart.convert_x_to_time(position.x())
        if lane := self._find_lane(position):
            face, au = lane
            if face.face_id != self._review.display_state.face_id:
                self._review.display_state.select_face(face.face_id)
            if position.x() < GUTTER_WIDTH:
                self._review.select_event_au(au)
        if position.x() >= GUTTER_WIDTH:
            self._press_position = position
            if position.y() > AXIS_HEIGHT:
                self._drag = self._find_trim_drag(position) or _Drag(time_s)
            self._seek_to_position(position)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        position = event.position()
        if self._press_position is None:
            can_trim = self._find_trim_drag(position) is not None
            self.setCursor(Qt.CursorShape.SizeHorCursor if can_trim else Qt.CursorShape.ArrowCursor)
            return
        self._seek_to_position(position)
        if self._drag and self._exceeds_drag_threshold(position):
            time_s = self.chart.convert_x_to_time(position.x())
            self._editor.select_interval(self._drag.fixed_s, time_s)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._drag and not self._exceeds_drag_threshold(event.position()):
            item = self._find_item(event.position())
            self._editor.select_item(item)
            if isinstance(item, Event):
                self._review.select_event_au(item.au)
        elif self._drag and self._drag.trimmed_event:
            self._editor.trim_event(self._drag.trimmed_event)
        self._press_position = None
        self._drag = None

    def paintEvent(self, _: QPaintEvent) -> None:
        chart = self.chart
        bottom = self.height() - LEGEND_HEIGHT
        self._update_scroll_bar(chart, bottom)
        self._update_pixmap(chart)
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._pixmap)
            painter.setClipRect(GUTTER_WIDTH, 0, chart.width - GUTTER_WIDTH, bottom)

            def shade_interval(start_s: float, end_s: float, colour: QColor) -> None:
                left, right = chart.convert_time_to_x(np.array([start_s, end_s])).clip(0, 1e4)
                painter.fillRect(QRectF(left, AXIS_HEIGHT, max(right - left, 1), bottom), colour)

            if not self._review.is_finished:
                analyzed_s = _get_last_time(self._review.analysis.times)
                shade_interval(analyzed_s, self._get_duration(), QColor(128, 137, 153, 40))
            if self._editor.selection:
                shade_interval(*self._editor.selection, QColor(58, 159, 221, 60))
            playhead_x = float(chart.convert_time_to_x(self._player.position_s))
            painter.setPen(QPen(QColor(theme.colours.text), 1.5))
            painter.drawLine(QPointF(playhead_x, AXIS_HEIGHT - 3), QPointF(playhead_x, bottom))

    def _update_scroll_bar(self, chart: TimelineChart, bottom: int) -> None:
        height = bottom - chart.lanes_top
        visible_lane_count = height // chart.lane_height
        self.scroll_bar.setGeometry(chart.width, chart.lanes_top, _SCROLL_BAR_WIDTH, height)
        self.scroll_bar.setRange(0, max(0, len(chart.lane_aus) - visible_lane_count))
        self.scroll_bar.setPageStep(visible_lane_count)
        self.scroll_bar.setVisible(self.scroll_bar.maximum() > 0)

    def _update_pixmap(self, chart: TimelineChart) -> None:
        cache_key = chart, self.size(), self.scroll_bar.value()
        if cache_key == self._pixmap_cache_key:
            return
        self._pixmap_cache_key = cache_key
        self._pixmap = QPixmap(self.size() * self.devicePixelRatioF())
        self._pixmap.setDevicePixelRatio(self.devicePixelRatioF())
        self._pixmap.fill(Qt.GlobalColor.transparent)
        with QPainter(self._pixmap) as painter:
            chart.draw(painter, self.height(), self.scroll_bar.value() * chart.lane_height)

    def _exceeds_drag_threshold(self, position: QPointF) -> bool:
        pressed = self._press_position
        return pressed is not None and abs(position.x() - pressed.x()) > 2

    def _seek_to_position(self, position: QPointF) -> None:
        self._player.set_playing(False)
        self._player.seek_time(self.chart.convert_x_to_time(position.x()))
        self.update()

    def _find_lane(self, position: QPointF) -> tuple[FaceLanes, int] | None:
        """Return the face and the AU at `position`. In the gutter, the face is the selected one."""
        chart = self.chart
        row, row_fraction = divmod((position.y() - chart.lanes_top) / chart.lane_height, 1)
        lane_index = int(row) + self.scroll_bar.value()
        is_in_legend = position.y() > self.height() - LEGEND_HEIGHT
        if row < 0 or lane_index >= len(chart.lane_aus) or is_in_legend:
            return None
        if position.x() < GUTTER_WIDTH:
            selected_id = self._review.display_state.face_id or 0
            face = next(face for face in chart.faces if face.face_id == selected_id)
        else:
            face = chart.faces[int(row_fraction * len(chart.faces))]
        return face, chart.lane_aus[lane_index]

    def _find_item(self, position: QPointF) -> Event | Mark | None:
        """Return the shortest event or mark within `_HIT_TOLERANCE` of `position`."""
        chart = self.chart
        items: list[Event] | list[Mark] = []
        if AXIS_HEIGHT <= position.y() < AXIS_HEIGHT + LANE_HEIGHT:
            items = [mark for mark in chart.marks if mark.kind != BASELINE_MARK]
        elif lane := self._find_lane(position):
            face, au = lane
            items = face.events.get(au, [])
        start_s = chart.convert_x_to_time(position.x() - _HIT_TOLERANCE)
        end_s = chart.convert_x_to_time(position.x() + _HIT_TOLERANCE)
        hits = (item for item in items if item.onset_s <= end_s and item.offset_s >= start_s)
        return min(hits, key=lambda item: item.offset_s - item.onset_s, default=None)

    def _find_trim_drag(self, position: QPointF) -> _Drag | None:
        """If `position` is on an event's edge, return the drag that keeps its other edge fixed."""
        event = self._find_item(position)
        x = position.x()
        if not (isinstance(event, Event) and self._editor.is_ready and x >= GUTTER_WIDTH):
            return None
        chart = self.chart
        onset_distance = abs(float(chart.convert_time_to_x(event.onset_s)) - x)
        offset_distance = abs(float(chart.convert_time_to_x(event.offset_s)) - x)
        # A narrow event can only be clicked, until the user zooms in.
        is_too_narrow = onset_distance + offset_distance < 3 * _HIT_TOLERANCE
        if min(onset_distance, offset_distance) > _HIT_TOLERANCE or is_too_narrow:
            return None
        if onset_distance < offset_distance:
            return _Drag(event.offset_s - END_EPSILON_S, event)
        return _Drag(event.onset_s, event)

    def _scroll_to_selected_lane(self) -> None:
        chart = self.chart
        if chart.selected_au in chart.lane_aus:
            lane_index = chart.lane_aus.index(chart.selected_au)
            first_visible = max(
                self.scroll_bar.value(), lane_index + 1 - self.scroll_bar.pageStep()
            )
            self.scroll_bar.setMaximum(len(chart.lane_aus))  # `paintEvent` sets the exact range
            self.scroll_bar.setValue(min(lane_index, first_visible))

    def _scroll_to_playhead(self) -> None:
        start_s, end_s = self._get_visible_range()
        playhead_s = self._player.position_s
        if self._review.display_state.displayed_frame is None:
            self.visible_range_s = None
        elif not start_s <= playhead_s <= end_s and self._press_position is None:
            duration_s = end_s - start_s
            self._set_visible_range(playhead_s - 0.1 * duration_s, duration_s)
        self.update()

    def _set_visible_range(self, start_s: float, duration_s: float) -> None:
        total_s = self._get_duration()
        start_s = max(0.0, min(start_s, total_s - duration_s))
        self.visible_range_s = (start_s, start_s + duration_s) if duration_s < total_s else None
        self.update()

    def _get_visible_range(self) -> tuple[float, float]:
        return self.visible_range_s or (0, self._get_duration())

    def _get_duration(self) -> float:
        return max(_get_last_time(self._player.times), 0.1)


def _get_last_time(times: FloatArray) -> float:
    return float(times[-1]) if len(times) else 0.0
