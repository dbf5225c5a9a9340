"""The widget that displays a frame with each face's landmarks, gaze and tags."""

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QTransform
from PySide6.QtWidgets import QWidget

from wsau_app.core.facs import format_withheld_labels
from wsau_app.export.companions.drawing import GAZE_COLOUR, compute_gaze_arrows
from wsau_app.gui.shared.controls import ALIGN_CENTER, set_text_style
from wsau_app.gui.shared.display_state import DisplayState
from wsau_app.gui.shared.face_painting import paint_face
from wsau_app.gui.shared.theme import SERIES_COLOURS, VIEW_BACKGROUND
from wsau_app.recording.results import FaceResult

_ZOOM_VIEW_HEIGHT = 2.0  # in face heights
_ZOOM_DEAD_ZONE = 0.25  # the movement, in face heights, that the zoomed view does not follow


class FaceView(QWidget):
    def __init__(self, display_state: DisplayState) -> None:
        super().__init__()
        self.setMinimumSize(320, 200)
        self._display_state = display_state
        self._is_mirrored = False
        self._is_zoomed = False
        self._is_overlay_visible = True
        self._zoom_target: tuple[QPointF, float] | None = None
        """The center and height of the face, in frame pixels."""
        self.status_text = ""
        self.is_status_urgent = False
        self.is_labelling_all_faces = False
        self.marker_text = ""
        """The text of a marker that was just received."""
        self.prompt: tuple[str, str] | None = None
        """A title and an instruction for the person at the camera."""
        display_state.changed.connect(self.update)

    def set_mirrored(self, is_mirrored: bool) -> None:
        """Mirror the view only, never the data."""
        self._is_mirrored = is_mirrored
        self.update()

    def set_zoomed(self, is_zoomed: bool) -> None:
        self._is_zoomed = is_zoomed
        self._zoom_target = None
        self.update()

    def toggle_overlay(self) -> None:
        """Show or hide the overlay, which could bias a human coder's judgement of the face."""
        self._is_overlay_visible = not self._is_overlay_visible
        self.update()

    @property
    def warning_text(self) -> str:
        displayed = self._display_state.displayed_frame
        face = self._display_state.face
        if displayed is None or displayed.result is None:
            return "Not analysed yet"
        if face is None:
            return "Click the face to follow" if displayed.result.faces else "No face in view"
        if reasons := format_withheld_labels(face.withheld):
            return f"{reasons.capitalize()}: {'some' if face.top5 else 'all'} AUs are withheld"
        return "" if face.pose.is_reliable else "Turned far: AUs are less reliable"

    def format_face_tags(self, face: FaceResult, has_multiple_faces: bool = False) -> str:
        tags = []
        if face.name:
            tags.append(face.name)
        elif has_multiple_faces or self.is_labelling_all_faces:
            tags.append(f"Face {face.face_id}")
        if expression := face.expression:
            tags.append(f"looks like {expression}")
        if face.speaking:
            tags.append("speaking")
        if face.has_baseline:
            tags.append("own resting face")
        return " · ".join(tags)

    def compute_view_transform(self) -> QTransform:
        """Return the transform from frame pixels to widget coordinates."""
        assert self._display_state.displayed_frame
        image = self._display_state.displayed_frame.frame.image
        center = QPointF(image.width / 2, image.height / 2)
        scale = min(self.width() / image.width, self.height() / image.height)
        if self._is_zoomed:
            self._update_zoom_target()
            if self._zoom_target:
                center, face_height = self._zoom_target
                scale = max(scale, self.height() / (_ZOOM_VIEW_HEIGHT * face_height))
        transform = QTransform.fromTranslate(self.width() / 2, self.height() / 2)
        transform.scale(-scale if self._is_mirrored else scale, scale)
        return transform.translate(-center.x(), -center.y())

    def _update_zoom_target(self) -> None:
        if face := self._display_state.face:
            center = QPointF(face.region.x, face.region.y)
            height = face.region.size / 1.5
            previous_center, previous_height = self._zoom_target or (center, 0.0)
            movement = (center - previous_center).manhattanLength() + abs(height - previous_height)
            if movement > _ZOOM_DEAD_ZONE * height:
                self._zoom_target = center, height

    def mousePressEvent(self, event: QMouseEvent) -> None:
        displayed = self._display_state.displayed_frame
        if not (displayed and displayed.result):
            return
        for face in displayed.result.faces:
            box = self.compute_view_transform().mapRect(QRectF(*face.box))
            if box.adjusted(-8, -8, 8, 8).contains(event.position()):
                self._display_state.select_face(face.face_id)

    def paintEvent(self, _: QPaintEvent) -> None:
        displayed = self._display_state.displayed_frame
        with QPainter(self) as painter:
            painter.setRenderHints(
                QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform
            )
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(VIEW_BACKGROUND))
            painter.drawRoundedRect(self.rect(), 10, 10)
            if displayed is None:
                return
            image = displayed.frame.image
            transform = self.compute_view_transform()
            painter.setTransform(transform)
            painter.drawImage(QRectF(0, 0, image.width, image.height), displayed.image)
            painter.resetTransform()
            if displayed.result and self._is_overlay_visible:
                faces = displayed.result.faces
                for face in faces:
                    self._paint_face(painter, face, transform, has_multiple_faces=len(faces) > 1)
            self._paint_messages(painter)

    def _paint_messages(self, painter: QPainter) -> None:
        center_x = self.width() / 2
        if self.prompt:
            title, instruction = self.prompt
            _paint_badge(painter, title, QPointF(center_x, 34), 24)
            _paint_badge(painter, instruction, QPointF(center_x, 76), 15)
        _paint_badge(
            painter,
            self.status_text,
            QPointF(10, 22),
            12,
            is_centered=False,
            is_urgent=self.is_status_urgent,
        )
        _paint_badge(painter, self.marker_text, QPointF(center_x, 64), 21)
        warning = self.warning_text if self._is_overlay_visible else "H shows the overlay again"
        _paint_badge(painter, warning, QPointF(center_x, self.height() - 26), 14)

    def _paint_face(
        self, painter: QPainter, face: FaceResult, transform: QTransform, has_multiple_faces: bool
    ) -> None:
        is_current = face is self._display_state.face
        scale = np.array([transform.m11(), transform.m22()])
        points = face.points * scale + (transform.dx(), transform.dy())
        heatmap = self._display_state.heatmap if is_current else None
        paint_face(painter, points, heatmap, QColor(255, 255, 255, 90))
        box = transform.mapRect(QRectF(*face.box))
        if has_multiple_faces:
            painter.setBrush(Qt.BrushStyle.NoBrush)
            if is_current:
                painter.setPen(QPen(QColor(SERIES_COLOURS[0]), 2))
            else:
                painter.setPen(QPen(QColor(255, 255, 255, 110), 1))
            painter.drawRoundedRect(box, 8, 8)
        for start, end in compute_gaze_arrows(face).tolist():
            _paint_arrow(painter, transform.map(QLineF(*start, *end)))
        tags = self.format_face_tags(face, has_multiple_faces)
        _paint_badge(painter, tags, QPointF(box.center().x(), box.bottom() + 16), 11)


def _paint_arrow(painter: QPainter, line: QLineF) -> None:
    painter.setPen(QPen(QColor(*GAZE_COLOUR), 2, c=Qt.PenCapStyle.RoundCap))
    painter.drawLine(line)
    for angle_degrees in (155, -155):
        head_line = QLineF.fromPolar(min(9, line.length() / 2), line.angle() + angle_degrees)
        painter.drawLine(head_line.translated(line.p2()))


def _paint_badge(
    painter: QPainter,
    text: str,
    position: QPointF,
    font_size: int,
    is_centered: bool = True,
    is_urgent: bool = False,
) -> None:
    """Paint `text` on a rounded background whose center, or left edge, is at `position`."""
    if not text:
        return
    set_text_style(painter, "white", font_size, bold=font_size > 20)
    width = painter.fontMetrics().horizontalAdvance(text) + 1.4 * font_size
    height = 1.9 * font_size
    left = position.x() - width / 2 if is_centered else position.x()
    rect = QRectF(left, position.y() - height / 2, width, height)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(QColor("#bf3325") if is_urgent else QColor(10, 12, 16, 190))
    painter.drawRoundedRect(rect, height / 2, height / 2)
    painter.setPen(QColor("white"))
    painter.drawText(rect, ALIGN_CENTER, text)
