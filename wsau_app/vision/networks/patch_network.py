"""Runs wsau's own small network on a grey frontal patch, one half of the face at a time.

`pretrained/building/network.py` trains it.
"""

from typing import NamedTuple

import cv2
import numpy as np

from wsau_app.core.arrays import FloatArray, PixelArray
from wsau_app.core.errors import InstallError
from wsau_app.core.paths import PRETRAINED_DIRECTORY

MODEL_PATH = PRETRAINED_DIRECTORY / "network1.onnx"
OUTPUT_NAMES = ["map", "doubts"]  # in the ONNX file: the feature maps and the visibility logits
PATCH_HEIGHT, PATCH_WIDTH = 80, 64
HALF_WIDTH = 40  # pixels: each half extends one feature map cell past the midline
PIXEL_SIZE = 2.1 / PATCH_HEIGHT  # in face coordinates
PATCH_TOP = -0.68  # in face coordinates
INNER_FACE = slice(12, 64), slice(12, 52)  # brows to lips, with no background

_idle_networks: list[cv2.dnn.Net] = []


class NetworkOutput(NamedTuple):
    feature_maps: FloatArray
    """(The image's left half, its mirrored right half) x column x row x channel."""
    occlusion_logits: FloatArray
    """The log-odds that the brows, the eyes and the mouth are occluded, on either side."""
    inversion_logit: float
    """The log-odds that the mesh was fitted sideways or upside down."""


def compute_patch_axes(margin: int = 0) -> tuple[FloatArray, FloatArray]:
    """The face coordinates of the patch's columns and rows, with `margin` more at each end."""
    columns = np.arange(-margin, PATCH_WIDTH + margin) + 0.5
    rows = np.arange(-margin, PATCH_HEIGHT + margin) + 0.5
    return (columns - PATCH_WIDTH / 2) * PIXEL_SIZE, rows * PIXEL_SIZE + PATCH_TOP


def run_patch_network(grey: PixelArray) -> NetworkOutput:
    mean, std = (value.item() for value in cv2.meanStdDev(grey[INNER_FACE]))
    halves = np.array([grey[:, :HALF_WIDTH], grey[:, : -HALF_WIDTH - 1 : -1]], np.float32)[:, None]
    try:
        network = _idle_networks.pop()
    except IndexError:
        network = _load_network()
    network.setInput((halves - mean) / (std + 2.55))
    feature_maps, logits = (np.array(output) for output in network.forward(OUTPUT_NAMES))
    _idle_networks.append(network)
    return NetworkOutput(
        feature_maps=np.asarray(feature_maps, np.float32).transpose(0, 3, 2, 1)[:, :-1],
        occlusion_logits=logits[:, :3].max(0),
        inversion_logit=float(logits[:, 3].mean()),
    )


def _load_network() -> cv2.dnn.Net:
    try:
        return cv2.dnn.readNetFromONNX(np.fromfile(MODEL_PATH, np.uint8))
    except (OSError, cv2.error) as error:
        cause = getattr(error, "strerror", None) or "it is damaged"
        raise InstallError(
            f"{MODEL_PATH}: the pretrained network could not be loaded ({cause}); reinstall wsau"
        ) from None
