"""Square regions of an image, and fitting the face mesh inside one."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wsau_app.core.arrays import FloatArray, PixelArray
from wsau_app.media.frame import PlanarImage
from wsau_app.vision.networks.face_mesh import MESH_SIDE, run_face_mesh

_CROP_SCALE = 1.5  # crop side over face size in the mesh network's training data
_MAX_PASSES = 3
_OUTLINE_INDICES = np.array(
    [10, 297, 284, 389, 454, 361, 397, 378, 152, 149, 172, 132, 234, 162, 54, 67]
)


class Region(NamedTuple):
    """A square in an image: its centre, its side, and its clockwise roll in radians."""

    x: float
    y: float
    size: float
    roll: float = 0.0

    def compute_crop_to_image(self, side: int) -> FloatArray:
        """The affine transform from a crop of `side` pixels to the image."""
        scale = self.size / side
        cos, sin = scale * math.cos(self.roll), scale * math.sin(self.roll)
        x = self.x - (cos - sin) * side / 2
        y = self.y - (sin + cos) * side / 2
        return np.array([[cos, -sin, x], [sin, cos, y], [0, 0, 1]])

    def compute_image_to_crop(self, side: int) -> FloatArray:
        """The inverse of `compute_crop_to_image`."""
        scale = side / self.size
        cos, sin = scale * math.cos(self.roll), scale * math.sin(self.roll)
        x = side / 2 - cos * self.x - sin * self.y
        y = side / 2 + sin * self.x - cos * self.y
        return np.array([[cos, sin, x], [-sin, cos, y], [0, 0, 1]])

    def crop(self, image: PlanarImage, side: int) -> PixelArray:
        return image.warp(self.compute_crop_to_image(side), (side, side))

    def compute_distance(self, other: Region) -> float:
        """The distance between the centres, in sides of the larger region."""
        return math.hypot(self.x - other.x, self.y - other.y) / max(self.size, other.size)

    def compute_mismatch(self, other: Region) -> float:
        """0 for identical regions; above 1, a crop of one is not a good crop of the other."""
        distance = self.compute_distance(other)
        log_size_ratio = abs(math.log(self.size / other.size))
        roll_difference = abs(math.remainder(self.roll - other.roll, math.tau))
        return max(distance / 0.06, log_size_ratio / 0.1, roll_difference / math.radians(10))

    def is_within(self, image: PlanarImage, margin: float = 0.0) -> bool:
        """Whether the centre lies at least `margin` sides inside `image`."""
        edge_distance = min(self.x, self.y, image.width - self.x, image.height - self.y)
        return edge_distance >= margin * self.size

    def is_same_face(self, other: Region) -> bool:
        return self.compute_distance(other) < 0.2


@dataclass(frozen=True, slots=True)
class Mesh:
    """A fitted mesh, with the crop that it was fitted on."""

    points: FloatArray
    """468 points and the two irises x (x, y, depth), in image pixels."""
    region: Region
    """The best crop region for `points`."""
    crop: PixelArray
    crop_region: Region
    face_logit: float
    """The mesh network's logit that `crop` contains a face."""
    image_size: tuple[int, int]

    @property
    def box(self) -> tuple[float, float, float, float]:
        """Left, top, width and height."""
        outline = self.points[_OUTLINE_INDICES, :2]
        left, top = outline.min(0).tolist()
        right, bottom = outline.max(0).tolist()
        return left, top, right - left, bottom - top


def fit_mesh(image: PlanarImage, region: Region) -> Mesh | None:
    """Fit the face in `region`, recropping until the crop matches it. None if there is no face."""
    mesh = None
    for _ in range(_MAX_PASSES):
        crop = region.crop(image, MESH_SIDE)
        points, logit = run_face_mesh(crop)
        if logit <= 0:
            return None
        (cos, _, x), (sin, _, y) = region.compute_crop_to_image(MESH_SIDE)[:2].tolist()
        points = points @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, math.hypot(cos, sin)]] + (x, y, 0)
        best_region = _compute_best_region(points)
        mesh = Mesh(points, best_region, crop, region, logit, (image.width, image.height))
        if best_region.compute_mismatch(region) <= 1:
            break
        region = best_region
    return mesh if mesh and mesh.region.is_within(image) else None


def _compute_best_region(points: FloatArray) -> Region:
    dx, dy, _ = (points[263] - points[33]).tolist()  # between the outer eye corners
    roll = math.atan2(dy, dx)
    cos, sin = math.cos(roll), math.sin(roll)
    upright_outline = points[_OUTLINE_INDICES, :2] @ [[cos, -sin], [sin, cos]]
    left, top = upright_outline.min(0).tolist()
    right, bottom = upright_outline.max(0).tolist()
    x, y = (left + right) / 2, (top + bottom) / 2
    size = _CROP_SCALE * max(right - left, bottom - top, 1)
    return Region(cos * x - sin * y, sin * x + cos * y, size, roll)
