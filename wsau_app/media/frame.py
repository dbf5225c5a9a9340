"""The frame and image types of all sources, with resampling and bit depth conversion."""

from dataclasses import dataclass
from datetime import datetime

import cv2
import numpy as np

from wsau_app.core.arrays import FloatArray, PixelArray

MAX_SIDE = 20_000

_MAX_HOT_PIXEL_FRACTION = 0.001  # of the samples, which may be stuck at any value


@dataclass(frozen=True, slots=True)
class PlanarImage:
    """Decoded planes, presented as an upright RGB image with square pixels.

    A face covers little of a frame, so nothing is rotated or converted until `warp` samples a
    region. Coordinates are continuous: (0, 0) is the top left corner of the first pixel.
    """

    width: int
    height: int
    planes: tuple[PixelArray, ...]
    plane_transforms: tuple[FloatArray, ...]
    """For each plane, the 3x3 transform from upright coordinates to that plane's."""
    yuv_to_rgb: FloatArray | None = None
    """A 3x4 colour matrix, or None if the only plane is already RGB."""

    @classmethod
    def from_rgb(cls, rgb: PixelArray) -> PlanarImage:
        return cls(rgb.shape[1], rgb.shape[0], (rgb,), (np.eye(3),))

    def warp(self, to_image: FloatArray, size: tuple[int, int]) -> PixelArray:
        """Sample an RGB array of `size`, whose coordinates `to_image` (3x3) maps to this image."""
        # Chroma planes are not interpolated: they are coarse, and nothing is measured on them.
        planes = [
            warp_affine(
                plane, self.plane_transforms[index] @ to_image, size, interpolate=index == 0
            )
            for index, plane in enumerate(self.planes)
        ]
        if self.yuv_to_rgb is None:
            return planes[0]
        return cv2.transform(cv2.merge(planes), self.yuv_to_rgb)

    def to_rgb(self, longest_side: int = MAX_SIDE) -> PixelArray:
        """Convert the whole image, downscaled to `longest_side` if it is larger."""
        scale = min(1.0, longest_side / max(self.width, self.height))
        is_rgb = self.yuv_to_rgb is None
        if scale == 1 and is_rgb and np.allclose(self.plane_transforms[0], np.eye(3)):
            return self.planes[0].copy()
        size = max(1, round(self.width * scale)), max(1, round(self.height * scale))
        # Sampling at twice the size and then averaging avoids aliasing.
        oversampling = 2 if scale < 0.5 else 1
        width, height = size[0] * oversampling, size[1] * oversampling
        image = self.warp(np.diag([self.width / width, self.height / height, 1]), (width, height))
        return cv2.resize(image, size, interpolation=cv2.INTER_AREA) if oversampling > 1 else image

    def to_grey_thumbnail(self, size: tuple[int, int]) -> PixelArray:
        """Downscale without antialiasing, which is cheap enough to do for every frame."""
        to_image = np.diag([self.width / size[0], self.height / size[1], 1])
        image = warp_affine(self.planes[0], self.plane_transforms[0] @ to_image, size)
        return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


@dataclass(frozen=True, slots=True)
class Frame:
    image: PlanarImage
    index: int = 0
    time_s: float | None = None
    """The presentation time relative to the first frame; None for a still image."""
    capture_time: datetime | None = None
    """The wall-clock time at which a camera captured it."""
    capture_counter_s: float = 0.0
    """`capture_time` on the `perf_counter` clock."""


def warp_affine(
    image: PixelArray, to_image: FloatArray, size: tuple[int, int], interpolate: bool = True
) -> PixelArray:
    """Resample `image` through a transform of continuous coordinates, replicating its edges."""
    (a, b, x), (c, d, y) = to_image[:2].tolist()
    # OpenCV's origin is the centre of the first pixel, which is (0.5, 0.5) here.
    matrix = np.array([[a, b, x + (a + b - 1) / 2], [c, d, y + (c + d - 1) / 2]])
    flags = (cv2.INTER_LINEAR if interpolate else cv2.INTER_NEAREST) | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def detect_bit_depth(samples: PixelArray) -> int:
    """Lab cameras store 10, 12 or 14 bits in a 16-bit file, with no metadata that says so."""
    for bit_depth in (8, 10, 12, 14):
        if (samples >> bit_depth > 0).mean() <= _MAX_HOT_PIXEL_FRACTION:
            return bit_depth
    return 16


def convert_to_8_bits(samples: PixelArray, bit_depth: int) -> PixelArray:
    return np.asarray(np.minimum(samples >> (bit_depth - 8), 255).astype(np.uint8))
