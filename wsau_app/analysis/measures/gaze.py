"""Estimates gaze direction from the mesh and the brightness of the eyes."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from wsau_app.analysis.measures.measure import ColumnSpec, Measure
from wsau_app.analysis.smoothing import create_adaptive_filter
from wsau_app.core.options import ExportOptions
from wsau_app.learning.model import Model
from wsau_app.recording.recording import Recording
from wsau_app.storage.csv_text import ColumnGroup
from wsau_app.vision.face import Face
from wsau_app.vision.networks.face_mesh import MESH_SIDE

_SACCADE_DEGREES = 5
_MIN_LID_GAP = 0.035  # in eye spans; below it the eyes are closed

# Mesh indices of both eyes' lids, from the image's left to its right, without the corners.
_UPPER_LID_INDICES = np.array(
    [246, 161, 160, 159, 158, 157, 173, 398, 384, 385, 386, 387, 388, 466]
)
_LOWER_LID_INDICES = np.array([7, 163, 144, 145, 153, 154, 155, 382, 381, 380, 374, 373, 390, 249])
# Irises, nose bridge, upper lids, lower lids, outer corners and inner corners.
_POINT_PAIRS = np.array([(468, 469), (168, 6), (159, 386), (145, 374), (33, 263), (133, 362)])

# Each eye is sampled on a grid of 4 rows and 7 columns.
_LID_FRACTIONS = np.linspace(0.2, 0.8, 4)[:, None, None]  # from the upper lid to the lower
_X_WEIGHTS = np.linspace(-1, 1, 7)
_Y_WEIGHTS = np.linspace(-1, 1, 4)


class Gaze(Measure):
    def declare_columns(self, model: Model) -> Iterator[ColumnSpec]:
        yield ColumnSpec("gaze", (2,), temporal_filter=create_adaptive_filter(_SACCADE_DEGREES))

    def measure(self, face: Face, model: Model) -> Iterator[tuple[float, float]]:
        yield estimate_gaze(face)

    def build_table_columns(
        self, recording: Recording, options: ExportOptions
    ) -> Iterator[ColumnGroup]:
        yield ColumnGroup(["gaze_yaw", "gaze_pitch"], ".1f", recording["gaze"])


def estimate_gaze(face: Face) -> tuple[float, float]:
    """Yaw and pitch in degrees from the line to the camera, or NaN if the eyes are closed.

    Positive yaw is towards the image's right, and positive pitch is up.
    """
    # Positions are complex (x + iy), in eye spans from the mean eye corner, with roll removed.
    roll_rotation = np.exp(1j * math.radians(face.pose.roll))
    pair_sums = face.mesh.points[_POINT_PAIRS, :2].sum(1)
    midpoints = pair_sums @ (0.5, 0.5j) / (face.alignment.scale * roll_rotation)
    origin = (midpoints[4] + midpoints[5]) / 2
    iris, bridge, upper_lid, lower_lid = (midpoints[:4] - origin).tolist()
    if lower_lid.imag - upper_lid.imag < _MIN_LID_GAP:
        return math.nan, math.nan
    gradient = _compute_eye_brightness_gradient(face)
    pitch_sine = math.sin(math.radians(face.pose.pitch))
    # The nose bridge is in front of the eyes, so its parallax measures head yaw.
    x = 6.5 * iris.real + 2.2 * bridge.real - 0.95 * gradient.real
    y = 0.38 + 10 * iris.imag + 3.5 * upper_lid.imag + 0.25 * gradient.imag - 0.45 * pitch_sine
    sines = complex(x, y) * roll_rotation
    return _convert_sine_to_degrees(sines.real), _convert_sine_to_degrees(-sines.imag)


def _compute_eye_brightness_gradient(face: Face) -> complex:
    """The log-brightness gradient between the eyelids, as x + iy with y down.

    It locates the sclera, which is needed because the mesh underestimates iris movement.
    """
    image_to_crop = face.mesh.crop_region.compute_image_to_crop(MESH_SIDE)
    (xx, xy, x_offset), (yx, yy, y_offset) = image_to_crop[:2].tolist()
    upper_lids = face.mesh.points[_UPPER_LID_INDICES, :2]
    lower_lids = face.mesh.points[_LOWER_LID_INDICES, :2]
    image_points = upper_lids + _LID_FRACTIONS * (lower_lids - upper_lids)
    crop_points = image_points @ [[xx, yx], [xy, yy]] + (x_offset - 0.5, y_offset - 0.5)
    rgb = cv2.remap(face.mesh.crop, crop_points.astype(np.float32), None, cv2.INTER_LINEAR)
    log_brightness = np.log(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) + 5.0)
    grid = log_brightness.reshape(4, 2, 7).sum(1) / 2  # row x column, as the mean of both eyes
    return complex(grid.sum(0) @ _X_WEIGHTS / 28, grid[:, 2:5].sum(1) @ _Y_WEIGHTS / 12)


def _convert_sine_to_degrees(sine: float) -> float:
    return math.degrees(math.asin(max(-1, min(1, sine))))
