"""Draws a video's marks, one AU's strength curve and every AU's events on a time axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QPainter, QPen

from wsau_app.analysis.events import Event
from wsau_app.analysis.timing import find_unmeasured_intervals
from wsau_app.core.arrays import FloatArray
from wsau_app.core.facs import SCORE_AU_BY_EVENT_AU, SPEECH, format_au, get_action_unit
from wsau_app.gui.review.analysis import ReviewAnalysis
from wsau_app.gui.shared.controls import ALIGN_CENTER, ALIGN_LEFT, format_duration, set_text_style
from wsau_app.gui.shared.theme import SERIES_COLOURS, ThemeColours
from wsau_app.learning.model import compute_strengths
from wsau_app.recording.corrections import EXCLUDED_MARK, MARKER_MARK, NOTE_MARK, TRIAL_MARK, Mark

GUTTER_WIDTH = 178
AXIS_HEIGHT = 18
LANE_HEIGHT = 18
LEGEND_HEIGHT = 20
BASELINE_MARK = "rest"
_CURVE_HEIGHT = 46
_MIN_TICK_SPACING = 70  # pixels
_TICK_STEPS_S = (0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 36000)
_MARK_COLOURS = {
    TRIAL_MARK: SERIES_COLOURS[2],
    MARKER_MARK: SERIES_COLOURS[2],
    NOTE_MARK: SERIES_COLOURS[6],
    BASELINE_MARK: SERIES_COLOURS[5],
    EXCLUDED_MARK: SERIES_COLOURS[4],
}
_FACE_COLOURS = SERIES_COLOURS[:2]
_CORRECTED_COLOUR = SERIES_COLOURS[3]


class FaceLanes:
    """One face's data, prepared for drawing."""

    def __init__(self, analysis: ReviewAnalysis, face_id: int) -> None:
        self.face_id = face_id
        self.title = analysis.get_face_title(face_id)
        self.times = analysis.times
        self._recording = analysis.recording
        self._row_indices = np.flatnonzero(self._recording["face_id"] == face_id)
        self._frame_indices = self._recording["frame"][self._row_indices]
        self._is_visible = np.zeros(len(self.times), bool)
        self._is_visible[self._frame_indices] = True
        self.absent_intervals = find_unmeasured_intervals(self.times, self._is_visible)
        self.events: dict[int, list[Event]] = {}
        for event in analysis.events:
            if event.face_id == face_id:
                self.events.setdefault(event.au, []).append(event)
        self.event_intervals = {
            au: np.array([(event.onset_s, event.offset_s, event.corrected) for event in events])
            for au, events in self.events.items()
        }
        self.baseline_marks: list[Mark] = []
        person = self._recording.provenance.people.get(face_id)
        if person and (interval := person.baseline_interval):
            self.baseline_marks.append(Mark(*interval, BASELINE_MARK, f"rest, {self.title}"))
        self._withheld_intervals: dict[int, FloatArray] = {}

    def get_scores(self, au: int) -> FloatArray:
        """Return a score for each of `times`, NaN where there is none."""
        score_au = SCORE_AU_BY_EVENT_AU.get(au, au)
        scores = np.full(len(self.times), np.nan, np.float32)
        if score_au in self._recording.aus:
            column = self._recording.aus.index(score_au)
            scores[self._frame_indices] = self._recording["scores"][self._row_indices, column]
        return scores

    def find_withheld_intervals(self, au: int) -> FloatArray:
        """Return the intervals in which the face is visible but `au` is withheld."""
        if au not in self._withheld_intervals:
            is_withheld = np.isnan(self.get_scores(au)) & self._is_visible
            self._withheld_intervals[au] = find_unmeasured_intervals(
                self.times, ~is_withheld, include_gaps=False
            )
        return self._withheld_intervals[au]


@dataclass(frozen=True)
class TimelineChart:
    """Every input of the drawing, so that an equal chart needs no redraw."""

    faces: Sequence[FaceLanes]
    marks: Sequence[Mark]
    lane_aus: Sequence[int]
    selected_au: int | None
    visible_range_s: tuple[float, float]
    width: int
    colours: ThemeColours

    @property
    def lane_height(self) -> int:
        return LANE_HEIGHT + 6 * (len(self.faces) - 1)

    @property
    def lanes_top(self) -> int:
        return AXIS_HEIGHT + (LANE_HEIGHT if self.marks else 0) + _CURVE_HEIGHT

    @property
    def full_height(self) -> int:
        return self.lanes_top + self.lane_height * len(self.lane_aus) + LEGEND_HEIGHT

    def convert_time_to_x(self, seconds: FloatArray | float) -> FloatArray:
        start_s, end_s = self.visible_range_s
        return np.asarray(GUTTER_WIDTH + (seconds - start_s) / (end_s - start_s) * self._plot_width)

    def convert_x_to_time(self, x: float) -> float:
        start_s, end_s = self.visible_range_s
        return start_s + max(x - GUTTER_WIDTH, 0) / self._plot_width * (end_s - start_s)

    def draw(self, painter: QPainter, height: int, scroll_offset: int = 0) -> None:
        """Draw the chart with the lanes that fit in `height`, scrolled `scroll_offset` pixels."""
        bottom = height - LEGEND_HEIGHT
        self._draw_axis(painter, bottom)
        self._draw_curves(painter)
        for index, au in enumerate(self.lane_aus):
            top = self.lanes_top + index * self.lane_height - scroll_offset
            if self.lanes_top <= top <= bottom - self.lane_height:
                self._draw_lane(painter, top, au)
        self._draw_marks(painter, bottom)
        self._draw_legend(painter, bottom)

    @property
    def _plot_width(self) -> int:
        return self.width - GUTTER_WIDTH - 2

    @cached_property
    def _absent_brush(self) -> QBrush:
        return QBrush(_create_translucent_colour(self.colours.muted, 70))

    @cached_property
    def _withheld_brush(self) -> QBrush:
        return QBrush(QColor(self.colours.warning), Qt.BrushStyle.BDiagPattern)

    def _draw_axis(self, painter: QPainter, bottom: int) -> None:
        start_s, end_s = self.visible_range_s
        max_tick_count = (self.width - GUTTER_WIDTH) / _MIN_TICK_SPACING
        steps_s = (step for step in _TICK_STEPS_S if (end_s - start_s) / step < max_tick_count)
        step_s = next(steps_s, _TICK_STEPS_S[-1])
        decimals = 1 if step_s < 1 else 0
        grid_colour = QColor(self.colours.raised)
        set_text_style(painter, self.colours.muted, 11)
        for tick_s in (step_s * np.arange(np.ceil(start_s / step_s), end_s / step_s)).tolist():
            x = float(self.convert_time_to_x(tick_s))
            if x < self.width - 18:
                text = format_duration(tick_s, decimals)
                painter.drawText(QRectF(x - 40, 0, 80, AXIS_HEIGHT - 4), ALIGN_CENTER, text)
            painter.fillRect(QRectF(x, AXIS_HEIGHT, 1, bottom - AXIS_HEIGHT), grid_colour)

    def _draw_marks(self, painter: QPainter, bottom: int) -> None:
        if self.marks:
            set_text_style(painter, self.colours.muted, 11)
            painter.drawText(QRectF(0, AXIS_HEIGHT, GUTTER_WIDTH, LANE_HEIGHT), ALIGN_LEFT, "Marks")
        start_s, end_s = self.visible_range_s
        marks = [mark for mark in self.marks if mark.offset_s >= start_s and mark.onset_s <= end_s]
        intervals = np.reshape([(mark.onset_s, mark.offset_s) for mark in marks], (-1, 2))
        edges = self.convert_time_to_x(intervals).clip(GUTTER_WIDTH, self.width)
        previous_text_right = 0.0
        for mark, (left, right) in zip(marks, edges.tolist(), strict=True):
            colour = _MARK_COLOURS.get(mark.kind, SERIES_COLOURS[6])
            height = bottom - AXIS_HEIGHT if mark.kind == EXCLUDED_MARK else LANE_HEIGHT - 2
            fill_colour = _create_translucent_colour(colour, 60)
            painter.fillRect(QRectF(left, AXIS_HEIGHT, right - left, height), fill_colour)
            painter.fillRect(QRectF(left, AXIS_HEIGHT, 1.5, LANE_HEIGHT - 2), QColor(colour))
            if left >= previous_text_right:  # omit a text that would overlap the previous one
                set_text_style(painter, self.colours.text, 11)
                text_width = round(max(right - left - 6, 70))
                metrics = painter.fontMetrics()
                text = metrics.elidedText(
                    mark.text or mark.kind, Qt.TextElideMode.ElideRight, text_width
                )
                text_rect = QRectF(left + 4, AXIS_HEIGHT, text_width, LANE_HEIGHT - 2)
                painter.drawText(text_rect, ALIGN_LEFT, text)
                previous_text_right = left + 6 + metrics.horizontalAdvance(text)

    def _draw_curves(self, painter: QPainter) -> None:
        top = self.lanes_top - _CURVE_HEIGHT + 2
        height = _CURVE_HEIGHT - 8
        threshold_y = top + height / 2
        painter.setPen(QPen(QColor(self.colours.line), 1, Qt.PenStyle.DashLine))
        painter.drawLine(QPointF(GUTTER_WIDTH, threshold_y), QPointF(self.width, threshold_y))
        band_height = height / len(self.faces)
        for index, face in enumerate(self.faces):
            band_top = top + index * band_height
            self._draw_unmeasured(painter, face, self.selected_au, band_top, band_height)
        if self.selected_au is None:
            return
        set_text_style(painter, self.colours.accent, 11, bold=True)
        score_au = SCORE_AU_BY_EVENT_AU.get(self.selected_au, self.selected_au)
        title = f"{format_au(score_au)} strength"
        painter.drawText(QRectF(0, top, GUTTER_WIDTH - 6, height), ALIGN_LEFT, title)
        for face, colour in zip(self.faces, _FACE_COLOURS, strict=False):
            first, last = np.searchsorted(face.times, self.visible_range_s)
            visible = slice(max(0, first - 1), last + 1)
            xs = self.convert_time_to_x(face.times[visible])
            scores = face.get_scores(self.selected_au)[visible]
            if len(xs) > 2 * self.width:  # keep each pixel column's extremes, so no peak is lost
                starts = np.flatnonzero(np.diff(xs.astype(int), prepend=-1))
                extremes = [np.fmin.reduceat(scores, starts), np.fmax.reduceat(scores, starts)]
                xs = np.repeat(xs[starts], 2)
                scores = np.column_stack(extremes).ravel()
            painter.save()
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, len(xs) < self.width)
            painter.setPen(pg.mkPen(colour, width=1.6 if len(xs) < self.width / 2 else 1))
            ys = top + height * (1 - compute_strengths(scores))
            painter.drawPath(pg.arrayToQPath(xs.clip(GUTTER_WIDTH, self.width), ys, "finite"))
            painter.restore()

    def _draw_lane(self, painter: QPainter, top: float, au: int) -> None:
        is_selected = au == self.selected_au
        text_colour = self.colours.accent if is_selected else self.colours.text
        set_text_style(painter, text_colour, 11, bold=is_selected)
        name = get_action_unit(au).name
        if au != SPEECH:
            name = f"{format_au(au)} {name}"
        name = painter.fontMetrics().elidedText(name, Qt.TextElideMode.ElideRight, GUTTER_WIDTH - 4)
        painter.drawText(QRectF(0, top, GUTTER_WIDTH, self.lane_height), ALIGN_LEFT, name)
        band_spacing = (self.lane_height - 6) / len(self.faces)
        for index, (face, colour) in enumerate(zip(self.faces, _FACE_COLOURS, strict=False)):
            band = top + 3 + index * band_spacing, band_spacing - 1
            self._draw_unmeasured(painter, face, au, *band)
            events = face.event_intervals.get(au, np.zeros((0, 3)))
            intervals = events[:, :2]
            corrected = intervals[events[:, 2] > 0]
            self._fill_intervals(painter, intervals, *band, QBrush(QColor(colour)))
            self._fill_intervals(painter, corrected, *band, QBrush(QColor(_CORRECTED_COLOUR)))

    def _draw_unmeasured(
        self, painter: QPainter, face: FaceLanes, au: int | None, top: float, height: float
    ) -> None:
        self._fill_intervals(painter, face.absent_intervals, top, height, self._absent_brush)
        if au:
            withheld = face.find_withheld_intervals(au)
            self._fill_intervals(painter, withheld, top, height, self._withheld_brush)

    def _draw_legend(self, painter: QPainter, top: int) -> None:
        titles = [face.title for face in self.faces] if len(self.faces) > 1 else ["AU present"]
        entries = [
            (title[:24], QBrush(QColor(colour)))
            for title, colour in zip(titles, _FACE_COLOURS, strict=False)
        ]
        entries += [
            ("corrected", QBrush(QColor(_CORRECTED_COLOUR))),
            ("withheld", self._withheld_brush),
            ("no face", self._absent_brush),
        ]
        x = float(GUTTER_WIDTH)
        set_text_style(painter, self.colours.muted, 11)
        for text, brush in entries:
            painter.fillRect(QRectF(x, top + 7, 18, 10), brush)
            painter.drawText(QRectF(x + 23, top + 3, 200, LEGEND_HEIGHT - 3), ALIGN_LEFT, text)
            x += 38 + painter.fontMetrics().horizontalAdvance(text)

    def _fill_intervals(
        self, painter: QPainter, intervals: FloatArray, top: float, height: float, brush: QBrush
    ) -> None:
        # Intervals are merged by pixel, so there are never more rectangles than columns.
        edges = self.convert_time_to_x(intervals).clip(GUTTER_WIDTH - 1, self.width).astype(int)
        edges[:, 1] = np.maximum(edges[:, 1], edges[:, 0] + 1)
        start_counts, end_counts = (np.bincount(xs, minlength=self.width + 3) for xs in edges.T)
        is_filled = (start_counts - end_counts).cumsum() > 0
        is_filled[:GUTTER_WIDTH] = is_filled[self.width :] = False
        runs = np.flatnonzero(np.diff(is_filled, prepend=False)).reshape(-1, 2)
        for left, right in runs.tolist():
            painter.fillRect(QRectF(left, top, right - left, height), brush)


def _create_translucent_colour(name: str, alpha: int) -> QColor:
    colour = QColor(name)
    colour.setAlpha(alpha)
    return colour
