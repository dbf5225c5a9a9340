"""Scores for withholding each face region. docs/accuracy.md has the thresholds' measurements."""

import cv2
import numpy as np

from wsau_app.core.arrays import FloatArray, PixelArray
from wsau_app.core.facs import FACE_REGIONS, WITHHOLDING_REASONS
from wsau_app.core.landmarks import POINT_GROUPS
from wsau_app.vision.face import Face
from wsau_app.vision.geometry import MESH_49
from wsau_app.vision.networks.patch_network import INNER_FACE

# The arrays hold one threshold for each face region: brows, eyes, mouth.
_MAX_OCCLUSION_LOGIT = np.array([0, -0.5, -2])
_MAX_OVERHANG = 0.04  # eye spans outside the image
_MAX_YAW = np.array([48, 48, 45])
_MIN_PITCH = np.array([-30, -25, -21])
_MAX_PITCH = np.array([30, 32, 28])
_MIN_EYE_SPAN = 16  # pixels between the outer eye corners, for a face about 25 pixels wide
_MIN_BRIGHTNESS = 14  # the face's mean grey level, of 255
_MIN_SHARPNESS = 2.0

_GROUP_STARTS = [POINT_GROUPS[name].start for name in ("brows", "nose", "eyes", "lips")]


def compute_withholding_scores(face: Face) -> FloatArray:
    """Reason x face region. Above 0 the region is withheld; below -1 it is clearly measurable."""
    points = face.mesh.points[MESH_49, :2]
    eye_span = face.alignment.scale
    point_overhangs = np.maximum(-points, points - face.mesh.image_size).max(1) / eye_span
    overhangs = np.maximum.reduceat(point_overhangs, _GROUP_STARTS)[[0, 2, 3]]  # skips the nose
    yaw, pitch, _ = face.pose
    excess_degrees = np.max([abs(yaw) - _MAX_YAW, _MIN_PITCH - pitch, pitch - _MAX_PITCH], axis=0)
    scores_by_reason = {
        "covered": (face.network_output.occlusion_logits - _MAX_OCCLUSION_LOGIT) / 2,
        "cut_off": (overhangs - _MAX_OVERHANG) / 0.04,
        "turned": excess_degrees / 3,
        "small": (_MIN_EYE_SPAN - eye_span) / 1.5,
        "dark": (_MIN_BRIGHTNESS - cv2.mean(face.grey_patch[INNER_FACE])[0]) / 2,
        "blurred": (_MIN_SHARPNESS - _compute_sharpness(face.grey_patch)) / 0.15,
    }
    scores = np.empty((len(WITHHOLDING_REASONS), len(FACE_REGIONS)), np.float32)
    for row, reason in zip(scores, WITHHOLDING_REASONS, strict=True):
        row[:] = scores_by_reason[reason]
    return scores


def recover_brightness(withholding_scores: FloatArray) -> float:
    """The face's mean grey level, of 255, from its score for the reason "dark"."""
    return _MIN_BRIGHTNESS - 2 * float(withholding_scores[WITHHOLDING_REASONS.index("dark"), 0])


def _compute_sharpness(grey: PixelArray) -> float:
    """The ratio of fine to coarse detail: about 4 for a sharp face of any skin tone or exposure."""
    return _measure_detail(grey, sigma=1) / (_measure_detail(grey, sigma=2.5) + 1e-6)


def _measure_detail(grey: PixelArray, sigma: float) -> float:
    blurred = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), sigma)
    return cv2.norm(cv2.Laplacian(blurred, -1)[INNER_FACE])
