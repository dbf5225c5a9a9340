"""A fitted face, with its alignment, frontalized patches and network output."""

import math
from functools import cached_property

import cv2
import numpy as np

from wsau_app.core.arrays import FloatArray, PixelArray
from wsau_app.vision.geometry import Alignment, Pose
from wsau_app.vision.mesh import Mesh, Region
from wsau_app.vision.networks.face_mesh import MESH_SIDE
from wsau_app.vision.networks.patch_network import (
    NetworkOutput,
    compute_patch_axes,
    run_patch_network,
)


def create_face_surface(x_axis: FloatArray, y_axis: FloatArray) -> FloatArray:
    """A grid of points on a smooth, face-like surface: (x, y, depth, 1) x row x column."""
    x, y = np.meshgrid(x_axis, y_axis)
    depth = -0.25 + 0.75 * x**2 + 0.12 * (y - 0.35) ** 2
    return np.asarray(np.stack([x, y, depth, np.ones_like(x)]).astype(np.float32))


BROWS_TO_LIPS_SIDE = 96  # pixels
_PIXEL_CENTRES = (np.arange(BROWS_TO_LIPS_SIDE) + 0.5) * 1.44 / BROWS_TO_LIPS_SIDE
BROWS_TO_LIPS_SURFACE = create_face_surface(_PIXEL_CENTRES - 0.72, _PIXEL_CENTRES - 0.36)
_HAIR_TO_CHIN_SURFACE = create_face_surface(*compute_patch_axes())


class Face:
    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh

    @cached_property
    def alignment(self) -> Alignment:
        return Alignment.from_mesh(self.mesh.points)

    @property
    def pose(self) -> Pose:
        return self.alignment.pose

    @cached_property
    def grey_patch(self) -> PixelArray:
        """The input of the patch network."""
        return cv2.cvtColor(self.frontalize(_HAIR_TO_CHIN_SURFACE), cv2.COLOR_RGB2GRAY)

    @cached_property
    def network_output(self) -> NetworkOutput:
        return run_patch_network(self.grey_patch)

    def rotate_region_about_eyes(self, quarter_turns: int) -> Region:
        """The region to refit if the eyes are correct but the roll is off by `quarter_turns`."""
        x, y, size, roll = self.mesh.region
        eye_midpoint = complex(*self.alignment.origin[:2])
        centre = eye_midpoint + (complex(x, y) - eye_midpoint) * 1j**quarter_turns
        return Region(centre.real, centre.imag, size, roll + quarter_turns * math.pi / 2)

    def frontalize(self, surface: FloatArray) -> PixelArray:
        """Sample the image on `surface`, so that a wrinkle keeps its position as the head rotates.

        `surface` comes from `create_face_surface`.
        """
        alignment = self.alignment
        to_crop = self.mesh.crop_region.compute_image_to_crop(MESH_SIDE)[:2]
        projection = np.empty((2, 4), np.float32)
        projection[:, :3] = to_crop[:, :2] @ alignment.rotation[:2] * alignment.scale
        # OpenCV puts integer coordinates at pixel centres.
        projection[:, 3] = to_crop[:, :2] @ alignment.origin[:2] + (to_crop[:, 2] - 0.5)
        x, y = (projection @ surface.reshape(4, -1)).reshape(2, *surface.shape[1:])
        return cv2.remap(self.mesh.crop, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
