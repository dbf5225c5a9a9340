"""The square views of an image that a face detector runs on, and masks that select them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from wsau_app.core.arrays import BoolArray, FloatArray, PixelArray
from wsau_app.media.frame import PlanarImage
from wsau_app.vision.mesh import Region
from wsau_app.vision.networks.detector import FAR_SIDE, NEAR_SIDE, detect_faces

# The far detector finds faces down to 1/18 of its view, so this size resolves 40-pixel faces.
_FINEST_VIEW_SIZE = 720
_MAX_ZOOM_STEP = 3.2
_OVERLAP_FRACTION = 0.1
_VIEW_PADDING = 48  # pixels; the detector is unreliable at the edge of its view
_MIN_CORNER_STRENGTH = 0.005  # a quarter of the lowest among 1,400 real faces
_MIN_LARGE_FACE_SCORE = 0.5
_SMALL_FACE_FRACTION = 0.1  # of the view; a smaller face may score below _MIN_LARGE_FACE_SCORE
_FACE_RADIUS_FRACTION = 0.33  # of the side of the face's region
_LOG_TABLE = np.log(np.arange(256, dtype=np.float32) + 30)


class View(NamedTuple):
    """A region that is resampled to `side` pixels for the detector of that input size."""

    region: Region
    side: int = FAR_SIDE

    @property
    def min_face_width(self) -> float:
        """The width in image pixels below which the detector starts to miss faces."""
        return self.region.size / (8 if self.side == NEAR_SIDE else 18)

    @property
    def resolves_smallest_faces(self) -> bool:
        return self.region.size <= _FINEST_VIEW_SIZE + 2 * _VIEW_PADDING

    def detect_candidates(
        self, image: PlanarImage, known_regions: Sequence[Region] = ()
    ) -> list[Region]:
        """One region to fit a mesh in for each detection."""
        crop = self.region.crop(image, self.side)
        # The detector misses small faces beside a large one, so the known faces are masked.
        for region in known_regions:
            image_to_crop = self.region.compute_image_to_crop(self.side)
            x, y, _ = (image_to_crop @ (region.x, region.y, 1)).tolist()
            radius = _FACE_RADIUS_FRACTION * region.size * self.side / self.region.size
            cv2.circle(crop, (round(x), round(y)), round(radius), (128, 128, 128), -1)
        # Measured on portraits: the mesh's best crop relative to each detector's box.
        upward_shift, scale = (0.056, 1.64) if self.side == NEAR_SIDE else (0.016, 1.565)
        regions = []
        for detection in detect_faces(crop):
            if detection.score >= _MIN_LARGE_FACE_SCORE or detection.size < _SMALL_FACE_FRACTION:
                shift = upward_shift * detection.size
                view_x = detection.x + shift * math.sin(detection.roll)
                view_y = detection.y - shift * math.cos(detection.roll)
                x, y, _ = (self.region.compute_crop_to_image(1) @ (view_x, view_y, 1)).tolist()
                size = self.region.size * detection.size * scale
                regions.append(Region(x, y, size, detection.roll + self.region.roll))
        return [region for region in regions if _has_corners(image, region)]


@dataclass
class SearchMask:
    """The cells of an image that may contain a face. A cell is `cell_size` pixels wide."""

    cells: BoolArray
    cell_size: int

    def copy(self) -> SearchMask:
        return SearchMask(self.cells.copy(), self.cell_size)

    def exclude_regions(self, regions: list[Region]) -> SearchMask:
        mask = self.copy()
        for region in regions:
            mask._get_cells(region)[:] = False
        return mask

    def select_covering_views(self, views: list[View]) -> dict[View, View]:
        """Map each of the `views` that is needed to cover the mask to its narrowed version."""
        uncovered = self.copy()
        narrowed_views = {}
        for view in sorted(views, key=lambda view: -self._get_cells(view.region).sum()):
            if uncovered._get_cells(view.region).sum() >= 2:
                narrowed_views[view] = uncovered._narrow_view(view)
                uncovered._get_cells(view.region)[:] = False
        return narrowed_views

    def _narrow_view(self, view: View) -> View:
        """Shrink `view` to the cells that are set: a higher resolution at the same cost."""
        x, y, size, _ = view.region
        top_left = np.maximum(np.array([y, x]) - size / 2, 0)
        positions = top_left + np.argwhere(self._get_cells(view.region)) * self.cell_size
        low, high = positions.min(0), positions.max(0) + self.cell_size
        required_size = max(float((high - low).max()) + 2 * _VIEW_PADDING, size / 2)
        centre_y, centre_x = ((low + high) / 2).tolist()
        return View(Region(centre_x, centre_y, required_size)) if required_size < size else view

    def _get_cells(self, region: Region) -> BoolArray:
        """A writable slice of `cells`."""
        x, y, size, _ = region
        edges = y - size / 2, y + size / 2, x - size / 2, x + size / 2
        top, bottom, left, right = (max(0, round(edge / self.cell_size)) for edge in edges)
        return self.cells[top:bottom, left:right]


def create_near_view(image: PlanarImage, scale: float = 1.0) -> View:
    """The whole image for the near detector, which takes a third of the far detector's time."""
    size = scale * max(image.width, image.height)
    return View(Region(image.width / 2, image.height / 2, size), NEAR_SIDE)


def create_close_up_view(image: PlanarImage) -> View:
    """The whole image with padding, for a face that fills it."""
    return create_near_view(image, scale=1.4)


def create_inverted_views(image: PlanarImage) -> list[View]:
    """The whole image rotated by 180 degrees, for each detector."""
    views = compute_zoom_levels(image.width, image.height)[0][0], create_close_up_view(image)
    return [View(view.region._replace(roll=math.pi), view.side) for view in views]


@lru_cache(maxsize=16)
def compute_zoom_levels(width: int, height: int) -> list[list[View]]:
    """Levels of overlapping views that tile the image, from one full view to the finest views."""
    longest_side = max(width, height)
    zoom = longest_side / (1.05 * _FINEST_VIEW_SIZE)
    step_count = max(0, math.ceil(math.log(zoom, _MAX_ZOOM_STEP)))
    return [
        [
            View(Region(x, y, size))
            for y in _compute_tile_centres(height, size)
            for x in _compute_tile_centres(width, size)
        ]
        for size in np.geomspace(longest_side, _FINEST_VIEW_SIZE, step_count + 1).tolist()
    ]


def compute_corner_strength(grey: PixelArray, block_size: int) -> FloatArray:
    """High at corners and spots such as eyes, at any exposure, and low along edges."""
    return np.asarray(cv2.cornerMinEigenVal(cv2.LUT(grey, _LOG_TABLE), block_size))


def _compute_tile_centres(length: int, tile_size: float) -> list[float]:
    stride = (1 - _OVERLAP_FRACTION) * tile_size
    tile_count = math.ceil((length - _OVERLAP_FRACTION * tile_size) / stride - 0.01)
    if tile_count <= 1:
        return [length / 2]
    return [
        tile_size / 2 + (length - tile_size) * index / (tile_count - 1)
        for index in range(tile_count)
    ]


def _has_corners(image: PlanarImage, region: Region) -> bool:
    """Rejects smooth colour blobs, which both the detector and the mesh can accept as faces."""
    inner_crop = region._replace(size=0.6 * region.size).crop(image, 24)
    grey = cv2.cvtColor(inner_crop, cv2.COLOR_RGB2GRAY)
    return bool(compute_corner_strength(grey, block_size=3).max() > _MIN_CORNER_STRENGTH)
