"""Head pose, and the 49 points normalized for position, scale and head rotation."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wsau_app.core.arrays import BoolArray, FloatArray
from wsau_app.core.landmarks import AVERAGE_FACE, INDICES_IN_68

# The mesh index of each point in the 68-point scheme.
# fmt: off
MESH_68 = np.array([
    127, 234, 93, 58, 172, 136, 149, 148, 152, 377, 378, 365, 397, 288, 323, 454, 356,  # jaw
    70, 63, 105, 66, 107, 336, 296, 334, 293, 300,  # brows
    168, 197, 5, 4, 75, 97, 2, 326, 305,  # nose
    33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380,  # eyes
    61, 39, 37, 0, 267, 269, 291, 405, 314, 17, 84, 181,  # outer lips
    78, 82, 13, 312, 308, 317, 14, 87,  # inner lips
])
# Mesh points that expressions barely move, with their face coordinates on the average face.
_RIGID_POINTS = {
    33: (-.499, -.008, .031), 263: (.499, -.008, .031),  # outer eye corners
    133: (-.188, .008, -.031), 362: (.188, .008, -.031),  # inner eye corners
    127: (-.79, .073, .6), 356: (.79, .073, .6),  # temples
    234: (-.781, .241, .643), 454: (.781, .241, .643),
    10: (0, -.623, -.139), 168: (0, -.07, -.217),  # forehead and bridge of the nose
    6: (0, .01, -.269), 197: (0, .085, -.328), 195: (0, .157, -.393),
}
# fmt: on
MESH_49 = MESH_68[INDICES_IN_68]
_RIGID_MESH_INDICES = np.array(list(_RIGID_POINTS))
_RIGID_CENTRE = np.mean(list(_RIGID_POINTS.values()), axis=0)
_RIGID_SHAPE = np.array(list(_RIGID_POINTS.values())) - _RIGID_CENTRE
_RIGID_SUM_OF_SQUARES = float((_RIGID_SHAPE**2).sum())
_RIGID_INDICES_IN_49 = [10, 11, 12, 19, 22, 25, 28]

MAX_RELIABLE_YAW = 35
MAX_RELIABLE_PITCH = 25


class Pose(NamedTuple):
    """Degrees. Positive: turned to the image's right, chin raised, tilted clockwise."""

    yaw: float
    pitch: float
    roll: float

    @property
    def is_reliable(self) -> bool:
        return bool(is_pose_reliable(self.yaw, self.pitch))


def is_pose_reliable(yaw: FloatArray | float, pitch: FloatArray | float) -> BoolArray:
    return np.asarray((np.abs(yaw) <= MAX_RELIABLE_YAW) & (np.abs(pitch) <= MAX_RELIABLE_PITCH))


@dataclass(frozen=True, slots=True)
class Alignment:
    """The transform from face coordinates to image pixels: `scale * rotation @ point + origin`."""

    rotation: FloatArray
    scale: float
    origin: FloatArray
    pose: Pose

    @classmethod
    def from_mesh(cls, mesh_points: FloatArray) -> Alignment:
        """The least-squares fit of the average face's rigid points to the mesh's."""
        rigid_points = mesh_points[_RIGID_MESH_INDICES]
        # _RIGID_SHAPE is centred, so the mesh's centroid cancels in this product.
        u, singular_values, vt = np.linalg.svd(rigid_points.T @ _RIGID_SHAPE)
        rotation = u @ vt
        scale = float(singular_values.sum()) / _RIGID_SUM_OF_SQUARES
        origin = rigid_points.sum(0) / len(rigid_points) - scale * (rotation @ _RIGID_CENTRE)
        (xx, _, _), (yx, _, _), (zx, zy, zz) = rotation.tolist()
        pose = Pose(
            yaw=math.degrees(math.asin(max(-1.0, min(1.0, zx)))),
            pitch=math.degrees(-math.atan2(zy, zz)),
            roll=math.degrees(math.atan2(yx, xx)),
        )
        return cls(rotation, scale, origin, pose)

    def normalize_points(self, mesh_points: FloatArray) -> FloatArray:
        """The 49 points in face coordinates, as in a frontal view: 49 x (x, y)."""
        offsets = mesh_points[MESH_49] - self.origin
        return np.asarray(offsets @ self.rotation[:, :2] / self.scale)


def normalize_2d_points(points_68: FloatArray) -> FloatArray:
    """The 49 points from a database's 2D landmarks, normalized for position, scale and roll."""
    # On complex numbers, a linear fit is a similarity transform.
    points = points_68[INDICES_IN_68] @ (1, 1j)
    average = AVERAGE_FACE @ (1, 1j)
    slope, intercept = np.polyfit(points[_RIGID_INDICES_IN_49], average[_RIGID_INDICES_IN_49], 1)
    fitted = slope * points + intercept
    return np.column_stack([fitted.real, fitted.imag])
