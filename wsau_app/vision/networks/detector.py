"""MediaPipe's two BlazeFace detectors: anchors, box decoding and non-maximum suppression."""

import math
from typing import NamedTuple

import numpy as np

from wsau_app.core.arrays import FloatArray, PixelArray
from wsau_app.vision.networks.inference import Network

NEAR_SIDE = 128
FAR_SIDE = 192

# Below the usual 0.5, to find small faces. The mesh rejects the false positives.
_MIN_SCORE = 0.38
_MIN_LOGIT = math.log(_MIN_SCORE / (1 - _MIN_SCORE))
_MAX_IOU = 0.3


class Detection(NamedTuple):
    """A face in a square image, in fractions of the image's side."""

    x: float
    y: float
    size: float
    roll: float
    score: float


def _create_anchors(cell_count: int, anchors_per_cell: int) -> FloatArray:
    """Anchor x (x, y): the centres of a square grid's cells, row by row."""
    centres = (np.arange(cell_count) + 0.5) / cell_count
    return np.stack(np.meshgrid(centres, centres), -1).reshape(-1, 2).repeat(anchors_per_cell, 0)


_DETECTORS = {
    NEAR_SIDE: (
        Network("face_detection_short_range.tflite", inputs=[0], outputs=[175, 174]),
        np.concatenate([_create_anchors(16, 2), _create_anchors(8, 6)]),
    ),
    FAR_SIDE: (
        Network("face_detection_full_range_sparse.tflite", inputs=[0], outputs=[576, 562]),
        _create_anchors(48, 1),
    ),
}


def detect_faces(rgb: PixelArray) -> list[Detection]:
    """Faces in a square image: close ones at NEAR_SIDE pixels, down to 6% of it at FAR_SIDE."""
    network, anchors = _DETECTORS[len(rgb)]
    tensor = rgb[None] * np.float32(2 / 255)
    tensor -= 1
    regressors, logits = network.run(tensor)
    logits = logits.ravel()
    indices = np.flatnonzero(logits >= _MIN_LOGIT)
    indices = indices[np.argsort(-logits[indices], kind="stable")]
    # Candidate x (centre, size, left eye, right eye) x (x, y)
    boxes = regressors[0, indices, :8].reshape(-1, 4, 2).astype(float) / len(rgb)
    boxes[:, [0, 2, 3]] += anchors[indices, None]
    scores = 1 / (1 + np.exp(-logits[indices].astype(float)))
    has_area = (boxes[:, 1] > 0).all(1)
    return _merge_overlapping(boxes[has_area], scores[has_area])


def _merge_overlapping(boxes: FloatArray, scores: FloatArray) -> list[Detection]:
    """Weighted non-maximum suppression of candidates that are sorted by descending score."""
    detections = []
    while len(boxes):
        centres, sizes = boxes[:, 0], boxes[:, 1]
        low, high = centres - sizes / 2, centres + sizes / 2
        intersections = (np.minimum(high, high[0]) - np.maximum(low, low[0])).clip(0).prod(1)
        areas = sizes.prod(1)
        overlaps = intersections > _MAX_IOU * (areas + areas[0] - intersections)
        weights = scores[overlaps] / scores[overlaps].sum()
        centre, size, left_eye, right_eye = np.tensordot(weights, boxes[overlaps], 1).tolist()
        roll = math.atan2(right_eye[1] - left_eye[1], right_eye[0] - left_eye[0])
        detections.append(Detection(centre[0], centre[1], max(size), roll, float(scores[0])))
        boxes, scores = boxes[~overlaps], scores[~overlaps]
    return detections
