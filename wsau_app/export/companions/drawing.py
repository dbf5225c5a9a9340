"""Draws a frame's landmarks, gaze arrows and AU panels on its image."""

import math
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from wsau_app.core.arrays import FloatArray, PixelArray
from wsau_app.core.facs import format_au, format_withheld_labels, get_action_unit
from wsau_app.core.landmarks import POINT_GROUPS
from wsau_app.recording.results import FaceResult, FrameResult

GAZE_COLOUR = 240, 178, 75
_ACCENT_COLOUR = 86, 180, 233
_DIM_COLOUR = 150, 150, 150
_TEXT_COLOUR = 255, 255, 255
_PANEL_WIDTH_IN_LINES = 13
_PANEL_HEIGHT_IN_LINES = 6.5
_MIN_LINE_HEIGHT = 8
_SUBPIXEL_BITS = 4  # the `shift` of OpenCV's fixed-point coordinates
_SUBPIXELS = 1 << _SUBPIXEL_BITS


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @property
    def centre(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    def compute_overlap_area(self, other: Box) -> float:
        width = min(self.x + self.width, other.x + other.width) - max(self.x, other.x)
        height = min(self.y + self.height, other.y + other.height) - max(self.y, other.y)
        return max(width, 0) * max(height, 0)


def draw_results(rgb: PixelArray, result: FrameResult) -> None:
    height, width = rgb.shape[:2]
    scale = width / result.size[0]
    boxes = [Box(*(scale * value for value in face.box)) for face in result.faces]
    panels = lay_out_panels(boxes, width, height)
    for face, box, panel in zip(result.faces, boxes, panels, strict=True):
        radius = max(_SUBPIXELS, round(box.width) // 6)
        for x, y in np.rint(face.points * scale * _SUBPIXELS).astype(int).tolist():
            cv2.circle(rgb, (x, y), radius, _ACCENT_COLOUR, -1, cv2.LINE_AA, _SUBPIXEL_BITS)
        thickness = 1 + round(box.width) // 200
        for start, end in np.rint(compute_gaze_arrows(face) * scale).astype(int).tolist():
            cv2.arrowedLine(rgb, start, end, GAZE_COLOUR, thickness, cv2.LINE_AA)
        _draw_panel(rgb, face, panel)


def compute_gaze_arrows(face: FaceResult) -> FloatArray:
    """Eye x (start, end) x (x, y), in frame pixels. Empty if the gaze is unknown."""
    eye_centres = face.points[POINT_GROUPS["eyes"]].reshape(2, -1, 2).mean(1)
    offset = np.sin(np.radians(face.gaze)) * (1, -1) * face.box[2]
    arrows = np.stack([eye_centres, eye_centres + offset], 1)
    return np.asarray(arrows[np.isfinite(arrows).all((1, 2))])


def lay_out_panels(faces: list[Box], width: int, height: int) -> list[Box]:
    """For each face, the largest panel that overlaps nothing and has it as its nearest face."""
    panels: list[Box] = []

    def compute_cost(face: Box, panel: Box) -> float:
        nearest_face = min(faces, key=lambda other: math.dist(other.centre, panel.centre))
        other_boxes = (box for box in (*faces, *panels) if box is not face)
        other_overlap = sum(map(panel.compute_overlap_area, other_boxes))
        wrong_face_penalty = 0 if nearest_face is face else width * height
        return other_overlap + 0.1 * panel.compute_overlap_area(face) + wrong_face_penalty

    max_line_height = max(13, height // 40)
    line_heights = dict.fromkeys(
        max(_MIN_LINE_HEIGHT, round(max_line_height * scale)) for scale in (1, 0.8, 0.6, 0.4)
    )
    for face in faces:
        candidates = []
        for line_height in line_heights:
            panel_width = line_height * _PANEL_WIDTH_IN_LINES
            panel_height = line_height * _PANEL_HEIGHT_IN_LINES
            centred_x = face.centre[0] - panel_width / 2
            right = face.x + face.width + line_height, face.y
            left = face.x - line_height - panel_width, face.y
            below = centred_x, face.y + face.height + line_height / 2
            above = centred_x, face.y - line_height / 2 - panel_height
            for x, y in right, left, below, above:
                clamped_x = max(0, min(x, width - panel_width))
                clamped_y = max(0, min(y, height - panel_height))
                candidates.append(Box(clamped_x, clamped_y, panel_width, panel_height))
        panels.append(min(candidates, key=partial(compute_cost, face)))
    return panels


def _draw_panel(rgb: PixelArray, face: FaceResult, panel: Box) -> None:
    x, y, width, height = map(round, panel)
    line_height = width // _PANEL_WIDTH_IN_LINES
    font_scale = line_height / 42
    rgb[y : y + height, x : x + width] //= 3

    def draw_text(row: int, text: str, colour: tuple[int, int, int]) -> None:
        origin = x + line_height // 3, y + (row + 1) * line_height - line_height // 6
        cv2.putText(rgb, text, origin, cv2.FONT_HERSHEY_SIMPLEX, font_scale, colour, 1, cv2.LINE_AA)

    title = f"face {face.face_id}"
    if withheld_label := format_withheld_labels(face.withheld[:1]):
        title += f": {withheld_label}"
    elif face.speaking:
        title += ": speaking"
    draw_text(0, title, _TEXT_COLOUR)
    for row, au in enumerate(face.top5, 1):
        strength = face.strength(au)
        is_present = strength >= 0.5
        bar_y = y + (row + 1) * line_height
        bar_end_x = x + round(strength * width)
        bar_colour = _ACCENT_COLOUR if is_present else _DIM_COLOUR
        cv2.rectangle(rgb, (x, bar_y), (bar_end_x, bar_y + 1), bar_colour, -1)
        label = f"{format_au(au)} {get_action_unit(au).name}"
        draw_text(row, label, _TEXT_COLOUR if is_present else _DIM_COLOUR)
