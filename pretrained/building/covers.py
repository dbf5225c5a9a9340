"""Draws synthetic covers (occluders): masks, hands, objects, glasses and hair.

Some, such as clear glasses, occlude nothing and are negative examples. Lengths are in face
coordinates, as in `wsau_app.core.landmarks`.
"""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from building.views import X_AXIS, Y_AXIS
from wsau_app.core.arrays import BoolArray, FloatArray, PixelArray
from wsau_app.vision.networks.patch_network import PIXEL_SIZE

type _AlphaAndShade = tuple[PixelArray, FloatArray]

_PATCH_SHAPE = len(Y_AXIS), len(X_AXIS)
_SUPERSAMPLING = 2  # for antialiased edges
_CANVAS_SHAPE = _SUPERSAMPLING * len(Y_AXIS), _SUPERSAMPLING * len(X_AXIS)
_X, _Y = np.meshgrid(
    np.linspace(X_AXIS[0], X_AXIS[-1], _CANVAS_SHAPE[1], dtype="f4"),
    np.linspace(Y_AXIS[0], Y_AXIS[-1], _CANVAS_SHAPE[0], dtype="f4"),
)
# The brow, the eye and the mouth on one side: inner x, outer x, top and bottom.
_FACE_REGION_BOUNDS = (0.12, 0.6, -0.33, -0.18), (0.2, 0.49, -0.06, 0.04), (0, 0.28, 0.67, 0.86)
# Side x face region x row x column. Each face region's weights sum to 1.
_FACE_REGION_WEIGHTS = np.array(
    [
        [
            (inner < side * _X) & (side * _X < outer) & (top < _Y) & (bottom > _Y)
            for inner, outer, top, bottom in _FACE_REGION_BOUNDS
        ]
        for side in (-1, 1)
    ],
    "f4",
)
_FACE_REGION_WEIGHTS /= _FACE_REGION_WEIGHTS.sum((2, 3), keepdims=True)

# The field names are saved in the checkpoint covers.pt.
OCCLUSION_DTYPE = np.dtype(
    [
        ("alpha", "f4", _PATCH_SHAPE),
        ("shade", "f4", _PATCH_SHAPE),
        ("is_skin", "f4"),  # if 1, `shade` is relative to the face's brightness
        ("hidden", "f4", (2, 3)),  # side x face region: the occluded fraction
    ]
)


def create_covers(count: int, texture_paths: Sequence[Path], seed: int = 0) -> NDArray[np.void]:
    """Textures come from the corners of `texture_paths`, which show hair, cloth and scenery."""
    rng = np.random.default_rng(seed)
    renderer = _CoverRenderer(rng, texture_paths)
    probabilities = {
        renderer.draw_mask: 0.26,
        renderer.draw_hands: 0.26,
        renderer.draw_object: 0.14,
        renderer.draw_dark_glasses: 0.14,
        renderer.draw_clear_glasses: 0.07,
        renderer.draw_hair: 0.13,
    }
    draw_methods = list(probabilities)
    method_indices = rng.choice(len(draw_methods), count, p=list(probabilities.values()))
    covers = np.zeros(count, OCCLUSION_DTYPE)
    for index, method_index in enumerate(method_indices):
        draw_cover = draw_methods[method_index]
        layers = draw_cover()
        sigma = rng.uniform(0.4, 2.2)
        alpha, shade = (cv2.GaussianBlur(layer.astype("f4"), (0, 0), sigma) for layer in layers)
        occluded_fractions = (_FACE_REGION_WEIGHTS * (alpha > 0.6)).sum((2, 3))
        if draw_cover == renderer.draw_clear_glasses:
            occluded_fractions[:] = 0
        is_skin = draw_cover == renderer.draw_hands
        covers[index] = _downsample(alpha), _downsample(shade), is_skin, occluded_fractions
    return covers


class _CoverRenderer:
    """Each `draw_` method returns the opacity and the brightness of one random cover."""

    def __init__(self, rng: np.random.Generator, texture_paths: Sequence[Path]) -> None:
        self._rng = rng
        self._texture_paths = texture_paths

    def draw_mask(self) -> _AlphaAndShade:
        rng = self._rng
        is_pulled_down = rng.random() < 0.12
        top = rng.uniform(0.92, 1.1) if is_pulled_down else rng.uniform(0.02, 0.58)
        x, y = _transform_canvas(rng.uniform(-0.08, 0.08), 0, rng.normal(0, 0.07))
        top_edge = top + rng.uniform(-0.1, 0.45) * np.abs(x) ** rng.uniform(0.7, 2)
        half_width = rng.uniform(0.55, 0.95)
        bottom = rng.uniform(1.2, 1.7)
        superellipse = np.abs(x / half_width) ** 3 + np.abs((y - 0.5) / (bottom - 0.5)) ** 3
        is_inside = (y > top_edge) & (superellipse < 1)
        shade = self._create_material()
        shade = shade * (1 - rng.uniform(0, 0.6) * x**2 - rng.uniform(-0.1, 0.5) * (y - top) ** 2)
        if rng.random() < 0.6:  # pleats
            curved_y = y + rng.uniform(-0.5, 0.5) * x**2 + 0.03 * self._create_noise(4)
            phase = curved_y * rng.uniform(3, 8)
            shade *= 1 - rng.uniform(0.03, 0.3) * ((phase + rng.random()) % 1) ** 2
        if rng.random() < 0.3:  # a central seam
            shade *= 1 + rng.uniform(-0.2, 0.2) * np.tanh(x * 30)
        for _ in range(rng.poisson(0.4)):  # a valve or a print
            spot_x, spot_y = rng.uniform(-0.4, 0.4), rng.uniform(0.5, 1)
            radius_x, radius_y = rng.uniform(0.04, 0.2, 2)
            is_spot = ((_X - spot_x) / radius_x) ** 2 + ((_Y - spot_y) / radius_y) ** 2 < 1
            shade = np.where(is_spot, self._create_material(), shade)
        strap_rise = rng.uniform(0, 0.5) * np.maximum(np.abs(x) - half_width, 0)
        is_strap = np.abs(y - top_edge + strap_rise) < 0.02
        return is_inside | is_strap, shade

    def draw_hands(self) -> _AlphaAndShade:
        rng = self._rng
        is_inside = np.zeros(_CANVAS_SHAPE, bool)
        shade: FloatArray = np.ones(_CANVAS_SHAPE, "f4")
        centre_y = rng.choice([0.8, 0.8, 0.8, 0.0, -0.25, 1.2])
        first_side = rng.choice([-1, 1])
        has_two_hands = rng.random() < 0.25
        for side in (first_side, -first_side) if has_two_hands else (first_side,):
            is_off_centre = has_two_hands or centre_y < 0.5
            centre_x = side * (rng.uniform(0.1, 0.4) if is_off_centre else rng.uniform(-0.15, 0.55))
            angle = -side * rng.uniform(0, 0.6 if has_two_hands else 1.7)
            x, y = _transform_canvas(centre_x, centre_y + rng.uniform(-0.15, 0.15), angle)
            finger_radius = rng.uniform(0.075, 0.125)
            finger_spread = rng.uniform(0, 0.1)
            finger_reach = rng.uniform(0.15, 0.7)  # short for a fist
            knuckle_y = rng.uniform(0.55, 0.9) - finger_reach
            side_light = rng.uniform(-0.25, 0.25)
            groove_depth = rng.uniform(0.15, 0.7)
            palm_radius = 4.1 * finger_radius
            is_palm = (np.abs(x) < palm_radius) & (y > knuckle_y - 0.05)
            shade = np.where(is_palm, 1 - 0.25 * (x / palm_radius) ** 2, shade)
            is_inside |= is_palm
            finger_positions = (-3, -1, 1, 3) if rng.random() < 0.85 else (-1, 1)
            for position in finger_positions:
                splay = finger_spread * position * (knuckle_y - y) / 2
                offset = (x - position * finger_radius - splay) / finger_radius
                tip_y = -finger_reach + 0.015 * position**2 + rng.uniform(-0.05, 0.05)
                squared_radius = offset**2 + (np.minimum(y - tip_y, 0) / finger_radius) ** 2
                is_finger = (squared_radius < 1.05) & (y < knuckle_y + 0.15)
                fade = np.clip((knuckle_y + 0.15 - y) / 0.25, 0, 1)
                groove = groove_depth * np.minimum(squared_radius, 1) ** rng.uniform(1, 3)
                finger_shade = 1 - fade * (groove + side_light * offset)
                is_nail = (offset**2 < 0.4) & (np.abs(y - tip_y - 0.03) < 0.07)
                finger_shade += rng.uniform(-0.15, 0.25) * is_nail
                is_crease = np.abs((y - tip_y) % 0.27 - 0.22) < 0.02
                finger_shade -= rng.uniform(0, 0.12) * is_crease
                shade = np.where(is_finger, finger_shade, shade)
                is_inside |= is_finger
        brightness = rng.uniform(0.75, 1.35)
        mottling = 1 + 0.12 * self._create_noise(4) + 0.03 * self._create_noise(24)
        return self._add_shadow(is_inside, shade * brightness * mottling)

    def draw_object(self) -> _AlphaAndShade:
        """A cup, a microphone, a phone or a sleeve."""
        rng = self._rng
        centre_y = rng.choice([0.85, 0.85, 0.0, rng.uniform(-0.6, 1.4)])
        x, y = _transform_canvas(
            rng.normal(0, 0.3), centre_y + rng.normal(0, 0.15), rng.uniform(0, np.pi)
        )
        half_width = rng.uniform(0.15, 0.55)
        half_height = rng.uniform(0.2, 1.2)
        exponent = rng.choice([2, 3, 8])
        superellipse = np.abs(x / half_width) ** exponent + np.abs(y / half_height) ** exponent
        level = superellipse + rng.uniform(0, 0.4) * self._create_noise(5)
        shade = self._create_material(texture_probability=0.7)
        shade = shade * (1 - rng.uniform(0, 0.5) * np.minimum((x / half_width) ** 2, 1))
        is_rim = level > rng.uniform(0.7, 1.3)
        return self._add_shadow(level < 1, np.where(is_rim, self._create_material(), shade))

    def draw_dark_glasses(self) -> _AlphaAndShade:
        rng = self._rng
        is_lens, is_frame = self._create_glasses_masks(half_height=rng.uniform(0.09, 0.27))
        tint = rng.uniform(0.01, 0.22) if rng.random() < 0.85 else rng.uniform(0.2, 0.7)
        gradient = tint * (1 + rng.uniform(0, 2) * _Y)
        reflection = rng.uniform(0, 1) ** 2 * self._load_texture() ** 2
        shade = gradient + reflection
        shade += rng.uniform(0, 0.6) * (self._create_noise(16) > rng.uniform(1.5, 3.5))  # glints
        alpha = np.maximum(is_lens * min(1, rng.uniform(0.8, 1.1)), is_frame)
        return alpha, np.where(is_frame, rng.uniform(0, 0.8) ** 2, shade)

    def draw_clear_glasses(self) -> _AlphaAndShade:
        rng = self._rng
        is_lens, is_frame = self._create_glasses_masks(half_height=rng.uniform(0.1, 0.24))
        glare = is_lens * rng.uniform(0, 0.3) * self._create_noise(6).clip(0, 1)
        return np.maximum(glare, is_frame), np.where(is_frame, rng.uniform(0, 0.9) ** 2, 0.9)

    def draw_hair(self) -> _AlphaAndShade:
        """A fringe, a lock over one side, or a cap."""
        rng = self._rng
        angle = rng.normal(0, 0.12 if rng.random() < 0.7 else 0.8)
        x, y = _transform_canvas(0, rng.uniform(-0.5, 0.08), angle)
        strands = np.zeros(_CANVAS_SHAPE, "f4")
        for strand_count in (9, 40):
            positions = (x * (1 + rng.uniform(-0.4, 0.1) * y) + 2) * strand_count / 4
            strand_shades = rng.normal(0, 0.7, strand_count + 1)
            strands += np.interp(positions, np.arange(strand_count + 1), strand_shades)
        is_cap = rng.random() < 0.3
        edge_distance = y - rng.uniform(-0.1, 0.4) * x**2
        raggedness = rng.uniform(0.01, 0.07)
        if not is_cap:
            edge_distance -= raggedness * strands
        brightness = rng.uniform(0.15, 0.85) ** 2
        shade = brightness * (1 + rng.uniform(0.03, 0.3) * strands + 0.2 * self._create_noise(3))
        alpha = np.clip(0.5 - edge_distance / rng.uniform(0.01, 0.1), 0, 1)
        return alpha, self._create_material() if is_cap else shade

    def _create_glasses_masks(self, half_height: float) -> tuple[BoolArray, BoolArray]:
        """The masks of the lenses and of the frame."""
        rng = self._rng
        x, y = _transform_canvas(rng.normal(0, 0.04), rng.uniform(-0.03, 0.09), rng.normal(0, 0.04))
        half_width = rng.uniform(0.21, 0.33)
        exponent = rng.uniform(1.8, 4.5)
        lens_x = np.abs(x) - half_width - rng.uniform(0.04, 0.09)
        lens_y = y - rng.uniform(0, 0.15) * lens_x
        level = np.abs(lens_x / half_width) ** exponent + np.abs(lens_y / half_height) ** exponent
        radius = level ** (1 / exponent)
        rim_width = rng.uniform(0.04, 0.22)
        is_bar = (np.abs(y + 0.4 * half_height) < 0.01 + rim_width / 8) & (radius > 1)
        is_rim = (radius > 1) & (radius < 1 + rim_width)
        return radius < 1, is_bar | is_rim

    def _create_material(self, texture_probability: float = 0.35) -> FloatArray:
        rng = self._rng
        if rng.random() < texture_probability:
            return self._load_texture()
        brightness = rng.choice(
            [rng.uniform(0.03, 0.2), rng.uniform(0.2, 0.7), rng.uniform(0.6, 1)]
        )
        noise = rng.uniform(0, 0.12) * self._create_noise(int(rng.integers(3, 14)))
        return np.asarray(brightness * (1 + noise))

    def _load_texture(self) -> FloatArray:
        rng = self._rng
        path = self._texture_paths[rng.choice(len(self._texture_paths))]
        image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        if image is None:
            raise ValueError(f"{path}: the texture image could not be read")
        image = np.rot90(image, int(rng.integers(4)))
        side = rng.integers(len(image) // 8, len(image) // 3)
        corner = image[:side, :side]
        if rng.random() < 0.3:
            repeat_count = rng.integers(2, 6)
            corner = np.tile(corner, (repeat_count, repeat_count))
        return np.asarray(cv2.resize(corner, _CANVAS_SHAPE[::-1]).astype("f4") / 255)

    def _create_noise(self, cell_count: int) -> FloatArray:
        cells = self._rng.normal(size=(cell_count, cell_count)).astype("f4")
        return np.asarray(cv2.resize(cells, _CANVAS_SHAPE[::-1], interpolation=cv2.INTER_CUBIC))

    def _add_shadow(self, is_inside: BoolArray, shade: FloatArray) -> _AlphaAndShade:
        sigma = 0.05 * _SUPERSAMPLING / PIXEL_SIZE
        shadow = cv2.GaussianBlur(is_inside.astype("f4"), (0, 0), sigma)
        alpha = np.maximum(is_inside, self._rng.uniform(0, 0.9) * shadow)
        return alpha, np.where(is_inside, shade, 0.3 * shade)


def _transform_canvas(x: float, y: float, angle: float) -> tuple[FloatArray, FloatArray]:
    """The canvas's coordinates in a frame with its origin at (`x`, `y`), rotated by `angle`."""
    cos, sin = np.float32(np.cos(angle)), np.float32(np.sin(angle))
    return cos * (_X - x) + sin * (_Y - y), cos * (_Y - y) - sin * (_X - x)


def _downsample(layer: PixelArray) -> PixelArray:
    return cv2.resize(layer, _PATCH_SHAPE[::-1], interpolation=cv2.INTER_AREA)
