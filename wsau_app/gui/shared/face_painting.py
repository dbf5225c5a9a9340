"""Paints the 49 landmarks and a heatmap on a detected face or on the average face."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPen, QTransform

from wsau_app.core.arrays import FloatArray
from wsau_app.core.landmarks import AVERAGE_FACE
from wsau_app.gui.shared.theme import compute_heatmap_colours
from wsau_app.learning.explanation import Heatmap
from wsau_app.vision.features.blocks import Grid

_POLYLINE_INDICES = (
    range(5), range(5, 10), range(10, 14), range(14, 19),
    (*range(19, 25), 19), (*range(25, 31), 25),
    (*range(31, 43), 31), (31, 43, 44, 45, 37, 46, 47, 48, 31),
)  # fmt: skip
# The patch is aligned on the nose and eyes only, because an open mouth would stretch it.
_NOSE_AND_EYES = slice(10, 31)
# Multiplied by those landmarks, gives the least-squares affine transform from the average face.
_AFFINE_FIT_MATRIX = np.linalg.pinv(np.column_stack([AVERAGE_FACE[_NOSE_AND_EYES], np.ones(21)]))


def paint_face(
    painter: QPainter,
    points: FloatArray,
    heatmap: Heatmap | None,
    line_colour: QColor,
    opacity: float = 0.55,
) -> None:
    """Paint `points`, which are in the painter's coordinates, over the cells of `heatmap`."""
    positions = [QPointF(x, y) for x, y in points.tolist()]
    if heatmap:
        for grid in heatmap.cells:
            _paint_cells(painter, points, heatmap, grid, opacity)
    painter.setPen(QPen(line_colour, 1))
    for indices in _POLYLINE_INDICES:
        painter.drawPolyline([positions[index] for index in indices])

    if heatmap:
        values = heatmap.points / heatmap.max_magnitude
        colours = compute_heatmap_colours(values, heatmap.is_signed).tolist()
        painter.setPen(QPen(QColor(0, 0, 0, 130), 0.7))
    else:
        values = np.zeros(len(points))
        colours = [(255, 255, 255)] * len(points)
        painter.setPen(Qt.PenStyle.NoPen)
    eye_corner_distance = float(np.linalg.norm(points[28] - points[19]))
    base_radius = min(max(eye_corner_distance / 45, 1.3), 4)
    for index in np.argsort(np.abs(values)).tolist():
        radius = base_radius * (1 + 0.9 * abs(values[index]))
        painter.setBrush(QColor(*colours[index]))
        painter.drawEllipse(positions[index], radius, radius)


def _paint_cells(
    painter: QPainter, points: FloatArray, heatmap: Heatmap, grid: Grid, opacity: float
) -> None:
    """Paint the cells of `grid`, with an alpha that increases with their effect on the score."""
    values = heatmap.cells[grid] / heatmap.max_magnitude
    alpha = 255 * opacity * np.abs(values / np.abs(values).max()) ** 2
    colours = np.dstack([compute_heatmap_colours(values, heatmap.is_signed), alpha])
    # A transparent one-cell border makes the interpolated edge fade out.
    rgba = np.pad(colours, ((1, 1), (1, 1), (0, 0))).astype(np.uint8, order="C")
    image = QImage(rgba.data, rgba.shape[1], len(rgba), QImage.Format.Format_RGBA8888)
    left, top = grid.left - grid.cell_size, grid.top - grid.cell_size
    target_rect = QRectF(left, top, grid.cell_size * image.width(), grid.cell_size * image.height())
    affine = _AFFINE_FIT_MATRIX @ points[_NOSE_AND_EYES]
    painter.save()
    painter.setTransform(QTransform(*affine.ravel().tolist()), combine=True)
    painter.drawImage(target_rect, image)
    painter.restore()
